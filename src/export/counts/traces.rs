//! Cuts the counts into *traces*: a taken branch, and the straight code up to the next.
//!
//! The tables say how many traces start and end at each address, but not which start goes with
//! which end. Any pairing gives every instruction and every edge its true count, and BOLT keeps
//! nothing else. So one sweep through the addresses hands the ends to the traces that are open.

use std::collections::{BTreeMap, VecDeque};

use super::profile::{Branch, BranchKind, Counts};
use super::tally::Tally;
use crate::address::BinaryAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trace {
    /// `None` if the branch leaves the binary.
    pub first: Option<BinaryAddress>,
    pub origin: Origin,
    /// `None` if none of the code after the branch was traced.
    pub last: Option<BinaryAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Its source is `None` in another binary.
    Branch(Option<BinaryAddress>, BranchKind),
    /// Trace began here, or code ran on from the function before.
    Unknown,
}

/// What happens at one instruction.
#[derive(Default)]
struct Point {
    /// The blocks that start and that end with it, and the address after it.
    starts: u64,
    ends: u64,
    next: Option<BinaryAddress>,
    arrivals: Vec<(Origin, u64)>,
    taken: u64,
    calls: u64,
}

#[derive(Default)]
struct Sweep {
    /// Those of unknown origin are at the back. They get the ends at taken branches first, and the
    /// others those at which trace stops. A window of strobed trace is far longer than a trace, so
    /// that keeps the code before a pause apart from the code after one.
    open: VecDeque<(Trace, u64)>,
    traces: Tally<Trace>,
}

impl Counts {
    pub fn traces(&self) -> Tally<Trace> {
        let (points, mut sweep) = (self.points(), Sweep::default());
        let leaving = self.branches.iter().filter(|(it, _)| it.to.is_none());
        for (Branch { from, kind, .. }, count) in leaving {
            (sweep.traces).add(Trace::new(Origin::Branch(from, kind), None), count);
        }
        // The traces that run on into the next instruction, and the calls that may return there.
        let (mut carried, mut calls) = (0, 0);
        for (&address, point) in &points {
            sweep.start(address, point, point.starts.saturating_sub(carried), calls);
            let next = point.next.filter(|next| !self.functions.contains(next));
            let next = next.and_then(|next| points.get(&next));
            let taken = point.taken.min(point.ends);
            carried = next.map_or(0, |next| next.unexplained().min(point.ends - taken));
            calls = next.map_or(0, |_| point.calls);
            sweep.end(address, taken, true);
            sweep.end(address, point.ends - taken - carried, false);
        }
        sweep.traces
    }

    fn points(&self) -> BTreeMap<BinaryAddress, Point> {
        let mut points = BTreeMap::<_, Point>::new();
        let add = |sum: &mut u64, count| *sum = sum.saturating_add(count);
        for (block, count) in self.blocks.iter() {
            for range in self.split_at_functions(block) {
                add(&mut points.entry(range.first).or_default().starts, count);
                add(&mut points.entry(range.last).or_default().ends, count);
            }
            points.entry(block.range.last).or_default().next = Some(block.next);
        }
        for (Branch { from, to, kind }, count) in self.branches.iter() {
            if let Some(from) = from {
                let point = points.entry(from).or_default();
                add(&mut point.taken, count);
                add(
                    &mut point.calls,
                    count * u64::from(kind == BranchKind::Call),
                );
            }
            if let Some(to) = to {
                let arrivals = &mut points.entry(to).or_default().arrivals;
                arrivals.push((Origin::Branch(from, kind), count));
            }
        }
        points
    }
}

impl Trace {
    fn new(origin: Origin, first: Option<BinaryAddress>) -> Self {
        let last = None;
        Self {
            first,
            origin,
            last,
        }
    }
}

impl Point {
    /// The starts that no branch leads to.
    fn unexplained(&self) -> u64 {
        (self.arrivals.iter()).fold(self.starts, |left, (_, count)| left.saturating_sub(*count))
    }
}

impl Sweep {
    /// Opens `count` traces. The instruction before has made that many `calls`.
    fn start(&mut self, first: BinaryAddress, point: &Point, mut count: u64, mut calls: u64) {
        let trace = |origin| Trace::new(origin, Some(first));
        for &(origin, arrivals) in &point.arrivals {
            let opened = arrivals.min(count);
            count -= opened;
            self.open.push_front((trace(origin), opened));
            self.traces.add(trace(origin), arrivals - opened);
            if let Origin::Branch(_, BranchKind::Return) = origin {
                calls = calls.saturating_sub(arrivals);
            }
        }
        // A return from code that was not traced has no row.
        let (hidden, returns) = (Origin::Branch(None, BranchKind::Return), count.min(calls));
        if returns > 0 {
            self.open.push_front((trace(hidden), returns));
        }
        if count > returns {
            self.open
                .push_back((trace(Origin::Unknown), count - returns));
        }
    }

    fn end(&mut self, last: BinaryAddress, mut count: u64, by_branch: bool) {
        while count > 0 && !self.open.is_empty() {
            let index = if by_branch { self.open.len() - 1 } else { 0 };
            let (trace, left) = &mut self.open[index];
            let (last, ended) = (Some(last), count.min(*left));
            self.traces.add(Trace { last, ..*trace }, ended);
            (count, *left) = (count - ended, *left - ended);
            if *left == 0 {
                self.open.remove(index);
            }
        }
    }
}
