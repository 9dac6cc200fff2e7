//! One decoder's caches. They hold facts about code and nothing else, so a decoder gives the same
//! legs whether they are cold, warm or absent.

mod blocks;
mod packet_runs;
mod targets;

pub use blocks::{BlockCache, FIRST_NODE, Link};
pub use packet_runs::{PacketRuns, Start};
pub use targets::{Arrival, Departure, Epoch, EpochKey, TargetCache};

pub struct Caches {
    pub blocks: BlockCache,
    pub targets: TargetCache,
    pub packet_runs: PacketRuns,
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
            packet_runs: PacketRuns::new(),
        }
    }
}
