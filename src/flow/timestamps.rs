//! A batch's timestamps. With perf's defaults there is one for every two legs, so each is kept as
//! small offsets from an earlier one. That gains 5% on a server, and handing whole blocks of them
//! from the decoder to the encoder 3% more.

use std::ops::Range;

use super::timestamp::{Offsets, Timestamp};

/// Fewer are not worth a block of their own.
const MIN_BLOCK_LEN: usize = 8;

/// In order of their ends.
#[derive(Clone, Default)]
pub struct Timestamps {
    blocks: Vec<Block>,
    offsets: Vec<Offsets>,
    /// One has been added that did not follow the last, which is rare.
    is_unsettled: bool,
}

/// Consecutive timestamps that lie close after `base`, the first of them or the one before.
#[derive(Clone, Copy)]
struct Block {
    base: Timestamp,
    /// In `Timestamps::offsets`.
    first: usize,
}

/// Some legs whose timestamps lie in one block. The last of those may date later legs too.
pub struct Dated<'a> {
    pub legs: Range<usize>,
    pub base: Timestamp,
    /// Not empty.
    pub offsets: &'a [Offsets],
}

impl Timestamps {
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn first(&self) -> Option<Timestamp> {
        Some(self.blocks.first()?.base.plus(*self.offsets.first()?))
    }

    #[inline]
    pub fn last(&self) -> Option<Timestamp> {
        Some(self.blocks.last()?.base.plus(*self.offsets.last()?))
    }

    #[inline]
    pub fn push(&mut self, timestamp: Timestamp) {
        self.extend([timestamp]);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Timestamp> {
        let last = self.last()?;
        self.offsets.pop();
        (self.blocks).pop_if(|block| block.first == self.offsets.len());
        Some(last)
    }

    /// Adds some that come after `base`, which must read as the last one does and end with it. Each
    /// must follow the one before.
    #[inline]
    pub fn extend_after(&mut self, base: Timestamp, more: impl ExactSizeIterator<Item = Offsets>) {
        if more.len() < MIN_BLOCK_LEN {
            return self.extend(more.map(|it| base.plus(it)));
        }
        let first = self.len();
        self.blocks.push(Block { base, first });
        self.offsets.extend(more);
    }

    /// Cuts them short at `leg`, and gives those that dated any from there on.
    pub fn split_off(&mut self, leg: usize) -> Vec<Timestamp> {
        let later = || {
            self.last()
                .filter(|it| it.end() >= leg)
                .and_then(|_| self.pop())
        };
        let mut taken = Vec::from_iter(std::iter::from_fn(later));
        taken.reverse();
        self.extend(taken.first().map(|next| next.until(leg)));
        taken.retain(|it| it.end() > leg);
        taken
    }

    /// The list that grows with each timestamp, for reserving room.
    pub fn room(&mut self) -> &mut Vec<Offsets> {
        &mut self.offsets
    }

    pub fn iter(&self) -> impl Iterator<Item = Timestamp> {
        let blocks = self.blocks_from(0);
        blocks.flat_map(|(base, offsets)| offsets.iter().map(move |&it| base.plus(it)))
    }

    /// Leaves each of so many `legs` exactly one timestamp, and times that never decrease.
    pub fn settle(&mut self, legs: usize) {
        if self.is_unsettled {
            let mut latest = Timestamp::default();
            let mut settled = Self::default();
            for next in self.iter() {
                if next.end() > latest.end() {
                    latest = next.not_before(latest.time());
                    settled.push(latest);
                }
            }
            *self = settled;
        }
        let last = self.last().unwrap_or_default();
        if legs > last.end() {
            self.push(Timestamp::new(legs, None, last.time()));
        }
        self.offsets.shrink_to_fit();
    }

    /// Makes no settled time earlier than `time`.
    pub fn raise_to(&mut self, time: Option<u64>) {
        if self.first().is_some_and(|first| first.time() < time) {
            *self = self.iter().map(|it| it.not_before(time)).collect();
        }
    }

    /// The settled timestamp of a leg, if there is such a leg.
    pub fn at(&self, leg: usize) -> Option<Timestamp> {
        self.of(leg..leg + 1).next().map(|(timestamp, _)| timestamp)
    }

    /// The settled timestamps of `legs`, each with those of them that it dates.
    pub fn of(&self, legs: Range<usize>) -> impl Iterator<Item = (Timestamp, Range<usize>)> {
        self.blocks_of(legs).flat_map(
            |Dated {
                 mut legs,
                 base,
                 offsets,
             }| {
                offsets.iter().map(move |&offsets| {
                    let timestamp = base.plus(offsets);
                    let end = timestamp.end().min(legs.end);
                    (timestamp, std::mem::replace(&mut legs.start, end)..end)
                })
            },
        )
    }

    /// The same, a block at a time, which makes a tighter loop.
    pub fn blocks_of(&self, legs: Range<usize>) -> impl Iterator<Item = Dated<'_>> {
        let Range { mut start, end } = legs;
        let blocks = self.blocks_near(start).map_while(move |(base, all)| {
            let ending_by = |leg| all.partition_point(|&it| base.plus(it).end() <= leg);
            let last = (start < end).then(|| ending_by(end - 1))?;
            let offsets = &all[ending_by(start)..all.len().min(last + 1)];
            let until = offsets
                .last()
                .map_or(start, |&it| base.plus(it).end().min(end));
            let legs = std::mem::replace(&mut start, until)..until;
            Some(Dated {
                legs,
                base,
                offsets,
            })
        });
        blocks.filter(|it| !it.legs.is_empty())
    }

    /// From the last block that begins at or before `leg`.
    fn blocks_near(&self, leg: usize) -> impl Iterator<Item = (Timestamp, &[Offsets])> {
        let later = self.blocks.partition_point(|it| it.base.end() <= leg);
        self.blocks_from(later.saturating_sub(1))
    }

    fn blocks_from(&self, first: usize) -> impl Iterator<Item = (Timestamp, &[Offsets])> {
        (first..self.blocks.len()).map(|index| {
            let Block { base, first } = self.blocks[index];
            let end = (self.blocks.get(index + 1)).map_or(self.len(), |next| next.first);
            (base, &self.offsets[first..end])
        })
    }
}

/// How they are packed depends on what the caches held.
impl PartialEq for Timestamps {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Extend<Timestamp> for Timestamps {
    #[inline]
    fn extend<I: IntoIterator<Item = Timestamp>>(&mut self, timestamps: I) {
        let mut last = self.last().unwrap_or_default();
        let (mut index, blocks) = (self.offsets.len(), &mut self.blocks);
        let mut base = blocks.last().map(|it| it.base);
        self.offsets.extend(timestamps.into_iter().map(|next| {
            let offsets = base.and_then(|base| next.since(base)).unwrap_or_else(|| {
                let base = *base.insert(next);
                blocks.push(Block { base, first: index });
                Offsets::default()
            });
            self.is_unsettled |= !next.follows(&last);
            (index, last) = (index + 1, next);
            offsets
        }));
    }
}

impl FromIterator<Timestamp> for Timestamps {
    fn from_iter<I: IntoIterator<Item = Timestamp>>(timestamps: I) -> Self {
        let mut list = Self::default();
        list.extend(timestamps);
        list
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Steps that mostly fit the offsets, and now and then do not, or go back.
    fn list() -> impl Strategy<Value = Vec<Timestamp>> {
        let step = || prop_oneof![300 => 0_i64..600, 1 => 65_530_i64..65_540, 1 => -900_i64..0];
        let steps = (1_usize..5, step(), step(), prop::bool::weighted(0.99));
        prop::collection::vec(steps, 1..700).prop_map(|steps| {
            let (mut end, mut ticks, mut time) = (0, 1_u64 << 40, 1_u64 << 50);
            let next = |(legs, more_ticks, more_time, has_ticks): (usize, _, _, bool)| {
                end += legs;
                ticks = ticks.wrapping_add_signed(more_ticks);
                time = time.wrapping_add_signed(more_time);
                Timestamp::new(end, has_ticks.then_some(ticks), Some(time))
            };
            steps.into_iter().map(next).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_answers_as_a_plain_list_does(plain in list(), a in 0..2000_usize, b in 0..2000_usize) {
            let mut packed = Timestamps::from_iter(plain.iter().copied());
            prop_assert!(packed.iter().eq(plain.iter().copied()));
            let at = |leg| plain.iter().copied().find(|it| it.end() > leg);
            prop_assert!(packed.at(a) == at(a));

            let legs = a.min(b)..a.max(b);
            let dated = packed.of(legs.clone()).flat_map(|(it, legs)| legs.map(move |leg| (leg, it)));
            prop_assert!(dated.eq(legs.map_while(|leg| Some((leg, at(leg)?)))));

            let (kept, later) = plain.split_at(plain.partition_point(|it| it.end() < b));
            let cut = later.first().map(|it| it.until(b));
            prop_assert!(packed.split_off(b).iter().eq(later.iter().filter(|it| it.end() > b)));
            prop_assert!(packed.iter().eq(kept.iter().copied().chain(cut)));
        }

        #[test]
        fn adding_many_at_once_is_as_adding_each(plain in list(), at_once in 1..40_usize) {
            let mut packed = Timestamps::default();
            for some in plain.chunks(at_once) {
                packed.push(some[0]);
                let offsets = |pair: &[Timestamp]| pair[1].since(some[0]).filter(|_| pair[1].follows(&pair[0]));
                match some.windows(2).map(offsets).collect::<Option<Vec<_>>>() {
                    Some(later) => packed.extend_after(some[0], later.into_iter()),
                    None => packed.extend(some[1..].iter().copied()),
                }
            }
            prop_assert!(packed.iter().eq(plain.iter().copied()));
            let mut each = Timestamps::from_iter(plain.iter().copied());
            let legs = plain[plain.len() - 1].end();
            packed.settle(legs);
            each.settle(legs);
            prop_assert!((0..legs).all(|leg| packed.at(leg) == each.at(leg)));
        }

        #[test]
        fn settled_times_never_fall(plain in list(), undated in 0..3_usize) {
            let mut packed = Timestamps::from_iter(plain.iter().copied());
            let legs = plain[plain.len() - 1].end() + undated;
            packed.settle(legs);
            let floor = plain[plain.len() / 2].time();
            packed.raise_to(floor);
            let mut latest = floor;
            for leg in 0..legs {
                let own = plain.iter().find(|it| it.end() > leg);
                latest = latest.max(own.and_then(Timestamp::time));
                let found = packed.at(leg).map(|it| (it.ticks(), it.time()));
                prop_assert_eq!(found, Some((own.and_then(Timestamp::ticks), latest)));
            }
        }
    }
}
