//! What a segment hands on to the next one of the same source.

use crate::address::FileOffset;
use crate::coresight::Decoder;
use crate::flow::follow::Suspended;
use crate::flow::state::{Known, Past};

/// All of a source's state at a cut. From it, decoding goes on as if there were no cut.
#[derive(Clone, PartialEq)]
pub struct Checkpoint {
    pub(super) restated: Restated,
    pub(super) past: Past,
}

/// The part that an A-sync and the packets after it restate, as a rule.
#[derive(Clone, PartialEq)]
pub(super) struct Restated {
    pub packets: Decoder,
    /// Of the next packet.
    pub position: u64,
    pub known: Known,
    pub follower: Suspended,
    /// Where in the input the earlier packets lie at which a gap may yet begin.
    pub origins: Vec<(u64, FileOffset)>,
}

/// The slowly changing part of an earlier checkpoint of a source, which makes for a better guess.
#[derive(Clone)]
pub struct Hint(pub(super) Known, pub(super) Past);

impl Checkpoint {
    pub fn hint(&self) -> Hint {
        Hint(self.restated.known.clone(), self.past)
    }
}
