//! Gives equal keys one number, under which any thread reads their value without a lock.

use std::hash::Hash;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::lookup::Lookup;

const SHARD_BITS: u32 = 5;

pub struct Interner<V> {
    shards: [Mutex<Lookup>; 1 << SHARD_BITS],
    pub values: boxcar::Vec<V>,
    /// `values.count()` would miss a number given while a lower one is still being pushed.
    limit: AtomicU32,
}

impl<V> Default for Interner<V> {
    fn default() -> Self {
        Self {
            shards: Default::default(),
            values: boxcar::Vec::new(),
            limit: AtomicU32::new(0),
        }
    }
}

impl<V> Interner<V> {
    /// `value` runs with no lock held, since it may parse a whole symbol table. Two threads may
    /// then both make one, and the second is dropped.
    pub fn number<K: Hash + Eq>(
        &self,
        key: K,
        key_of: impl Fn(&V) -> K,
        value: impl FnOnce() -> V,
    ) -> u32 {
        let hash = Lookup::hash(&key);
        // A shard's own table uses the hash's low bits.
        let shard = &self.shards[(hash >> (u32::BITS - SHARD_BITS)) as usize];
        let lock = || shard.lock().expect("no thread panics with the lock");
        let is_it = |number: u32| key_of(&self.values[number as usize]) == key;
        if let Some(number) = lock().find(hash, is_it) {
            return number;
        }
        let value = value();
        lock().find_or_add(hash, is_it, || {
            let number = self.values.push(value) as u32;
            self.limit.fetch_max(number + 1, Ordering::Relaxed);
            number
        })
    }

    /// Above every number given so far.
    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed) as usize
    }
}
