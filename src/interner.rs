//! Gives equal keys one number, under which any thread reads their value without a lock.

use std::hash::Hash;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::cpu::prefetch;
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
    pub fn number<K: Hash + Eq>(
        &self,
        key: K,
        key_of: impl Fn(&V) -> K,
        value: impl FnOnce() -> V,
    ) -> u32 {
        let hash = Lookup::hash(&key);
        // A table has no use for these bits until it holds a hundred million keys.
        let shard = &self.shards[(hash >> (u32::BITS - SHARD_BITS)) as usize];
        let add = || {
            let number = self.values.push(value()) as u32;
            self.limit.fetch_max(number + 1, Ordering::Relaxed);
            // Or else an atomic operation would wait for each value's memory.
            let later = std::ptr::from_ref(&self.values[number as usize]).wrapping_add(4);
            prefetch(later);
            prefetch(later.wrapping_byte_add(size_of::<V>() / 2));
            number
        };
        let mut numbers = shard.lock().expect("no thread panics while numbering");
        numbers.find_or_add(
            hash,
            |number| key_of(&self.values[number as usize]) == key,
            add,
        )
    }

    /// Above every number given so far.
    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed) as usize
    }
}
