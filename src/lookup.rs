//! Finds an item's index in a list by its key. Only the list holds the keys.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Holds each item's hash and index, so that growing never reads the list.
#[derive(Default)]
pub struct Lookup(HashTable<(u32, u32)>);

/// The table takes its index from a hash's low bits and its tag from the highest.
fn widened(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Lookup {
    pub fn hash(key: &impl Hash) -> u32 {
        FxBuildHasher.hash_one(key) as u32
    }

    /// The index of the item that has `key`, or else `new`, where the caller must then put it.
    #[inline]
    pub fn number<K: Hash + Eq>(&mut self, key: K, key_of: impl Fn(u32) -> K, new: u32) -> u32 {
        self.find_or_add(Self::hash(&key), |index| key_of(index) == key, || new)
    }

    #[inline]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let found = (self.0).find(widened(hash), |&(known, index)| {
            known == hash && is_it(index)
        });
        found.map(|&(_, index)| index)
    }

    #[inline]
    pub fn find_or_add(
        &mut self,
        hash: u32,
        is_it: impl Fn(u32) -> bool,
        add: impl FnOnce() -> u32,
    ) -> u32 {
        let is_it = |&(known, index): &_| known == hash && is_it(index);
        let entry = (self.0).entry(widened(hash), is_it, |&(hash, _)| widened(hash));
        entry.or_insert_with(|| (hash, add())).get().1
    }

    /// Takes time by the items that it held, not by the most that it ever did.
    pub fn clear(&mut self) {
        let len = self.0.len();
        self.0.clear();
        self.0.shrink_to(4 * len, |&(hash, _)| widened(hash));
    }
}
