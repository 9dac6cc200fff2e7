//! Sums a table of many recordings on all cores.

use std::hash::Hash;

use super::names::{Names, Renamed};
use crate::dataset::read::{Dataset, Numbering};
use crate::error::Result;
use crate::parallel;

/// A thread sums a chunk of recordings by itself, and the chunks are then added in order. They are
/// cut by the dataset alone, so that no sum depends on the number of cores.
const CHUNKS: usize = 64;
/// How many sums wait to be added.
const CHUNKS_FOR_EACH_CORE: usize = 4;
/// Keeps the progress bar moving.
const MAX_CHUNK_RECORDINGS: usize = 256;

/// Is told how many more recordings have been read, for each table.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// What is made of a chunk of recordings.
pub trait Sum: Default + Send {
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

impl<K: Copy + Eq + Hash, V: Default> Tally<K, V> {
    #[inline]
    pub fn of(&mut self, key: K) -> &mut V {
        let number = self.keys.number(key);
        if number == self.values.len() {
            self.values.push(V::default());
        }
        &mut self.values[number]
    }

    pub fn into_pairs(self) -> impl Iterator<Item = (K, V)> {
        self.keys.into_values().into_iter().zip(self.values)
    }
}

/// `read` sums one chunk.
pub fn sum_up<S: Sum>(
    dataset: &Dataset,
    names: &mut Names,
    progress: Progress<'_>,
    read: impl Fn(&Dataset, &mut Names) -> Result<S> + Sync,
) -> Result<S> {
    let read = |chunk: &Dataset| {
        let mut names = Names::default();
        let sum = read(chunk, &mut names);
        progress(chunk.recordings().len() as u64);
        sum.map(|sum| (sum, names))
    };
    let (cores, mut all) = (parallel::cores(), S::default());
    let size = (dataset.recordings().len().div_ceil(CHUNKS)).min(MAX_CHUNK_RECORDINGS);
    for chunks in dataset.chunks(size).chunks(cores * CHUNKS_FOR_EACH_CORE) {
        for chunk in parallel::map(chunks, cores, read) {
            let (sum, own_names) = chunk?;
            all.add(sum, &names.adopt(&own_names));
        }
    }
    Ok(all)
}

/// Adds to a count. Only a damaged file's counts can saturate.
#[inline]
pub fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more);
}

pub fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
