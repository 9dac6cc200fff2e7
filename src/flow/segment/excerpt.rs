//! What a segment holds.

use std::sync::Arc;

use crate::address::FileOffset;
use crate::coresight::Lane;
use crate::gap::Loss;

/// How trace and legs are divided. The rows do not depend on these; the row groups do.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The bytes at which a segment is full. It may hold up to three times as many.
    pub segment: u64,
    /// No less than the longest packet.
    pub lead_in: u64,
    pub overhang: u64,
    /// The `LegBatch::weight` at which a batch is full.
    pub batch: usize,
}

impl Sizes {
    /// Cuts even a short trace.
    #[cfg(any(test, fuzzing))]
    pub const TINY: Self = Self {
        segment: 128,
        lead_in: 64,
        overhang: 256,
        batch: 64,
    };
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            segment: 512 << 10,
            lead_in: 1 << 10,
            overhang: 32 << 10,
            batch: 3 << 17,
        }
    }
}

/// A stretch of one stream's trace.
pub struct Segment<'a> {
    /// `None` for trace that belongs to no stream.
    pub stream: Option<u32>,
    pub items: Vec<Item<'a>>,
    /// Of its own trace, without lead-in and overhang.
    pub bytes: u64,
    pub sizes: Sizes,
}

pub enum Item<'a> {
    Trace(Excerpt<'a>),
    Lost(LostTrace),
}

/// A hole that lies outside every source's packets.
pub struct LostTrace {
    /// In `Recording::fragments`.
    pub fragment: u32,
    pub loss: Loss,
    pub file_offset: Option<FileOffset>,
}

#[derive(Clone, Copy)]
pub struct Source {
    /// In `Recording::fragments`.
    pub fragment: u32,
    /// In `Recording::units`.
    pub unit: u32,
    pub trace_id: u8,
}

/// Consecutive bytes of one source, with no barrier among them.
pub struct Excerpt<'a> {
    pub source: Source,
    pub bytes: Lane,
    pub start: Start,
    pub end: End<'a>,
}

#[derive(Clone, Copy)]
pub enum Start {
    /// The source's first bytes, and the last barrier that the fragment had before them.
    Source { barrier: Option<FileOffset> },
    /// The bytes after a barrier, with which Linux marks the place where a buffer wrapped.
    Barrier(FileOffset),
    /// The segment before was cut at `position`.
    Cut { position: u64, after_sync: bool },
}

pub enum End<'a> {
    Source,
    Barrier,
    Cut {
        position: u64,
        /// Gives the first timestamp from a position on, if the overhang has none.
        later_timestamp: Arc<dyn Fn(u64) -> Option<u64> + Send + Sync + 'a>,
    },
}

impl<'a> Segment<'a> {
    /// Its first excerpt, if that goes on with a source of the stream's previous segment.
    pub fn continued(&self) -> Option<&Excerpt<'a>> {
        match self.items.first()? {
            Item::Trace(excerpt) if !matches!(excerpt.start, Start::Source { .. }) => Some(excerpt),
            _ => None,
        }
    }

    pub fn has_one_source(&self) -> bool {
        let starts_source = |item: &Item<'_>| matches!(item, Item::Trace(it) if matches!(it.start, Start::Source { .. }));
        !self.items.iter().skip(1).any(starts_source)
    }

    /// Whether the stream's next segment goes on with this one's last source.
    pub fn is_continued_by_next(&self) -> bool {
        matches!(self.items.last(), Some(Item::Trace(last)) if !matches!(last.end, End::Source))
    }
}
