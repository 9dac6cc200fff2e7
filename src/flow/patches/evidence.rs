//! What some stretch of trace shows of the switches.

use std::collections::BTreeMap;

use super::doubts::Doubts;
use crate::binary::Switch;

/// One trace unit's part of one stream, within which points are in order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamUnit {
    pub stream: Option<u32>,
    pub unit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub fragment: u32,
    pub position: u64,
}

/// Windows that prove one value of a switch, with none between them that proves the other.
#[derive(Clone, Copy, Debug)]
pub struct Proofs {
    pub value: bool,
    pub count: u64,
    /// The stretch in which the switch surely had the value: its start is exclusive, its end is not.
    pub after: Point,
    pub until: Point,
}

#[derive(Default)]
pub struct Evidence {
    /// Each list is in order.
    pub proofs: BTreeMap<(Switch, StreamUnit), Vec<Proofs>>,
    pub doubts: Doubts,
}

impl Proofs {
    /// Takes in those that come next, unless they prove the other value.
    #[inline]
    pub fn extend(&mut self, later: &Self) -> bool {
        if self.value == later.value {
            (self.count, self.until) = (self.count + later.count, later.until);
        }
        self.value == later.value
    }
}

impl Evidence {
    pub fn add_proofs(&mut self, switch: Switch, stream_unit: StreamUnit, later: Proofs) {
        let list = self.proofs.entry((switch, stream_unit)).or_default();
        if !list.last_mut().is_some_and(|last| last.extend(&later)) {
            list.push(later);
        }
    }

    pub fn append(&mut self, later: Self) {
        for ((switch, stream_unit), list) in later.proofs {
            (list.into_iter()).for_each(|proofs| self.add_proofs(switch, stream_unit, proofs));
        }
        self.doubts.append(later.doubts);
    }
}
