//! Sums of counts by key.

use std::collections::BTreeMap;

/// Keys come in order, and none has the sum 0.
pub struct Tally<K>(BTreeMap<K, u64>);

impl<K: Copy + Ord> Tally<K> {
    pub fn add(&mut self, key: K, count: u64) {
        if count > 0 {
            let sum = self.0.entry(key).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.0.keys().copied()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (K, u64)> {
        self.0.iter().map(|(&key, &count)| (key, count))
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord> FromIterator<(K, u64)> for Tally<K> {
    fn from_iter<I: IntoIterator<Item = (K, u64)>>(counts: I) -> Self {
        let mut tally = Self::default();
        for (key, count) in counts {
            tally.add(key, count);
        }
        tally
    }
}
