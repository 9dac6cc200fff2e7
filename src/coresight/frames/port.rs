//! Frames as a trace port sends them, with synchronisation packets among them.
//!
//! A full one, `ff ff ff 7f`, comes between two frames. A half one, `ff 7f`, may come between any
//! two halfwords. No even byte of a frame is `ff`, since trace ID 0x7f is reserved for this.

use super::{Deformatter, FRAME_BYTES, UNKNOWN_ID};

pub const FULL_SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];

/// Takes the synchronisation packets out. It must start where a frame or such a packet does.
#[derive(Default)]
pub struct Port {
    /// The start of a frame, and where that lies in the input.
    partial: Vec<u8>,
    origin: u64,
    /// How many `ff` of a synchronisation packet have been read.
    ones: u8,
    /// Where frames begin is unknown until the next full packet.
    is_out_of_step: bool,
}

fn has_no_sync(frame: &[u8; FRAME_BYTES]) -> bool {
    frame.iter().step_by(2).all(|&byte| byte != 0xff)
}

impl Port {
    /// The offset of the first whole frame in `bytes`, counted back from their first full packet.
    pub fn first_frame(bytes: &[u8]) -> Option<usize> {
        let sync = memchr::memmem::find(bytes, &FULL_SYNC)?;
        let halfwords = (sync % 2..sync).step_by(2);
        let mut data = halfwords.filter(|&offset| bytes[offset] != 0xff);
        // The `ff 7f` of a full packet that was cut passes for a half one.
        let surplus = data.clone().count() % (FRAME_BYTES / 2);
        Some(data.nth(surplus).unwrap_or(sync))
    }

    /// Takes `bytes` up to the first sign that some were lost, and then says how many it took.
    pub fn push(&mut self, bytes: &[u8], origin: u64, frames: &mut Deformatter) -> Option<usize> {
        let mut offset = 0;
        while offset < bytes.len() {
            if self.partial.is_empty() && self.ones == 0 && !self.is_out_of_step {
                let whole = bytes[offset..].as_chunks().0.iter();
                let end = offset + FRAME_BYTES * whole.take_while(|it| has_no_sync(it)).count();
                frames.push_frames(&bytes[offset..end], origin + offset as u64);
                offset = end;
                self.origin = origin + offset as u64;
            }
            let &byte = bytes.get(offset)?;
            offset += 1;
            if !self.take(byte, frames) {
                self.partial.clear();
                frames.id = UNKNOWN_ID;
                return Some(offset);
            }
        }
        None
    }

    /// The bytes of a frame that was cut short.
    pub fn leftover(&self) -> &[u8] {
        &self.partial
    }

    /// Says false if the byte shows that others were lost.
    fn take(&mut self, byte: u8, frames: &mut Deformatter) -> bool {
        let is_even = self.partial.len().is_multiple_of(2);
        match (std::mem::take(&mut self.ones), byte) {
            (ones, 0xff) if is_even => self.ones = ones.saturating_add(1),
            (3.., 0x7f) if self.is_out_of_step => self.is_out_of_step = false,
            _ if self.is_out_of_step => {}
            (1, 0x7f) => {}
            (2.., 0x7f) => return self.partial.is_empty(),
            (1.., _) => {
                self.is_out_of_step = true;
                return false;
            }
            (0, _) => {
                self.partial.push(byte);
                if self.partial.len() == FRAME_BYTES {
                    frames.push_frames(&self.partial, self.origin);
                    self.partial.clear();
                }
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: [u8; FRAME_BYTES] = [0x21, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0xff, 14, 0];

    #[test]
    fn packets_are_left_out_wherever_the_input_is_split() {
        let (half, idle) = (&FULL_SYNC[2..], &FULL_SYNC.repeat(4)[..]);
        let bytes = [&FRAME[..], idle, &FRAME[..6], half, &FRAME[6..], &FRAME].concat();
        for split in 0..bytes.len() {
            let (mut port, mut frames) = (Port::default(), Deformatter::default());
            assert_eq!(port.push(&bytes[..split], 0, &mut frames), None);
            assert_eq!(port.push(&bytes[split..], split as u64, &mut frames), None);
            assert_eq!(frames.lanes()[0].unread(), FRAME[1..15].repeat(3));
        }
    }

    #[test]
    fn a_full_packet_inside_a_frame_is_a_loss() {
        for kept in 1..13 {
            let bytes = [&FRAME[..kept], &FULL_SYNC, &FRAME].concat();
            let (mut port, mut frames) = (Port::default(), Deformatter::default());
            assert_eq!(port.push(&bytes, 0, &mut frames), Some(kept + 4));
            assert_eq!(port.push(&bytes[kept + 4..], 0, &mut frames), None);
            assert_eq!(frames.lanes()[0].unread(), &FRAME[1..15]);
        }
    }
}
