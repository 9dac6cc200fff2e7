//! Numbers distinct values in the order in which they first appear.

use std::hash::Hash;
use std::ops::Index;

use rustc_hash::FxHashMap;

pub struct Numbering<T> {
    numbers: FxHashMap<T, usize>,
    values: Vec<T>,
    /// The number that was last given.
    last: usize,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    /// Tables are sorted, and recordings of one program have much the same rows. So the value is
    /// most often the next after the last one, which is tried before the hash table. That takes a
    /// quarter off a report of many such recordings.
    #[inline]
    pub fn number(&mut self, value: T) -> usize {
        self.last = match self.values.get(self.last + 1) {
            Some(next) if *next == value => self.last + 1,
            _ => self.look_up(value),
        };
        self.last
    }

    fn look_up(&mut self, value: T) -> usize {
        if self.values.get(self.last) == Some(&value) {
            return self.last;
        }
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self {
            numbers: FxHashMap::default(),
            values: Vec::new(),
            last: 0,
        }
    }
}

impl<T> Index<usize> for Numbering<T> {
    type Output = T;

    fn index(&self, number: usize) -> &T {
        &self.values[number]
    }
}
