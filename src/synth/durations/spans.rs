//! Cuts a flow of instructions into spans, by the readings of one clock.

use crate::synth::stacks::{MAX_DURATION, Shares};

/// What a reading says of one clock.
#[derive(Clone, Copy)]
pub enum Mark {
    /// Trace was off.
    Begin,
    Value(u64),
    /// Since the last mark.
    Elapsed(u64),
}

/// Is told of pieces `P` of the flow and of the marks between them, and gives each piece its amount.
pub struct Spans<P> {
    /// The clock's last value, if trace has been on since.
    pub value: Option<u64>,
    /// Those of the span in the making, with their instructions.
    pieces: Vec<(P, u64)>,
    /// Set once a mark has ended that span. Further marks at the same instruction add to it.
    elapsed: Option<u64>,
}

impl<P> Default for Spans<P> {
    fn default() -> Self {
        Self {
            value: None,
            pieces: Vec::new(),
            elapsed: None,
        }
    }
}

impl<P> Spans<P> {
    pub fn run(&mut self, piece: P, instructions: u64, give: impl FnMut(P, u64)) {
        if self.elapsed.is_some() {
            self.settle(give);
        }
        self.pieces.push((piece, instructions));
    }

    pub fn mark(&mut self, mark: Mark, give: impl FnMut(P, u64)) {
        let elapsed = match mark {
            Mark::Begin => {
                self.value = None;
                return self.settle(give);
            }
            Mark::Value(new) => (self.value.replace(new)).map_or(0, |old| new.saturating_sub(old)),
            Mark::Elapsed(elapsed) => elapsed,
        };
        self.elapsed = Some(self.elapsed.unwrap_or(0).saturating_add(elapsed));
    }

    /// Ends the span in the making. If no mark has ended it, its amount is unknown.
    pub fn settle(&mut self, mut give: impl FnMut(P, u64)) {
        // A longer span is a counter that was set anew, or a damaged packet.
        if let Some(elapsed @ 1..MAX_DURATION) = self.elapsed.take() {
            let instructions = self.pieces.iter().map(|(_, count)| count).sum();
            let mut shares = Shares::new(elapsed, instructions);
            (self.pieces.drain(..)).for_each(|(piece, count)| give(piece, shares.take(count)));
        }
        self.pieces.clear();
    }
}
