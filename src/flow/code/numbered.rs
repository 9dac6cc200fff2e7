//! Gives equal keys one number, under which any thread reads their value without a lock.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub struct Numbered<V> {
    /// Hashes and numbers. A key is kept only in its value.
    shards: [Mutex<HashTable<(u32, u32)>>; 32],
    pub values: boxcar::Vec<V>,
}

impl<V> Default for Numbered<V> {
    fn default() -> Self {
        Self {
            shards: Default::default(),
            values: boxcar::Vec::new(),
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
        entry
            .or_insert_with(|| (hash, self.values.push(value()) as u32))
            .get()
            .1
    }
}
