//! Numbers the legs of a row group in order of first use, which no race between decoders changes.

use rustc_hash::FxHashMap;

use crate::flow::{Code, LegId, SpaceId};

/// A leg has other run-time addresses in each process, and so another number.
pub struct Numbering {
    pub legs: Vec<(SpaceId, LegId)>,
    /// By leg: the space in which it was last seen, as a tag that is never 0, and its number there.
    latest: Vec<(u32, u32)>,
    /// The numbers of legs that were seen in several spaces, and by number whether each is there.
    displaced: FxHashMap<(u32, LegId), u32>,
    is_displaced: Vec<bool>,
}

fn tag(space: SpaceId) -> u32 {
    space.map_or(1, |index| index + 2)
}

impl Numbering {
    pub fn new(code: &Code) -> Self {
        Self {
            legs: Vec::new(),
            latest: vec![(0, 0); code.size().0],
            displaced: FxHashMap::default(),
            is_displaced: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn number(&mut self, space: SpaceId, leg: LegId) -> u32 {
        match self.latest[leg.0 as usize] {
            (seen_in, number) if seen_in == tag(space) => number,
            _ => self.renumber(space, leg),
        }
    }

    pub fn extend(&mut self, space: SpaceId, legs: &[LegId], numbers: &mut Vec<u32>) {
        const AT_ONCE: usize = 8;
        let (tag, (whole, rest)) = (tag(space), legs.as_chunks::<AT_ONCE>());
        numbers.reserve(legs.len());
        for legs in whole {
            // SAFETY: every leg was numbered before the table was made, and so is in it.
            let seen = legs.map(|leg| unsafe { *self.latest.get_unchecked(leg.0 as usize) });
            if seen
                .iter()
                .fold(0, |others, (seen_in, _)| others | seen_in ^ tag)
                == 0
            {
                numbers.extend(seen.map(|(_, number)| number));
            } else {
                numbers.extend(legs.iter().map(|&leg| self.number(space, leg)));
            }
        }
        numbers.extend(rest.iter().map(|&leg| self.number(space, leg)));
    }

    /// A number for a row that is like no other.
    pub fn apart(&mut self, space: SpaceId, leg: LegId) -> u32 {
        self.legs.push((space, leg));
        self.legs.len() as u32 - 1
    }

    #[cold]
    fn renumber(&mut self, space: SpaceId, leg: LegId) -> u32 {
        let (seen_in, earlier) = self.latest[leg.0 as usize];
        let mut known = None;
        if seen_in != 0 {
            self.is_displaced.resize(self.legs.len(), false);
            if !std::mem::replace(&mut self.is_displaced[earlier as usize], true) {
                self.displaced.insert((seen_in, leg), earlier);
            }
            known = self.displaced.get(&(tag(space), leg)).copied();
        }
        let number = known.unwrap_or_else(|| self.apart(space, leg));
        self.latest[leg.0 as usize] = (tag(space), number);
        number
    }
}
