//! A thread's slice parts, as far as its stacks need them.

use std::num::NonZeroU64;
use std::ops::Range;

use super::durations::PartDurations;
use super::function::Functions;
use crate::flow::Code;
use crate::gap::GapReason;
use crate::synth::spool::Spool;

/// What the gaps between two legs mean for a stack; of several, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hole {
    #[default]
    None,
    /// Code ran that could not be followed. Any other code would have been seen.
    Undecoded,
    /// Anything may have run.
    Lost,
}

impl Hole {
    pub fn of(reason: GapReason) -> Self {
        use GapReason::*;
        match reason {
            Overflow | Truncated | LostRecords | NoSync | BadPacket | UnknownThread => Self::Lost,
            _ => Self::Undecoded,
        }
    }
}

#[derive(Default)]
pub struct Part<'a> {
    /// Between the thread's last part and this one.
    pub hole: Hole,
    pub stream: u32,
    pub first_seq: u64,
    pub rows: u64,
    /// Times never decrease in a stream, whatever its timestamps say.
    pub not_before: Option<NonZeroU64>,
    /// The thread's count before it.
    pub start_instruction: u64,
    /// In the spool.
    pub summary: Range<u64>,
    /// The number of its first node among the recording's.
    pub first_node: u64,
    pub durations: Option<&'a PartDurations>,
}

/// Whether the recorder that ran with this command line traced only some addresses.
pub fn has_address_filter(command_line: &str) -> bool {
    command_line.contains(" --filter")
}

pub struct Thread<'a, C = Code> {
    pub code: &'a C,
    pub functions: &'a Functions,
    pub spool: &'a Spool,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// It was made during the recording.
    pub is_new: bool,
    /// The recorder was given an address filter.
    pub is_filtered: bool,
    /// After its last part.
    pub last_hole: Hole,
    /// In the order they ran.
    pub parts: Vec<Part<'a>>,
}
