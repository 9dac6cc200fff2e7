//! One decoder's caches. They hold facts about code and nothing else, so a decoder gives the same
//! legs whether they are cold, warm or absent.

mod blocks;
mod runs;
mod targets;

pub use blocks::{BlockCache, FIRST_NODE, Link};
pub use runs::{MAX_RUN_LEGS, RunCache, RunKey, run_slot};
pub use targets::{Arrival, Departure, Epoch, EpochKey, TargetCache};

use super::image::LegId;
use crate::coresight::Runs;

pub struct Caches {
    pub blocks: BlockCache,
    pub targets: TargetCache,
    pub runs: RunCache,
    /// Room for the legs of some runs, and for stores past their end.
    pub new_legs: Vec<LegId>,
    /// Room for their timestamps: the ticks, and the taken atoms before each.
    pub new_timestamps: Box<[(u32, u16); Runs::MAX_TIMESTAMPS]>,
}

impl Default for Caches {
    fn default() -> Self {
        Self::new(true)
    }
}

impl Caches {
    /// The plain twin: nothing is stored, so every atom reads the code and every address searches
    /// the mappings.
    #[cfg(test)]
    pub fn absent() -> Self {
        Self::new(false)
    }

    fn new(stores: bool) -> Self {
        Self {
            blocks: BlockCache::new(stores),
            targets: TargetCache::new(stores),
            // It stores only what the other two answered.
            runs: RunCache::new(),
            new_timestamps: Box::new([(0, 0); _]),
            new_legs: vec![LegId::default(); 1 + Runs::MAX_TAKEN + MAX_RUN_LEGS],
        }
    }
}
