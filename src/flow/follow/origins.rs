//! Where a gap begins, or would.

use crate::address::FileOffset;
use crate::coresight::Lane;
use crate::flow::batch::Gap;
use crate::recording::Recording;

/// Tells where in the input a position lies.
pub struct Origins<'a> {
    pub recording: &'a Recording,
    pub lane: &'a Lane,
    /// For the positions before the lane's that can still begin a gap.
    pub earlier: Vec<(u64, FileOffset)>,
}

impl Origins<'_> {
    pub fn file_offset(&self, position: u64) -> FileOffset {
        let earlier = self.earlier.iter().find(|(known, _)| *known == position);
        let in_lane = || self.recording.file_offset(self.lane.origin(position));
        earlier.map_or_else(in_lane, |&(_, offset)| offset)
    }
}

/// A gap that lasts until an address leads to code again.
#[derive(Clone, PartialEq)]
pub struct OpenGap {
    pub gap: Gap,
    /// Its position.
    pub start: u64,
}

/// Where the code follower stood after the last address that agreed with the code.
#[derive(Clone, Copy, Default)]
pub struct Agreed {
    /// How many legs the batch had.
    pub legs: usize,
    pub cursor: u32,
    /// Of the address packet.
    pub position: u64,
}
