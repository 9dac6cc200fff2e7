//! A batch's timestamps and cycle counts, each at the very instruction that it follows.
//!
//! `LegBatch::timestamps` says by when a row had run. Durations need more: where in a leg a clock
//! was read, and whether trace was on all the while since the reading before.

/// The `instructions` of a reading that is taken where its leg ends.
pub const END_OF_LEG: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub struct Reading {
    pub leg: usize,
    /// Those of the leg that had run.
    pub instructions: u32,
    pub kind: ReadingKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadingKind {
    /// Trace begins, so the next reading cannot be compared with the last.
    Begin,
    /// The trace unit may have been off, so a timestamp at this place does not count.
    Sync,
    Timestamp {
        ticks: u64,
        time: Option<u64>,
    },
    /// Since the last count.
    Cycles(u32),
}

/// In the order of execution.
#[derive(Clone, Default, PartialEq)]
pub struct Readings(Vec<Reading>);

impl Reading {
    fn place(&self) -> (usize, u32) {
        (self.leg, self.instructions)
    }
}

impl Readings {
    pub fn as_slice(&self) -> &[Reading] {
        &self.0
    }

    /// Of the timestamps at one place only the first is kept: after an exception, the others may
    /// be from a handler that is not traced.
    pub fn add(&mut self, new: Reading) {
        // A count for the end of a leg can be sent before a timestamp within it.
        let later = self
            .0
            .iter()
            .rev()
            .take_while(|it| it.place() > new.place());
        let index = self.0.len() - later.count();
        let earlier = self.0[..index].iter_mut().rev();
        for here in earlier.take_while(|it| it.place() == new.place()) {
            match (&mut here.kind, new.kind) {
                (ReadingKind::Begin, _) => break,
                (ReadingKind::Cycles(sum), ReadingKind::Cycles(more)) => {
                    return *sum = sum.saturating_add(more);
                }
                (ReadingKind::Cycles(_), _) | (_, ReadingKind::Cycles(_)) => {}
                _ => return,
            }
        }
        self.0.insert(index, new);
    }

    /// `leg` is a `trace_begin`. It replaces an earlier one after which nothing ran.
    pub fn begin(&mut self, leg: usize) {
        self.withdraw_from(leg);
        self.0.push(Reading {
            leg: leg + 1,
            instructions: 0,
            kind: ReadingKind::Begin,
        });
    }

    /// Whether trace began just before `leg`, and no cycle count has come since.
    pub fn awaits_first_count(&self, leg: usize) -> bool {
        let since = self.0.iter().rev().take_while(|it| it.leg >= leg);
        let mut uncounted = since.take_while(|it| !matches!(it.kind, ReadingKind::Cycles(_)));
        uncounted.any(|it| it.kind == ReadingKind::Begin)
    }

    /// Drops those that follow any instruction of the legs from `first` on.
    pub fn withdraw_from(&mut self, first: usize) {
        (self.0).truncate(self.0.partition_point(|it| it.place() <= (first, 0)));
    }

    /// Takes those in the legs from `cut` on, and makes them count from there.
    pub fn split_off(&mut self, cut: usize) -> Self {
        let mut rest = (self.0).split_off(self.0.partition_point(|it| it.leg < cut));
        rest.iter_mut().for_each(|it| it.leg -= cut);
        Self(rest)
    }
}
