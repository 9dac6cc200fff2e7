//! The format in which a slice part's calls wait in the spool.
//!
//! A summary is a series of *passages*. In each, the thread never leaves the frame that was on top
//! when the passage began. It ends with an event that only the whole stack can decide.

use std::num::NonZeroU64;

use super::frame::{Cause, Frame, Stop};
use super::function::FunctionId;
use crate::flow::LegId;
use crate::synth::spool::Numbers;
use crate::varint::put;

/// The bits of a passage's first number, below those that tell its event.
mod flag {
    pub const PASSES: u64 = 1;
    pub const CLOCKS: u64 = 1 << 1;
    pub const TREE: u64 = 1 << 2;
    pub const STOP: u64 = 1 << 3;
    pub const UNDECODED: u64 = 1 << 4;
    pub const BITS: u32 = 5;
}

#[derive(Clone, Copy)]
pub enum Event {
    /// The thread is about to run this leg, and no row leads to it.
    Enter(LegId),
    /// The thread has run this leg, and no row may lead on from it.
    Leave(LegId),
    Step(LegId),
    /// A leg runs on into this function.
    RunOn(FunctionId),
    /// Trace was lost, and with it any number of calls and returns.
    Lost,
}

/// Where an event lies in its slice part.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub row: u64,
    pub instructions: u64,
    /// Only with `--calls`.
    pub clocks: Clocks,
    /// The row passes the filters.
    pub passes: bool,
}

/// What the clocks read at a row.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Clocks {
    pub time: Option<NonZeroU64>,
    pub ticks: Option<NonZeroU64>,
    /// Those reported so far, in the slice part or in the thread.
    pub cycles: u64,
}

/// A path of calls within a passage, from node 0, the frame that the passage began in. Several may
/// be one calling context.
#[derive(Clone, Copy, Default)]
pub struct Node {
    pub parent: u32,
    pub function: FunctionId,
    pub calls: u32,
    pub instructions: u64,
}

/// How a passage ends.
#[derive(Clone, Copy)]
pub struct Ending {
    /// Trace stopped within the passage, and has not begun again.
    pub stop: Option<Stop>,
    /// Since trace stopped, some could not be decoded.
    pub undecoded: bool,
    pub event: Event,
    pub position: Position,
}

pub struct Passage<'a> {
    /// Those of node 0.
    pub instructions: u64,
    nodes: Numbers<'a>,
    frames: Numbers<'a>,
    pub ending: Ending,
}

/// `frames` are left pushed.
pub fn write(
    out: &mut Vec<u8>,
    mut nodes: impl ExactSizeIterator<Item = Node>,
    frames: &[Frame],
    ending: Ending,
) {
    let (Ending { stop, position, .. }, has_tree) = (ending, nodes.len() > 1);
    let (tag, operand) = match ending.event {
        Event::Step(leg) => (0, leg.0),
        Event::Enter(leg) => (1, leg.0),
        Event::Leave(leg) => (2, leg.0),
        Event::RunOn(function) => (3, function.0),
        Event::Lost => (4, 0),
    };
    let has_clocks = position.clocks != Clocks::default();
    let flags = (u64::from(position.passes) * flag::PASSES)
        | (u64::from(has_clocks) * flag::CLOCKS)
        | (u64::from(has_tree) * flag::TREE)
        | (u64::from(stop.is_some()) * flag::STOP)
        | (u64::from(ending.undecoded) * flag::UNDECODED);
    put(out, tag << flag::BITS | flags);
    put(out, operand);
    put(out, position.row);
    put(out, position.instructions);
    if has_clocks {
        put(out, position.clocks.time.map_or(0, NonZeroU64::get));
        put(out, position.clocks.ticks.map_or(0, NonZeroU64::get));
        put(out, position.clocks.cycles);
    }
    if let Some(stop) = stop {
        put(out, stop.next);
        put(out, (stop.cause as u8) << 1 | u8::from(stop.is_fault));
    }
    put(out, nodes.next().unwrap_or_default().instructions);
    if !has_tree {
        return;
    }
    Numbers::put_list(out, |out| {
        for (index, node) in (1..).zip(nodes) {
            put(out, index - node.parent);
            put(out, node.function.0);
            put(out, node.calls);
            put(out, node.instructions);
        }
    });
    Numbers::put_list(out, |out| {
        for frame in frames {
            put(out, frame.function.0);
            put(out, frame.bits());
            put(out, frame.returns_to);
        }
    });
}

impl<'a> Passage<'a> {
    pub fn read(summary: &mut Numbers<'a>) -> Option<Self> {
        if summary.is_empty() {
            return None;
        }
        let (flags, operand) = (summary.take(), summary.take_u32());
        let has = |flag: u64| flags & flag != 0;
        let event = match flags >> flag::BITS {
            0 => Event::Step(LegId(operand)),
            1 => Event::Enter(LegId(operand)),
            2 => Event::Leave(LegId(operand)),
            3 => Event::RunOn(FunctionId(operand)),
            _ => Event::Lost,
        };
        let position = Position {
            row: summary.take(),
            instructions: summary.take(),
            clocks: match has(flag::CLOCKS) {
                true => Clocks {
                    time: NonZeroU64::new(summary.take()),
                    ticks: NonZeroU64::new(summary.take()),
                    cycles: summary.take(),
                },
                false => Clocks::default(),
            },
            passes: has(flag::PASSES),
        };
        let stop = has(flag::STOP).then(|| {
            let (next, bits) = (summary.take(), summary.take());
            Stop {
                next,
                cause: Cause::ALL[(bits >> 1) as usize],
                is_fault: bits & 1 != 0,
            }
        });
        let instructions = summary.take();
        let mut list = || match has(flag::TREE) {
            true => summary.take_list(),
            false => Numbers::default(),
        };
        Some(Self {
            instructions,
            nodes: list(),
            frames: list(),
            ending: Ending {
                stop,
                undecoded: has(flag::UNDECODED),
                event,
                position,
            },
        })
    }

    /// The nodes from 1 on, each after its parent.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        let mut numbers = self.nodes;
        (1..).map_while(move |index: u32| {
            (!numbers.is_empty()).then(|| Node {
                parent: index - numbers.take_u32(),
                function: FunctionId(numbers.take_u32()),
                calls: numbers.take_u32(),
                instructions: numbers.take(),
            })
        })
    }

    /// The frames that it leaves pushed.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        let mut numbers = self.frames;
        std::iter::from_fn(move || {
            (!numbers.is_empty()).then(|| {
                let (function, bits) = (FunctionId(numbers.take_u32()), numbers.take());
                Frame::from_bits(function, bits as u8, numbers.take())
            })
        })
    }
}
