//! A stretch of trace that can be decoded on its own.

use super::extents::Extents;
use super::window::Window;
use crate::gap::Loss;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One unit's packets.
    Raw { unit: u32 },
    /// 16-byte frames; the first begins with the fragment.
    Frames { sink: u32 },
    /// The same, with the synchronisation packets of a trace port among them.
    Port { sink: u32 },
}

/// Trace in which every unit starts afresh: the bytes of one `PERF_RECORD_AUX`.
#[derive(Clone, Debug)]
pub struct Fragment {
    /// Its bytes, in order, for `Recording::bytes`. Empty if it only reports a loss.
    pub extents: Extents,
    pub framing: Framing,
    /// The stream of its buffer. Frames in a per-CPU recording may belong to others too.
    pub stream: Option<u32>,
    /// The thread to assume until the trace names one.
    pub tid: Option<i32>,
    /// When it can have run.
    pub window: Window,
    /// Perf-clock ns of its record.
    pub time: Option<u64>,
    /// Boxed, since few of what may be millions have any.
    pub lost_before: Option<Box<Loss>>,
    pub lost_after: Option<Box<Loss>>,
    /// No later fragment of its buffer has any bytes, and this one has.
    pub last_in_buffer: bool,
}

impl Fragment {
    pub fn bytes(&self) -> u64 {
        self.extents.len_in_bytes()
    }
}
