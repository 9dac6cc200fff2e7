//! Gives equal keys one number, under which any thread reads their value without a lock.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub struct Numbered<V> {
    /// Hashes and numbers. A key is kept only in its value.
    shards: [Mutex<HashTable<(u32, u32)>>; 32],
    pub values: boxcar::Vec<V>,
    /// `values.count()` would miss a number given while a lower one is still being pushed.
    limit: AtomicU32,
}

impl<V> Default for Numbered<V> {
    fn default() -> Self {
        Self {
            shards: Default::default(),
            values: boxcar::Vec::new(),
            limit: AtomicU32::new(0),
        }
    }
}

impl<V> Numbered<V> {
    pub fn number<K: Hash + Eq>(
        &self,
        key: K,
        key_of: impl Fn(&V) -> K,
        value: impl FnOnce() -> V,
    ) -> u32 {
        let hash = FxBuildHasher.hash_one(&key);
        let (shard, hash) = ((hash >> 32) as usize % self.shards.len(), hash as u32);
        // The table looks at both ends of a hash.
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_key = |&(known, number): &(u32, u32)| {
            known == hash && key_of(&self.values[number as usize]) == key
        };
        let mut numbers = self.shards[shard]
            .lock()
            .expect("no thread panics while numbering");
        let entry = numbers.entry(widened(hash), is_key, |&(known, _)| widened(known));
        let new = || {
            let number = self.values.push(value()) as u32;
            self.limit.fetch_max(number + 1, Ordering::Relaxed);
            (hash, number)
        };
        entry.or_insert_with(new).get().1
    }

    /// Above every number given so far.
    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed) as usize
    }
}
