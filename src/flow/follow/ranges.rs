//! The ranges of instructions that `dump --ranges` prints, cut as OpenCSD cuts them.

use crate::address::RuntimeAddress;
use crate::flow::image::Walk;
use crate::isa::{Class, Isa};

/// Instructions up to a waypoint or an exception.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExecutedRange {
    pub start: RuntimeAddress,
    /// Exclusive.
    pub end: RuntimeAddress,
    pub instructions: u32,
    pub isa: Isa,
    pub last_taken: bool,
    pub last_class: Class,
}

/// How a range ends.
#[derive(Clone, Copy)]
pub enum RangeEnd {
    Instruction {
        taken: bool,
        class: Class,
    },
    /// Its mapping ends, and it may go on in the next.
    Mapping,
}

#[derive(Clone, Default, PartialEq)]
pub struct RangeLog {
    ranges: Vec<ExecutedRange>,
    /// How many of them no contradiction can withdraw.
    standing: usize,
    last_may_go_on: bool,
}

impl RangeLog {
    /// Adds the instructions between two states of a walk, of which the first is at `start`.
    pub fn add(&mut self, start: RuntimeAddress, before: &Walk, after: &Walk, end: RangeEnd) {
        let may_go_on =
            std::mem::replace(&mut self.last_may_go_on, matches!(end, RangeEnd::Mapping));
        let begun = self.ranges.pop_if(|last| may_go_on && last.end == start);
        let (last_taken, last_class) = match end {
            RangeEnd::Instruction { taken, class } if after.rules.is_waypoint(class) => {
                (taken, class)
            }
            RangeEnd::Instruction { taken, .. } => (taken, Class::Plain),
            RangeEnd::Mapping => (true, Class::Plain),
        };
        self.ranges.push(ExecutedRange {
            start: begun.map_or(start, |begun| begun.start),
            end: start.plus(after.next - before.next),
            instructions: after.instructions - before.instructions
                + begun.map_or(0, |begun| begun.instructions),
            isa: after.isa,
            last_taken,
            last_class,
        });
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    /// Makes one range of those from index `first` on.
    pub fn join_from(&mut self, first: usize) {
        let first = first.min(self.ranges.len());
        let joined = self.ranges.drain(first..).reduce(|a, b| ExecutedRange {
            start: a.start,
            instructions: a.instructions + b.instructions,
            ..b
        });
        self.ranges.extend(joined);
    }

    /// All so far stand.
    pub fn agree(&mut self) {
        self.standing = self.ranges.len();
    }

    pub fn withdraw(&mut self) {
        self.ranges.truncate(self.standing);
        self.last_may_go_on = false;
    }

    /// Gives away those that stand, and any more that leave `provisional` behind.
    pub fn take(&mut self, provisional: usize) -> Vec<ExecutedRange> {
        let all = self.ranges.len();
        let count = std::mem::take(&mut self.standing).clamp(all.saturating_sub(provisional), all);
        self.ranges.drain(..count).collect()
    }
}
