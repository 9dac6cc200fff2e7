//! Splits CoreSight frames into the byte streams of their sources.
//!
//! A frame has 16 bytes. An odd byte is data. An even byte is a new trace ID if its bit 0 is set,
//! and otherwise data whose bit 0 lies in the frame's last byte. This is the formatter protocol of
//! the CoreSight Architecture Specification (Arm IHI 0029).

mod lane;
mod plain;
mod port;

use std::ops::Range;

pub use lane::Lane;
use plain::DATA_BYTES;
pub use plain::FRAME_BYTES;
pub use port::{FULL_SYNC, Port};

/// Stands for the source of the bytes that come before any trace ID.
pub const UNKNOWN_ID: u8 = 128;

/// What Linux writes over a frame where trace was lost.
const BARRIER: [u8; FRAME_BYTES] =
    *b"\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f";
const NO_LANE: u8 = u8::MAX;

/// ID 0 is padding, and those from 0x70 are reserved for triggers and flushes.
fn carries_trace(id: u8) -> bool {
    matches!(id, 1..=0x6f | UNKNOWN_ID)
}

pub struct Deformatter {
    id: u8,
    lane_of_id: [u8; UNKNOWN_ID as usize + 1],
    /// The first `used` are this fragment's; the rest keep their buffers for the next.
    lanes: Vec<Lane>,
    used: usize,
}

impl Default for Deformatter {
    fn default() -> Self {
        Self {
            id: UNKNOWN_ID,
            lane_of_id: [NO_LANE; _],
            lanes: Vec::new(),
            used: 0,
        }
    }
}

impl Deformatter {
    /// Forgets the last fragment.
    pub fn reset(&mut self) {
        self.id = UNKNOWN_ID;
        for lane in &self.lanes[..self.used] {
            self.lane_of_id[usize::from(lane.id)] = NO_LANE;
        }
        self.used = 0;
    }

    /// One for each source, in the order in which they first spoke.
    pub fn lanes(&mut self) -> &mut [Lane] {
        &mut self.lanes[..self.used]
    }

    /// Takes trace that has no frames. `origin` is where `bytes` lie in the input.
    pub fn push_raw(&mut self, bytes: &[u8], origin: u64) {
        self.lane(UNKNOWN_ID)
            .extend(origin, false)
            .extend_from_slice(bytes);
    }

    /// Takes whole frames up to the first barrier, and gives that barrier's offset in `frames`.
    pub fn push_frames(&mut self, frames: &[u8], origin: u64) -> Option<usize> {
        let mut offset = 0;
        while let Some(frame) = frames[offset..].first_chunk::<FRAME_BYTES>() {
            let origin = origin + offset as u64;
            if *frame == BARRIER {
                self.id = UNKNOWN_ID;
                return Some(offset);
            } else if plain::changes_id(frame) {
                self.push_mixed_frame(frame, origin);
                offset += FRAME_BYTES;
            } else if carries_trace(self.id) {
                offset += plain::unpack(&frames[offset..], self.lane(self.id).extend(origin, true));
            } else {
                offset += FRAME_BYTES;
            }
        }
        None
    }

    fn push_mixed_frame(&mut self, frame: &[u8; FRAME_BYTES], origin: u64) {
        let (data, mut start) = (plain::restored(*frame), 0);
        let push = |this: &mut Self, bytes: Range<usize>| {
            if carries_trace(this.id) && !bytes.is_empty() {
                let lane = this
                    .lane(this.id)
                    .extend(origin + bytes.start as u64, false);
                lane.extend_from_slice(&data[bytes]);
            }
        };
        for index in plain::id_bytes(frame) {
            push(self, start..index);
            start = index + 1;
            // After an ID, a set extra bit delays the change by one byte.
            if start < DATA_BYTES && frame[DATA_BYTES] >> (index / 2) & 1 == 1 {
                push(self, start..start + 1);
                start += 1;
            }
            self.id = frame[index] >> 1;
        }
        push(self, start..DATA_BYTES);
    }

    fn lane(&mut self, id: u8) -> &mut Lane {
        let slot = &mut self.lane_of_id[usize::from(id)];
        if *slot == NO_LANE {
            *slot = self.used as u8;
            if self.used == self.lanes.len() {
                self.lanes.push(Lane::default());
            }
            self.lanes[self.used].reset(id);
            self.used += 1;
        }
        &mut self.lanes[usize::from(*slot)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(frames: &[u8]) -> Vec<(u8, Vec<u8>)> {
        let mut deformatter = Deformatter::default();
        assert_eq!(deformatter.push_frames(frames, 0), None);
        let lanes = deformatter.lanes().iter();
        lanes
            .map(|lane| (lane.id, lane.unread().to_vec()))
            .collect()
    }

    #[test]
    fn an_id_applies_at_once_or_after_one_byte() {
        let frame = [
            0x21, 0xa1, 0xa2, 0xa3, 0x23, 0xa4, 0xb0, 0xb2, 0x01, 0, 0, 0, 0, 0, 0x21, 0b1100,
        ];
        let expected = [
            (0x10, vec![0xa1, 0xa2, 0xa3, 0xa4]),
            (0x11, vec![0xb1, 0xb2]),
        ];
        assert_eq!(split(&frame), expected);
    }

    #[test]
    fn a_position_leads_back_to_its_byte_in_the_input() {
        let mut frames = [2; 4 * FRAME_BYTES];
        frames[0] = 0x21;
        let mut deformatter = Deformatter::default();
        deformatter.push_frames(&frames, 1000);
        let origins =
            [0, 13, 14, 28, 29, 58].map(|position| deformatter.lanes()[0].origin(position));
        assert_eq!(origins, [1001, 1014, 1016, 1030, 1032, 1062]);
    }
}
