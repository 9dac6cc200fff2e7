//! Numbers the legs of a row group in order of first use. A `LegId` cannot serve as the dictionary
//! index, because it depends on which decoder met the leg first.

use rustc_hash::FxHashMap;

use crate::cpu::prefetch;
use crate::flow::{Code, LegId, SpaceId};
use crate::parquet::IndexVec;

const AT_ONCE: usize = 8;
const FAR_AHEAD: usize = 512;
/// Address spaces are spread over this many tables, so that a few processes that take turns in the
/// same code do not overwrite each other's entries.
const TABLES: usize = 4;

/// A leg has different run-time addresses in each address space, so it gets a number for each.
pub struct Numbering {
    pub legs: Vec<(SpaceId, LegId)>,
    /// By `table` and `LegId`: the `tag` of the space in which the leg was last seen (0 if in none),
    /// and its number there. A table is empty until it is needed.
    latest: [Vec<(u32, u32)>; TABLES],
    known_legs: usize,
    /// The entries of `latest` that were overwritten, by tag and leg.
    displaced: FxHashMap<(u32, LegId), u32>,
    /// By number: whether it is in `displaced`.
    is_displaced: Vec<bool>,
}

fn tag(space: SpaceId) -> u32 {
    space.map_or(1, |index| index + 2)
}

fn table(space: SpaceId) -> usize {
    tag(space) as usize % TABLES
}

impl Numbering {
    pub fn new(code: &Code) -> Self {
        Self {
            legs: Vec::new(),
            latest: Default::default(),
            known_legs: code.size().0,
            displaced: FxHashMap::default(),
            is_displaced: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn number(&mut self, space: SpaceId, leg: LegId) -> u32 {
        match self.latest[table(space)].get(leg.0 as usize) {
            Some(&(seen_in, number)) if seen_in == tag(space) => number,
            _ => self.renumber(space, leg),
        }
    }

    /// Appends the number of each leg. `numbers` must hold every number given so far, so that it is
    /// wide enough for them.
    pub fn extend(&mut self, space: SpaceId, mut legs: &[LegId], numbers: &mut IndexVec) {
        while !legs.is_empty() {
            let known = match numbers {
                IndexVec::Narrow(numbers) => {
                    self.extend_known(space, legs, numbers, |number| number as u16)
                }
                IndexVec::Wide(numbers) => self.extend_known(space, legs, numbers, |number| number),
            };
            let others;
            (others, legs) = legs[known..].split_at(AT_ONCE.min(legs.len() - known));
            (others.iter()).for_each(|&leg| numbers.push(self.number(space, leg)));
        }
    }

    /// Appends the numbers of whole groups of `AT_ONCE` legs that all have one. Gives how many.
    #[inline(always)]
    fn extend_known<T>(
        &self,
        space: SpaceId,
        legs: &[LegId],
        numbers: &mut Vec<T>,
        narrowed: impl Fn(u32) -> T,
    ) -> usize {
        let (tag, first) = (tag(space), numbers.len());
        let latest = &self.latest[table(space)][..];
        if latest.is_empty() {
            return 0;
        }
        for legs in legs.as_chunks::<AT_ONCE>().0 {
            // Another core may have decoded them.
            prefetch(legs.as_ptr().wrapping_add(FAR_AHEAD));
            let seen = legs.map(|leg| latest[leg.0 as usize]);
            if seen
                .iter()
                .fold(0, |others, (seen_in, _)| others | seen_in ^ tag)
                != 0
            {
                break;
            }
            numbers.extend(seen.map(|(_, number)| narrowed(number)));
        }
        numbers.len() - first
    }

    /// A new number that no other row will get.
    pub fn unshared(&mut self, space: SpaceId, leg: LegId) -> u32 {
        self.legs.push((space, leg));
        self.legs.len() as u32 - 1
    }

    #[cold]
    fn renumber(&mut self, space: SpaceId, leg: LegId) -> u32 {
        if self.latest[table(space)].is_empty() {
            self.latest[table(space)] = vec![(0, 0); self.known_legs];
        }
        let (seen_in, earlier) = self.latest[table(space)][leg.0 as usize];
        let mut known = None;
        if seen_in != 0 {
            self.is_displaced.resize(self.legs.len(), false);
            if !std::mem::replace(&mut self.is_displaced[earlier as usize], true) {
                self.displaced.insert((seen_in, leg), earlier);
            }
            known = self.displaced.get(&(tag(space), leg)).copied();
        }
        let number = known.unwrap_or_else(|| self.unshared(space, leg));
        self.latest[table(space)][leg.0 as usize] = (tag(space), number);
        number
    }
}
