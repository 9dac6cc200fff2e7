//! One source's bytes, and where each came from in the input.

use std::ops::Range;

use super::plain::FRAME_BYTES;

#[derive(Default)]
pub struct Lane {
    pub id: u8,
    unread: Vec<u8>,
    /// The position of the first unread byte.
    position: u64,
    anchors: Vec<Anchor>,
}

/// The byte at `position` lies at `origin` in the input.
#[derive(Clone, Copy)]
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
        self.anchors.drain(..self.anchor_of(self.position));
    }

    /// Gives away all unread bytes, and keeps a copy of those from `position` on.
    pub fn split_keeping(&mut self, position: u64) -> Self {
        let mut kept = Self {
            id: self.id,
            unread: self.between(position..self.end()).to_vec(),
            position,
            anchors: self.anchors[self.anchor_of(position)..].to_vec(),
        };
        if position < self.end() {
            // The source goes on, and its next part will be about as long.
            kept.unread.reserve(self.unread.len());
        }
        std::mem::replace(self, kept)
    }

    /// The unread bytes at these positions.
    pub fn between(&self, positions: Range<u64>) -> &[u8] {
        let index = |position: u64| (position - self.position) as usize;
        &self.unread[index(positions.start)..index(positions.end)]
    }

    fn anchor_of(&self, position: u64) -> usize {
        let after = self.anchors.partition_point(|a| a.position <= position);
        after.saturating_sub(1)
    }

    /// Where the unread byte at `position` lies in the input.
    pub fn origin(&self, position: u64) -> u64 {
        self.anchors
            .get(self.anchor_of(position))
            .map_or(0, |anchor| {
                let distance = position.saturating_sub(anchor.position);
                let last_bytes = u64::from(anchor.framed) * (distance / (FRAME_BYTES as u64 - 1));
                anchor.origin + distance + last_bytes
            })
    }
}
