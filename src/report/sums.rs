//! Sums a table of many recordings on all cores.

use std::hash::Hash;

use super::names::{Function, Names, Renamed};
use crate::dataset::read::call_tree::{CallTree, Roots};
use crate::dataset::read::{Dataset, Numbering};
use crate::error::Result;
use crate::parallel;

/// A thread sums a chunk of recordings by itself, and the chunks are then added in order.
const CHUNKS_FOR_EACH_CORE: usize = 4;
/// Keeps the progress bar moving.
const MAX_CHUNK_RECORDINGS: usize = 256;

/// Is told how many more recordings have been read, for each table.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Adding the sums of consecutive chunks must give just what reading them as one would, so that a
/// report does not depend on the number of cores.
pub trait Sum: Default + Send {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self>;

    /// `renamed` turns the names of `other` into this one's.
    fn add(&mut self, other: Self, renamed: &Renamed);
}

/// A value for each key, in the order in which the keys first came.
pub struct Tally<K, V> {
    keys: Numbering<K>,
    values: Vec<V>,
}

impl<K, V> Default for Tally<K, V> {
    fn default() -> Self {
        Self {
            keys: Numbering::default(),
            values: Vec::new(),
        }
    }
}

impl<K: Copy + Eq + Hash, V: Copy + Default> Tally<K, V> {
    #[inline]
    pub fn of(&mut self, key: K) -> &mut V {
        let number = self.keys.number(key);
        if number == self.values.len() {
            self.values.push(V::default());
        }
        &mut self.values[number]
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.keys
            .values()
            .iter()
            .copied()
            .zip(self.values.iter().copied())
    }
}

pub fn sum_up<S: Sum>(dataset: &Dataset, names: &mut Names, progress: Progress<'_>) -> Result<S> {
    let read = |chunk: &Dataset| {
        let mut names = Names::default();
        let sum = S::read(chunk, &mut names);
        progress(chunk.recordings().len() as u64);
        sum.map(|sum| (sum, names))
    };
    let (cores, mut all) = (parallel::cores(), S::default());
    let at_once = cores * CHUNKS_FOR_EACH_CORE;
    let size = dataset
        .recordings()
        .len()
        .div_ceil(at_once)
        .min(MAX_CHUNK_RECORDINGS);
    for chunks in dataset.chunks(size).chunks(at_once) {
        for chunk in parallel::map(chunks, cores, read) {
            let (sum, own_names) = chunk?;
            all.add(sum, &names.adopt(&own_names));
        }
    }
    Ok(all)
}

impl Sum for CallTree<Function> {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        Self::read(dataset, Roots::Apart, |row| {
            (names.function(row, 0).in_any_build(), true)
        })
    }

    fn add(&mut self, other: Self, renamed: &Renamed) {
        self.add(other, |function| renamed.function(*function));
    }
}
