//! A list in order of address, with a directory that leaves a search only a few items to look at.
//!
//! New code asks for its function, its patch sites and the next hole. Not searching whole lists for
//! those, and reading the opcodes before a branch in one go, gains 4% on a server with `--vmlinux`.

use std::ops::Deref;

/// An offset in a binary serves as well.
pub trait Addressed {
    fn address(&self) -> u64;
}

impl Addressed for u64 {
    fn address(&self) -> u64 {
        *self
    }
}

pub struct Sorted<T> {
    items: Vec<T>,
    buckets: Buckets,
    /// The index at which each bucket's items begin, and then their end.
    starts: Vec<u32>,
}

/// Equal stretches of addresses. The first and the last also take all that lie beyond them.
#[derive(Clone, Copy)]
struct Buckets {
    start: u64,
    width_bits: u32,
    last: usize,
}

impl Buckets {
    /// They fit the middle half of the items, since a few may lie far off, as KPTI's trampoline does.
    fn new<T: Addressed>(items: &[T]) -> Self {
        let quartile = |n| items.get(items.len() * n / 4).map_or(0, T::address);
        let middle = quartile(3) - quartile(1);
        let spacing = middle / (items.len() / 2).max(1) as u64;
        Self {
            start: quartile(1).saturating_sub(middle),
            width_bits: (u64::BITS - spacing.leading_zeros()).min(u64::BITS - 1),
            last: items.len() * 3 / 2,
        }
    }

    #[inline]
    fn of(self, address: u64) -> usize {
        (address.saturating_sub(self.start) >> self.width_bits).min(self.last as u64) as usize
    }
}

impl<T: Addressed> Sorted<T> {
    /// `items` must be in order.
    pub fn new(items: Vec<T>) -> Self {
        debug_assert!(items.is_sorted_by_key(T::address));
        let (buckets, mut starts) = (Buckets::new(&items), Vec::new());
        for (index, item) in (0..).zip(&items) {
            starts.resize(buckets.of(item.address()) + 1, index);
        }
        starts.resize(buckets.last + 2, items.len() as u32);
        Self {
            items,
            buckets,
            starts,
        }
    }

    /// The items from `address` on.
    #[inline]
    pub fn starting_at(&self, address: u64) -> &[T] {
        &self.items[self.count_near(address, |it| it.address() < address)..]
    }

    /// The items up to `address`, inclusive.
    #[inline]
    pub fn up_to(&self, address: u64) -> &[T] {
        &self.items[..self.count_near(address, |it| it.address() <= address)]
    }

    /// `partition_point`, for a point in the bucket of `address`.
    #[inline]
    fn count_near(&self, address: u64, is_before: impl Fn(&T) -> bool) -> usize {
        let bucket = self.buckets.of(address);
        let [start, end] = [bucket, bucket + 1].map(|it| self.starts[it] as usize);
        start + self.items[start..end].partition_point(is_before)
    }
}

impl<T: Addressed> Default for Sorted<T> {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl<T> Deref for Sorted<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Crowded in a few places, as the sections of a kernel are.
    fn address() -> impl Strategy<Value = u64> {
        prop_oneof![0..300_u64, 5000..5100_u64, u64::MAX - 20.., any::<u64>()]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_filter_does(
            mut plain in prop::collection::vec(address(), 0..60),
            greatest in address(),
            others in prop::collection::vec(address(), 20),
        ) {
            plain.retain(|&it| it <= greatest);
            plain.sort_unstable();
            let sorted = Sorted::new(plain.clone());
            let near = plain.iter().flat_map(|it| [it.wrapping_sub(1), *it, it.wrapping_add(1)]);
            for at in near.chain(others) {
                prop_assert!(sorted.starting_at(at).iter().eq(plain.iter().filter(|&&it| it >= at)));
                prop_assert!(sorted.up_to(at).iter().eq(plain.iter().filter(|&&it| it <= at)));
            }
        }
    }
}
