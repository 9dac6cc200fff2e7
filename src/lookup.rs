//! Finds an item's place in a list by its key.
//!
//! Only the list holds the keys, so the table is a fraction of a hash map's size. On paths that
//! meet each key a few times, misses of the processor's cache are most of the cost.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Hashes and places.
#[derive(Default)]
pub struct Lookup(HashTable<(u32, u32)>);

impl Lookup {
    pub fn with_capacity(items: usize) -> Self {
        Self(HashTable::with_capacity(items))
    }

    pub fn hash(key: &impl Hash) -> u32 {
        FxBuildHasher.hash_one(key) as u32
    }

    /// The place of the item that has `key`, or else `new`, where the caller must then put it.
    #[inline]
    pub fn number<K: Hash + Eq>(&mut self, key: K, key_of: impl Fn(u32) -> K, new: u32) -> u32 {
        self.find_or_add(Self::hash(&key), |place| key_of(place) == key, || new)
    }

    #[inline]
    pub fn find_or_add(
        &mut self,
        hash: u32,
        is_it: impl Fn(u32) -> bool,
        add: impl FnOnce() -> u32,
    ) -> u32 {
        let entry = self.0.entry(
            widened(hash),
            |&(known, place)| known == hash && is_it(place),
            |&(known, _)| widened(known),
        );
        entry.or_insert_with(|| (hash, add())).get().1
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The table looks at both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
