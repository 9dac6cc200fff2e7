//! Windows that fit both values of some switch, kept to be tried again when more is known.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::Graph;
use super::return_stack::{ReturnStack, SavedStack};
use super::timeline::{Span, StreamUnit};
use super::window::Window;
use crate::binary::Switch;
use crate::coresight::Waypoints;

/// Enough for nearly any function that a doubtful window calls to return.
pub const MAX_CHAIN: usize = 256;

/// A window with more atoms ends a chain, so that many chains do not each copy it.
pub const MAX_CHAINED_ATOMS: usize = 4096;

/// Of a key's doubts on one trace unit, so many of the first are kept, and as many of the last.
const KEPT_AT_EACH_END: usize = 16;

pub struct Doubt {
    pub switches: Vec<Switch>,
    pub stream_unit: StreamUnit,
    /// The window, and those that follow it with no break: a return may show which call was made.
    pub chain: Vec<Window>,
    pub waypoints: Waypoints,
    /// What the unit's return stack may hold before the window. Empty if it uses none.
    pub returns: Vec<SavedStack>,
}

impl Doubt {
    /// Its chain is yet to be filled.
    pub fn new(
        switches: impl IntoIterator<Item = Switch>,
        stream_unit: StreamUnit,
        returns: &[ReturnStack],
        graph: &Graph<'_>,
    ) -> Self {
        Self {
            switches: switches.into_iter().collect(),
            stream_unit,
            chain: Vec::new(),
            waypoints: graph.waypoints,
            returns: returns.iter().map(|stack| stack.save(graph)).collect(),
        }
    }

    pub fn span(&self) -> Span {
        self.chain[0].span
    }
}

/// How many doubts are kept that have the same first window, and that share a switch.
#[derive(Clone, Copy)]
pub struct Quota {
    of_window: u32,
    of_switch: u32,
}

impl Quota {
    pub const SEGMENT: Self = Self {
        of_window: 1,
        of_switch: 8,
    };
    const RECORDING: Self = Self {
        of_window: 4,
        of_switch: 32,
    };
}

#[derive(Default)]
pub struct Doubts {
    /// A sample, for all kinds of switch.
    pub chained: Vec<Doubt>,
    /// In order. If the first and the last prove one value of a key, it is known for all between.
    of_keys: BTreeMap<(Switch, StreamUnit), Vec<Doubt>>,
    by_window: FxHashMap<u64, u32>,
    by_switch: FxHashMap<Switch, u32>,
}

impl Doubts {
    /// Says whether there is room for such a doubt, and counts it if so.
    pub fn admit(
        &mut self,
        window: &Window,
        switches: impl Iterator<Item = Switch> + Clone,
        quota: Quota,
    ) -> bool {
        let has_room = |switch| self.by_switch.get(&switch) < Some(&quota.of_switch);
        if !switches.clone().any(has_room) {
            return false;
        }
        let hash = FxBuildHasher.hash_one((window.start, &window.atoms, window.end));
        let copies = self.by_window.entry(hash);
        let copies = copies.or_default();
        if *copies == quota.of_window {
            return false;
        }
        *copies += 1;
        switches.for_each(|switch| *self.by_switch.entry(switch).or_default() += 1);
        true
    }

    /// It must be later than those that the key has on that trace unit.
    pub fn add_of_key(&mut self, key: Switch, doubt: Doubt) {
        let doubts = self.of_keys.entry((key, doubt.stream_unit)).or_default();
        if doubts.len() == 2 * KEPT_AT_EACH_END {
            doubts.remove(KEPT_AT_EACH_END);
        }
        doubts.push(doubt);
    }

    pub fn append(&mut self, later: Self) {
        for doubt in later.chained {
            let switches = doubt.switches.iter().copied();
            if self.admit(&doubt.chain[0], switches, Quota::RECORDING) {
                self.chained.push(doubt);
            }
        }
        for ((key, _), doubts) in later.of_keys {
            doubts.into_iter().for_each(|it| self.add_of_key(key, it));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Doubt> {
        self.of_keys.values().flatten().chain(&self.chained)
    }

    /// From each key's first doubt on a trace unit to its last.
    pub fn spans_of_keys(&self) -> impl Iterator<Item = (Switch, StreamUnit, Span)> {
        (self.of_keys.iter()).filter_map(|(&(key, stream_unit), doubts)| {
            let span = doubts.iter().map(Doubt::span).reduce(Span::join)?;
            Some((key, stream_unit, span))
        })
    }
}
