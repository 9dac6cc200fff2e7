//! Every thread's call stack at every row, for `script`.
//!
//! Each frame that is entered becomes a record that points at its caller's, and each change of a
//! stack names its new top record. Both are kept on disk, so memory does not grow with the calls.

use std::ops::Range;

use super::follow::Follower;
use super::frame::{CodeAddress, Entry, Frame};
use super::recover::Inheritance;
use super::stack::{Observer, Row};
use super::step::{Steps, binary_address};
use super::summary::{Event, Passage};
use super::thread::Thread;
use crate::address::BinaryAddress;
use crate::error::Result;
use crate::flow::{BinaryId, Code, PeContext, Place};
use crate::synth::spool::{Numbers, Spool};
use crate::varint::put;

/// A look-up reads through at most this many changes.
const CHUNK_CHANGES: usize = 1024;
/// Six numbers of at most ten bytes.
const MAX_RECORD_BYTES: u64 = 60;
const BUFFER_BYTES: usize = 1 << 20;

/// The stream, process and thread.
type Owner = (u32, Option<i32>, Option<i32>);

/// A point in a stream.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPoint(u64);

impl RowPoint {
    /// While the instructions of row `seq` run.
    pub fn during(seq: u64) -> Self {
        Self(2 * seq)
    }

    /// Once its branch is taken.
    pub fn after(seq: u64) -> Self {
        Self(2 * seq + 1)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct CallStack {
    /// One more than the offset of the top frame's record; 0 if there is no frame.
    top: u64,
    /// The frames below the top one.
    pub depth: u32,
}

/// A frame below the one that runs.
#[derive(Clone, Copy)]
pub enum Caller {
    /// It goes on at this place.
    At(Place),
    /// It made a tail call, or the trace does not show where it goes on. The place is its start.
    In(Place),
    /// Stands for all that called a root which is not the thread's start.
    Unknown,
}

#[derive(Default)]
pub struct StackHistory {
    records: Buffered,
    changes: Buffered,
    /// In order, once it is finished.
    chunks: Vec<Chunk>,
}

/// Consecutive changes of one thread in one stream.
struct Chunk {
    owner: Owner,
    first: RowPoint,
    bytes: Range<u64>,
}

#[derive(Default)]
struct Buffered {
    spool: Spool,
    spooled: u64,
    buffer: Vec<u8>,
}

impl Buffered {
    fn len(&self) -> u64 {
        self.spooled + self.buffer.len() as u64
    }

    fn flush_from(&mut self, bytes: usize) -> Result<()> {
        if self.buffer.len() >= bytes {
            self.spool.append(&self.buffer)?;
            self.spooled = self.len();
            self.buffer.clear();
        }
        Ok(())
    }
}

struct Record {
    caller: u64,
    /// The function's start.
    function: Place,
    returns_to: CodeAddress,
    is_start: bool,
}

impl StackHistory {
    /// The thread's summaries must have an event for every change of the stack, as with `--calls`.
    pub fn add(
        &mut self,
        thread: &Thread<'_>,
        inheritance: Option<Inheritance>,
        steps: &mut Steps,
    ) -> Result<()> {
        let recorder = Recorder {
            history: self,
            thread,
            stacks: Vec::new(),
            first_seq: 0,
            pending: RowPoint::default(),
            changes: Vec::new(),
        };
        let mut follower = Follower::new(thread, inheritance, steps, recorder);
        for part in &thread.parts {
            let recorder = follower.observer();
            (recorder.first_seq, recorder.pending) =
                (part.first_seq, RowPoint::during(part.first_seq));
            follower.next_part()?;
            follower
                .observer()
                .end_part((part.stream, thread.pid, thread.tid))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Self> {
        // So that the last record can be read as if it were of the greatest length.
        self.records.buffer.extend([0; MAX_RECORD_BYTES as usize]);
        self.records.flush_from(0)?;
        self.changes.flush_from(0)?;
        self.chunks.sort_by_key(|chunk| (chunk.owner, chunk.first));
        // Only the first read of a spool can fail.
        self.records.spool.read(0..0)?;
        self.changes.spool.read(0..0)?;
        Ok(self)
    }

    pub fn cursor(&self, stream: u32) -> StackCursor<'_> {
        StackCursor {
            history: self,
            stream,
            chunk: None,
            rest: Numbers::default(),
            current: Default::default(),
            next: None,
        }
    }

    /// Innermost first, for an instruction at `running`.
    pub fn callers(
        &self,
        stack: CallStack,
        running: &Place,
        code: &Code,
    ) -> impl Iterator<Item = Caller> {
        let mut callee = self.record(stack.top);
        // Code can run on into the next function with no row between.
        let top = callee.as_ref().map(|top| top.function).filter(|top| {
            top.function().is_some()
                && (top.binary(), top.function()) != (running.binary(), running.function())
        });
        let below = std::iter::from_fn(move || {
            let Record {
                caller,
                returns_to,
                is_start,
                ..
            } = callee.take()?;
            callee = self.record(caller);
            match &callee {
                Some(caller) => Some(locate(caller.function, returns_to, code)),
                None => (!is_start).then_some(Caller::Unknown),
            }
        });
        let unknown = (stack.top == 0).then_some(Caller::Unknown);
        top.map(Caller::In).into_iter().chain(below).chain(unknown)
    }

    fn record(&self, link: u64) -> Option<Record> {
        let offset = link.checked_sub(1)?;
        let mut numbers = self
            .records
            .spool
            .read(offset..offset + MAX_RECORD_BYTES)
            .ok()?;
        let [caller, is_start, binary, index, start, returns_to] = [(); 6].map(|()| numbers.take());
        let binary = binary.checked_sub(1).map(|id| BinaryId(id as u32));
        let index = index.checked_sub(1).map(|index| index as u32);
        Some(Record {
            caller,
            function: Place::new(binary, start.checked_sub(1).map(BinaryAddress), index),
            returns_to,
            is_start: is_start == 1,
        })
    }
}

/// Where in `function` its callee returns to.
fn locate(function: Place, returns_to: CodeAddress, code: &Code) -> Caller {
    let place = function.binary().and_then(|id| {
        let (binary, address) = (code.binary(id), binary_address(returns_to, id));
        // A call that never returns may be its function's last instruction.
        let is_inside = |address| {
            binary.offset(address).is_some() && binary.function_at(address) == function.function()
        };
        let before = BinaryAddress(address.0.wrapping_sub(1));
        (is_inside(before) || is_inside(address))
            .then(|| Place::new(Some(id), Some(address), function.function()))
    });
    place.map_or(Caller::In(function), Caller::At)
}

/// Looks stacks up in one stream, fastest if in order.
pub struct StackCursor<'a> {
    history: &'a StackHistory,
    stream: u32,
    chunk: Option<usize>,
    /// The chunk's changes: the last that was passed, the next, and those after it.
    current: (RowPoint, CallStack),
    next: Option<(RowPoint, CallStack)>,
    rest: Numbers<'a>,
}

impl StackCursor<'_> {
    pub fn at(&mut self, pe: &PeContext, point: RowPoint) -> CallStack {
        let (chunks, owner) = (&self.history.chunks, (self.stream, pe.pid, pe.tid));
        let has_begun = |chunk: &Chunk| (chunk.owner, chunk.first) <= (owner, point);
        let is_current = self.chunk.is_some_and(|index| {
            chunks[index].owner == owner
                && self.current.0 <= point
                && !chunks.get(index + 1).is_some_and(has_begun)
        });
        if !is_current {
            let last = chunks.partition_point(has_begun).checked_sub(1);
            self.chunk = last.filter(|&index| chunks[index].owner == owner);
            let Some(chunk) = self.chunk.map(|index| &chunks[index]) else {
                return CallStack::default();
            };
            self.rest = (self.history.changes.spool.read(chunk.bytes.clone())).unwrap_or_default();
            self.current = (chunk.first, CallStack::default());
            self.read_next();
        }
        while let Some(next) = self.next.filter(|next| next.0 <= point) {
            self.current = next;
            self.read_next();
        }
        self.current.1
    }

    fn read_next(&mut self) {
        self.next = (!self.rest.is_empty()).then(|| {
            let point = RowPoint(self.current.0.0 + self.rest.take());
            let (top, depth) = (self.rest.take(), self.rest.take_u32());
            (point, CallStack { top, depth })
        });
    }
}

/// Hears of a passage before its event changes the stack, and so notes each change one passage late.
struct Recorder<'a> {
    history: &'a mut StackHistory,
    thread: &'a Thread<'a>,
    /// For each frame, the stack of which it is the top.
    stacks: Vec<CallStack>,
    /// Of the slice part.
    first_seq: u64,
    /// From when the present stack holds.
    pending: RowPoint,
    changes: Vec<(RowPoint, CallStack)>,
}

impl Recorder<'_> {
    fn note_change(&mut self) {
        let stack = self.stacks.last().copied().unwrap_or_default();
        let last = self.changes.last().copied();
        if last.is_none_or(|(_, last)| last != stack) {
            let point = last.map_or(self.pending, |(last, _)| last.max(self.pending));
            self.changes.push((point, stack));
        }
    }

    fn end_part(&mut self, owner: Owner) -> Result<()> {
        self.note_change();
        let StackHistory {
            records,
            changes,
            chunks,
        } = &mut *self.history;
        for chunk in self.changes.chunks(CHUNK_CHANGES) {
            let (start, first) = (changes.len(), chunk[0].0);
            let mut last = first;
            for &(point, stack) in chunk {
                put(
                    &mut changes.buffer,
                    point.0 - std::mem::replace(&mut last, point).0,
                );
                put(&mut changes.buffer, stack.top);
                put(&mut changes.buffer, stack.depth);
            }
            let bytes = start..changes.len();
            chunks.push(Chunk {
                owner,
                first,
                bytes,
            });
        }
        self.changes.clear();
        records.flush_from(BUFFER_BYTES)?;
        changes.flush_from(BUFFER_BYTES)
    }
}

impl Observer for Recorder<'_> {
    fn count(&mut self, passage: &Passage<'_>) {
        self.note_change();
        let seq = self.first_seq + passage.ending.position.row;
        self.pending = match passage.ending.event {
            Event::Enter(_) => RowPoint::during(seq),
            _ => RowPoint::after(seq),
        };
    }

    fn enter(&mut self, frame: &Frame, _counted: bool, _row: &Row) {
        let caller = self
            .stacks
            .last()
            .copied()
            .filter(|_| !frame.entry.is_root());
        let (function, records) = (
            self.thread.functions.get(frame.function),
            &mut self.history.records,
        );
        self.stacks.push(CallStack {
            top: records.len() + 1,
            depth: caller.map_or(0, |caller| caller.depth + 1),
        });
        let optional = |number: Option<u64>| number.map_or(0, |number| number.wrapping_add(1));
        let numbers = [
            caller.map_or(0, |caller| caller.top),
            u64::from(frame.entry == Entry::Start),
            optional(function.binary.map(|id| id.0.into())),
            optional(function.index.map(u64::from)),
            optional(function.start.map(|start| start.0)),
            frame.returns_to,
        ];
        numbers
            .into_iter()
            .for_each(|number| put(&mut records.buffer, number));
    }

    fn leave(&mut self, _seen: bool, _row: &Row) {
        self.stacks.pop();
    }
}
