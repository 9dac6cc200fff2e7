//! Finds an item's place in a list by its key.
//!
//! Only the list holds the keys, so the table is a fraction of a hash map's size. On paths that
//! meet each key a few times, misses of the processor's cache are most of the cost.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use crate::cpu::prefetch;

const FREE: u32 = u32::MAX;
const MIN_ITEMS: usize = 64;

/// Probed in a line, so that a search mostly touches one cache line, which can be asked for early.
#[derive(Default)]
pub struct Lookup {
    /// Hashes and places: none, or a power of two of which at most half are in use.
    slots: Vec<(u32, u32)>,
    len: usize,
}

impl Lookup {
    pub fn with_capacity(items: usize) -> Self {
        Self {
            slots: vec![(0, FREE); (2 * items).next_power_of_two()],
            len: 0,
        }
    }

    pub fn hash(key: &impl Hash) -> u32 {
        FxBuildHasher.hash_one(key) as u32
    }

    #[inline]
    pub fn prefetch(&self, hash: u32) {
        prefetch(
            self.slots
                .as_ptr()
                .wrapping_add(self.wrapped(hash as usize)),
        );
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
        if 2 * self.len >= self.slots.len() {
            self.grow();
        }
        let mut index = self.wrapped(hash as usize);
        loop {
            match self.slots[index] {
                (_, FREE) => break,
                (known, place) if known == hash && is_it(place) => return place,
                _ => index = self.wrapped(index + 1),
            }
        }
        let place = add();
        self.slots[index] = (hash, place);
        self.len += 1;
        place
    }

    /// Takes time by the items that it held, not by the most that it ever did.
    pub fn clear(&mut self) {
        let room = 8 * std::mem::take(&mut self.len).max(MIN_ITEMS);
        self.slots.truncate(room.next_power_of_two());
        self.slots.fill((0, FREE));
    }

    #[inline]
    fn wrapped(&self, index: usize) -> usize {
        index & self.slots.len().wrapping_sub(1)
    }

    #[cold]
    fn grow(&mut self) {
        let mut old =
            std::mem::replace(self, Self::with_capacity((2 * self.len).max(MIN_ITEMS))).slots;
        // Half the slots are free, which no branch could predict.
        let mut used = 0;
        for index in 0..old.len() {
            let slot = old[index];
            old[used] = slot;
            used += usize::from(slot.1 != FREE);
        }
        for &(hash, place) in &old[..used] {
            self.find_or_add(hash, |_| false, || place);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn numbers_keys_as_a_map_does_through_growing_clearing_and_collisions() {
        // The second hash has many keys alike, all near the table's end.
        let hashes: [fn(&u32) -> u32; 2] = [|key| Lookup::hash(key), |key| u32::MAX - key % 5];
        for hash in hashes {
            let mut lookup = Lookup::default();
            for count in [3000, 0, 10, 1000] {
                let (mut keys, mut places) = (Vec::new(), HashMap::new());
                for key in (0..count).map(|index| index * index % 1999) {
                    let new = keys.len() as u32;
                    let is_it = |place: u32| keys[place as usize] == key;
                    let place = lookup.find_or_add(hash(&key), is_it, || new);
                    assert_eq!(place, *places.entry(key).or_insert(new));
                    keys.extend((place == new).then_some(key));
                }
                lookup.clear();
            }
        }
    }
}
