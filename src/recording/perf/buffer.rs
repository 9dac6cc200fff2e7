//! One AUX buffer as an endless run of bytes: which of them were saved, and where in the file.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::recording::Extents;
use crate::recording::storage::Storage;

/// Counts a buffer's bytes. It is signed because a record may reach back before the first.
pub type Position = i64;

/// perf pads a payload to a multiple of 8 bytes, and does not say by how much.
const MAX_PADDING: i64 = 7;

/// Saved bytes that lie together in the file.
#[derive(Clone, Copy)]
struct Piece {
    start: Position,
    end: Position,
    extent_start: u64,
    /// It overlapped the piece before, so its first byte is no fresh start of the trace.
    continues: bool,
    /// Which `AUXTRACE` record holds it.
    record: usize,
}

impl Piece {
    /// Gives what is left of a piece that starts earlier and ends within this one.
    fn take_over(&mut self, old: Self) -> Self {
        self.continues = old.end.saturating_sub(self.start) > MAX_PADDING;
        Self {
            end: self.start,
            ..old
        }
    }

    fn clip(&self, range: &Range<Position>) -> Range<Position> {
        self.start.max(range.start)..self.end.min(range.end)
    }

    fn extent(&self, range: &Range<Position>) -> Range<u64> {
        let byte = |position: Position| self.extent_start + position.abs_diff(self.start);
        byte(range.start)..byte(range.end)
    }
}

/// Bytes that follow one another in the buffer.
pub struct Run {
    pub positions: Range<Position>,
    pub extents: Extents,
    /// Which `AUXTRACE` record holds the last of them.
    pub record: usize,
}

/// A buffer's payloads, while they come in any order.
#[derive(Default)]
pub struct Payloads {
    /// All pieces, for as long as each new one starts and ends after the last.
    in_order: Vec<Piece>,
    /// All pieces from then on, by start. None overlap.
    pieces: BTreeMap<Position, Piece>,
    /// Those that contradict earlier ones, as when an old kernel's offsets wrap with the buffer.
    strays: Vec<Run>,
}

pub struct Buffer {
    /// In order.
    pieces: Vec<Piece>,
    strays: Vec<Run>,
    /// The start and end of what `AUX` records account for; none overlap or touch.
    claimed: BTreeMap<Position, Position>,
    /// An index in `pieces`. They are mostly asked for in order.
    last_found: Cell<usize>,
}

impl Payloads {
    /// Adds a payload. Successive snapshots save some bytes twice; one copy is kept.
    pub fn save(&mut self, start: Position, payload: Range<u64>, record: usize, storage: &Storage) {
        let end = start.saturating_add_unsigned(payload.end - payload.start);
        let mut new = Piece {
            start,
            end,
            extent_start: payload.start,
            continues: false,
            record,
        };
        if self.pieces.is_empty() && self.append(new, storage) {
            return;
        }
        (self.pieces).extend(self.in_order.drain(..).map(|piece| (piece.start, piece)));
        let before_end =
            (start < end).then(|| self.pieces.range(..end).rev().map(|(_, piece)| *piece));
        let mut old: Vec<Piece> = before_end
            .into_iter()
            .flatten()
            .take_while(|piece| piece.end > start)
            .collect();
        old.reverse();
        if old.iter().any(|old| contradict(old, &new, storage)) {
            let extents = Extents::from_iter([payload]);
            return self.strays.push(Run {
                positions: start..end,
                extents,
                record,
            });
        }
        // Of two copies, the one that reaches further has trace where the other has padding.
        for old in old {
            if old.end > new.end {
                new.end = old.start;
            } else if old.start < new.start {
                self.pieces.insert(old.start, new.take_over(old));
            } else {
                new.continues |= old.continues && old.start == new.start;
                self.pieces.remove(&old.start);
            }
        }
        if new.start < new.end {
            self.pieces.insert(new.start, new);
        }
    }

    /// Says whether the piece was one that `in_order` can take.
    fn append(&mut self, mut new: Piece, storage: &Storage) -> bool {
        if let Some(last) = self.in_order.last_mut().filter(|last| last.end > new.start) {
            if last.start >= new.start || last.end > new.end || contradict(last, &new, storage) {
                return false;
            }
            *last = new.take_over(*last);
        }
        self.in_order.extend((new.start < new.end).then_some(new));
        true
    }

    pub fn into_buffer(mut self) -> Buffer {
        self.in_order.extend(self.pieces.into_values());
        Buffer {
            pieces: self.in_order,
            strays: self.strays,
            claimed: BTreeMap::new(),
            last_found: Cell::new(0),
        }
    }
}

impl Buffer {
    fn overlapping(&self, range: Range<Position>) -> impl Iterator<Item = &Piece> {
        (self.pieces_past(range.start).iter())
            .take_while(move |piece| !piece.clip(&range).is_empty())
    }

    /// Those that end after `position`.
    fn pieces_past(&self, position: Position) -> &[Piece] {
        let is_before = |piece: &Piece| piece.end <= position;
        let start = self.last_found.get().saturating_sub(1);
        let first = match &self.pieces[start..] {
            [a, b, ..] if is_before(a) && !is_before(b) => start + 1,
            [_, b, c, ..] if is_before(b) && !is_before(c) => start + 2,
            _ => self.pieces.partition_point(is_before),
        };
        self.last_found.set(first);
        &self.pieces[first..]
    }

    /// Where the saved bytes end.
    pub fn end(&self) -> Option<Position> {
        self.pieces.last().map(|piece| piece.end)
    }

    /// Gives an `AUX` record the first stretch of `range` that no earlier one has.
    pub fn claim(&mut self, range: Range<Position>) -> Range<Position> {
        if !range.is_empty()
            && (self.claimed.last_key_value()).is_none_or(|(_, &end)| end < range.start)
        {
            self.claimed.insert(range.start, range.end);
            return range;
        }
        let before = self.claimed.range(..=range.start).next_back();
        let joined = before.filter(|&(_, &end)| end >= range.start);
        let (key, start) = joined.map_or((range.start, range.start), |(&key, &end)| (key, end));
        if start >= range.end {
            return range.end..range.end;
        }
        let next = self
            .claimed
            .range(start..=range.end)
            .next()
            .map(|(&next, _)| next);
        let end = next.unwrap_or(range.end);
        let joined_end = next
            .and_then(|next| self.claimed.remove(&next))
            .unwrap_or(end);
        self.claimed.insert(key, joined_end);
        start..end
    }

    /// The saved parts of `range`, in order.
    pub fn saved(&self, range: Range<Position>) -> impl Iterator<Item = Run> {
        self.runs(range, |_| true)
    }

    fn runs(&self, range: Range<Position>, joins: fn(&Piece) -> bool) -> impl Iterator<Item = Run> {
        let mut pieces = self.overlapping(range.clone()).peekable();
        std::iter::from_fn(move || {
            let first = pieces.next()?;
            let positions = first.clip(&range);
            let extents = Extents::from_iter([first.extent(&positions)]);
            let mut run = Run {
                positions,
                extents,
                record: first.record,
            };
            while let Some(next) =
                pieces.next_if(|next| next.start == run.positions.end && joins(next))
            {
                let positions = next.clip(&range);
                run.extents.push(next.extent(&positions));
                (run.positions.end, run.record) = (positions.end, next.record);
            }
            Some(run)
        })
    }

    /// The trace that no `AUX` record accounts for. The recorder saves up to where the hardware
    /// last stopped, so a payload that overlaps none starts afresh.
    pub fn take_unclaimed(&mut self, storage: &Storage) -> Vec<Run> {
        let strays = std::mem::take(&mut self.strays);
        let starts = std::iter::once(Position::MIN).chain(self.claimed.values().copied());
        let ends = self.claimed.keys().copied().chain([Position::MAX]);
        let runs = starts
            .zip(ends)
            .flat_map(|(start, end)| self.runs(start..end, |p| p.continues));
        /// The input is released in steps of this size, to spare system calls.
        const RELEASE_BYTES: u64 = 2 << 20;
        // Zeros are a part of the buffer that was never written.
        let mut resident = 0..0;
        let mut has_trace = |extent: &Range<u64>| {
            let around = extent.start / RELEASE_BYTES * RELEASE_BYTES
                ..extent.end.next_multiple_of(RELEASE_BYTES);
            if around != resident {
                storage.release(std::mem::replace(&mut resident, around));
            }
            storage.bytes(extent.clone()).iter().any(|&byte| byte != 0)
        };
        let is_trace = |run: &Run| !self.is_padding(run) && run.extents.iter().any(&mut has_trace);
        let trace = runs.chain(strays).filter(is_trace).collect();
        storage.release(resident);
        trace
    }

    /// Whether it is only the last few bytes of a payload, after the trace in it.
    pub fn is_padding(&self, run: &Run) -> bool {
        let Range { start, end } = run.positions;
        let last_piece = || self.pieces_past(end.saturating_sub(1)).first();
        end.saturating_sub(start) <= MAX_PADDING
            && last_piece().is_some_and(|piece| piece.start < start && piece.end == end)
    }
}

/// Whether two overlapping pieces differ in more than the padding of the one that ends first.
fn contradict(old: &Piece, new: &Piece, storage: &Storage) -> bool {
    let shared = old.clip(&(new.start..new.end));
    if shared.end.saturating_sub(shared.start) <= MAX_PADDING {
        return false;
    }
    let (shorter, longer) = if old.end <= new.end {
        (old, new)
    } else {
        (new, old)
    };
    let extents = [shorter.extent(&shared), longer.extent(&shared)];
    let [shorter, longer] = extents.clone().map(|extent| storage.bytes(extent));
    let tail = shorter.iter().rev().take(MAX_PADDING as usize);
    let trace = shorter.len() - tail.take_while(|&&byte| byte == 0).count();
    let differ = shorter[..trace] != longer[..trace];
    extents
        .into_iter()
        .for_each(|extent| storage.release(extent));
    differ
}
