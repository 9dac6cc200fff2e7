//! Numbers the legs of a row group in order of first use. A `LegId` cannot serve as the dictionary
//! index, because it depends on which decoder met the leg first.

use rustc_hash::FxHashMap;

use crate::flow::{Code, LegId, SpaceId};

/// Legs are looked up in groups of this many, with one test for all, which gains 5%.
const AT_ONCE: usize = 8;

/// A process's leg has different run-time addresses in each address space, so it gets a number for
/// each. The kernel's get one for all, which gains 3% on a system-wide trace.
pub struct Numbering<'a> {
    code: &'a Code,
    pub legs: Vec<(SpaceId, LegId)>,
    /// By `LegId`: the `tag` of the space in which the leg was last seen (0 if in none), and its
    /// number there.
    latest: Vec<(u32, u32)>,
    /// The entries of `latest` that were overwritten, by tag and leg.
    displaced: FxHashMap<(u32, LegId), u32>,
}

const EVERY_SPACE: u32 = u32::MAX;

/// Zero if a leg that was `seen_in` some space has its number in the space with this `tag`.
#[inline(always)]
fn mismatch(seen_in: u32, tag: u32) -> u32 {
    (seen_in ^ tag).min(seen_in ^ EVERY_SPACE)
}

fn tag(space: SpaceId) -> u32 {
    space.map_or(1, |index| index + 2)
}

impl<'a> Numbering<'a> {
    pub fn new(code: &'a Code) -> Self {
        Self {
            code,
            legs: Vec::new(),
            latest: vec![(0, 0); code.leg_count()],
            displaced: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn number(&mut self, space: SpaceId, leg: LegId) -> u32 {
        match self.latest[leg.0 as usize] {
            (seen_in, number) if mismatch(seen_in, tag(space)) == 0 => number,
            _ => self.renumber(space, leg),
        }
    }

    /// Appends the number of each leg.
    pub fn extend(&mut self, space: SpaceId, legs: &[LegId], numbers: &mut Vec<u32>) {
        let (groups, rest) = legs.as_chunks::<AT_ONCE>();
        let tag = tag(space);
        for legs in groups {
            let seen: [_; AT_ONCE] = std::array::from_fn(|at| self.latest[legs[at].0 as usize]);
            if seen
                .iter()
                .fold(0, |others, (seen_in, _)| others | mismatch(*seen_in, tag))
                == 0
            {
                numbers.extend(seen.iter().map(|(_, number)| number));
            } else {
                numbers.extend(legs.iter().map(|&leg| self.number(space, leg)));
            }
        }
        numbers.extend(rest.iter().map(|&leg| self.number(space, leg)));
    }

    /// A new number that no other row will get.
    pub fn unshared(&mut self, space: SpaceId, leg: LegId) -> u32 {
        self.legs.push((space, leg));
        self.legs.len() as u32 - 1
    }

    #[cold]
    fn renumber(&mut self, space: SpaceId, leg: LegId) -> u32 {
        let (seen_in, earlier) = self.latest[leg.0 as usize];
        let mut known = None;
        if seen_in != 0 && self.code.lies_alike_everywhere(leg) {
            self.latest[leg.0 as usize].0 = EVERY_SPACE;
            return earlier;
        } else if seen_in != 0 {
            self.displaced.insert((seen_in, leg), earlier);
            known = self.displaced.get(&(tag(space), leg)).copied();
        }
        let number = known.unwrap_or_else(|| self.unshared(space, leg));
        self.latest[leg.0 as usize] = (tag(space), number);
        number
    }
}
