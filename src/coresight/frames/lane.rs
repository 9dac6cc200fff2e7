//! One source's bytes, and where each came from in the input.

use super::FRAME_BYTES;

/// Enough to trace back any packet still being decoded, yet flat for a fragment of any size.
const MAX_ANCHORS: usize = 1 << 14;

#[derive(Default)]
pub struct Lane {
    pub id: u8,
    unread: Vec<u8>,
    /// The position of the first unread byte.
    position: u64,
    anchors: Vec<Anchor>,
}

struct Anchor {
    position: u64,
    origin: u64,
    /// The bytes from here on fill whole frames.
    framed: bool,
}

impl Lane {
    pub(super) fn reset(&mut self, id: u8) {
        self.id = id;
        self.position = 0;
        self.unread.clear();
        self.anchors.clear();
    }

    /// The buffer to which the bytes that lie at `origin` are appended.
    pub(super) fn extend(&mut self, origin: u64, framed: bool) -> &mut Vec<u8> {
        if self.anchors.len() == MAX_ANCHORS {
            self.anchors.drain(1..MAX_ANCHORS / 2);
        }
        let position = self.end();
        self.anchors.push(Anchor {
            position,
            origin,
            framed,
        });
        &mut self.unread
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The position after the last byte.
    pub fn end(&self) -> u64 {
        self.position + self.unread.len() as u64
    }

    pub fn consume(&mut self, bytes: usize) {
        self.unread.drain(..bytes);
        self.position += bytes as u64;
    }

    /// Where the byte at `position` lies in the input.
    pub fn origin(&self, position: u64) -> u64 {
        let after = self.anchors.partition_point(|a| a.position <= position);
        self.anchors[..after].last().map_or(0, |anchor| {
            let distance = position - anchor.position;
            let last_bytes = u64::from(anchor.framed) * (distance / (FRAME_BYTES as u64 - 1));
            anchor.origin + distance + last_bytes
        })
    }
}
