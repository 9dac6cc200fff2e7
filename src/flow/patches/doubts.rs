//! Windows that fit both values of some switch, kept to be tried again when more is known.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::window::Window;
use crate::binary::Switch;
use crate::coresight::Waypoints;

/// Enough for nearly any function that a doubtful window calls to return.
pub const MAX_CHAIN: usize = 256;

/// A window with more atoms ends a chain, so that many chains do not each copy it.
pub const MAX_CHAINED_ATOMS: usize = 4096;

pub struct Doubt {
    pub switches: Vec<Switch>,
    /// The window, and those that follow it with no break: a return may show which call was made.
    pub chain: Vec<Window>,
    pub waypoints: Waypoints,
    /// The return stack's addresses, oldest first, and whether they are all.
    pub returns: Option<(Vec<u64>, bool)>,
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
    pub all: Vec<Doubt>,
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
        let copies = self.by_window.entry(FxBuildHasher.hash_one(window));
        let copies = copies.or_default();
        if *copies == quota.of_window {
            return false;
        }
        *copies += 1;
        switches.for_each(|switch| *self.by_switch.entry(switch).or_default() += 1);
        true
    }

    pub fn append(&mut self, later: Self) {
        for doubt in later.all {
            let switches = doubt.switches.iter().copied();
            if self.admit(&doubt.chain[0], switches, Quota::RECORDING) {
                self.all.push(doubt);
            }
        }
    }
}
