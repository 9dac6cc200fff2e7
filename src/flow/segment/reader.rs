//! Feeds a fragment's bytes to a deformatter, a block at a time.

use std::ops::Range;

use crate::coresight::{Deformatter, FRAME_BYTES, Port, UNKNOWN_ID};
use crate::recording::{Fragment, Framing, Recording};

/// Small enough to stay in the processor's cache.
const BLOCK_BYTES: u64 = 16 << 10;

/// The index in `Recording::units` of the unit that has a trace ID, or `IGNORED_UNIT`.
pub fn unit_of(recording: &Recording, fragment: &Fragment, trace_id: u8) -> Option<u32> {
    match fragment.framing {
        Framing::Raw { unit } => Some(unit),
        _ if trace_id == UNKNOWN_ID => recording.unnamed_unit,
        Framing::Frames { sink } | Framing::Port { sink } => {
            *recording.sinks[sink as usize].get(usize::from(trace_id))?
        }
    }
}

pub struct Reader<'a> {
    recording: &'a Recording,
    framed: bool,
    current: Range<u64>,
    later: &'a [Range<u64>],
    /// The start of a frame that goes on in the next extent.
    partial: Vec<u8>,
    port: Option<Port>,
}

pub struct Step {
    /// The input that was read.
    pub extent: Range<u64>,
    /// It ends with a barrier: trace was lost after the bytes now in the lanes.
    pub barrier: bool,
}

impl<'a> Reader<'a> {
    pub fn new(
        recording: &'a Recording,
        fragment: &'a Fragment,
        deformatter: &mut Deformatter,
    ) -> Self {
        deformatter.reset();
        Self {
            recording,
            framed: matches!(fragment.framing, Framing::Frames { .. }),
            current: 0..0,
            later: &fragment.extents,
            partial: Vec::new(),
            port: matches!(fragment.framing, Framing::Port { .. }).then(Port::default),
        }
    }

    pub fn step(&mut self, deformatter: &mut Deformatter) -> Option<Step> {
        while self.current.is_empty() {
            self.current = self.later.split_off_first()?.clone();
        }
        let start = self.current.start;
        let block = self
            .recording
            .bytes(start..self.current.end.min(start + BLOCK_BYTES));
        let (used, barrier) = if let Some(port) = &mut self.port {
            let until_loss = port.push(block, start, deformatter);
            (until_loss.unwrap_or(block.len()), until_loss.is_some())
        } else if !self.framed {
            deformatter.push_raw(block, start);
            (block.len(), false)
        } else if self.partial.is_empty() && block.len() >= FRAME_BYTES {
            match deformatter.push_frames(block, start) {
                Some(offset) => (offset + FRAME_BYTES, true),
                None => (block.len() / FRAME_BYTES * FRAME_BYTES, false),
            }
        } else {
            let used = block.len().min(FRAME_BYTES - self.partial.len());
            self.partial.extend_from_slice(&block[..used]);
            let whole = self.partial.len() == FRAME_BYTES;
            (
                used,
                whole
                    && deformatter
                        .push_frames(&std::mem::take(&mut self.partial), start)
                        .is_some(),
            )
        };
        self.current.start += used as u64;
        Some(Step {
            extent: start..self.current.start,
            barrier,
        })
    }

    /// After the last step: the bytes of a frame that was cut short.
    pub fn leftover(&self) -> &[u8] {
        self.port.as_ref().map_or(&self.partial, Port::leftover)
    }
}
