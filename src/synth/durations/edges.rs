//! The spans that cross from one batch of a stream into the next.

use super::spans::{Mark, Spans};
use crate::synth::slices::PartSummary;
use crate::synth::stacks::{CLOCKS, Edge};

/// For each clock, what a batch has before its first closed span and after its last.
#[derive(Default)]
pub struct BatchEdges(pub(super) [Vec<Step>; CLOCKS]);

pub(super) enum Step {
    /// An edge's instructions in one of the batch's slice parts.
    Run(usize, Edge),
    Mark(Mark),
}

/// For each clock. A piece is an edge of one of the recording's slice parts.
#[derive(Default)]
pub struct StreamSpans([Spans<(usize, Edge)>; CLOCKS]);

impl StreamSpans {
    /// The stream's next batch has put its slice parts in `all`, from `first` on.
    pub fn join(&mut self, edges: &BatchEdges, all: &mut [PartSummary], first: usize) {
        for (clock, (spans, steps)) in self.0.iter_mut().zip(&edges.0).enumerate() {
            for step in steps {
                match *step {
                    Step::Run(part, edge) => {
                        let durations = all[first + part].durations.as_ref();
                        let count = durations.map_or(0, |it| it.edge(clock, edge).instructions);
                        spans.run((first + part, edge), count, giver(all, clock));
                    }
                    Step::Mark(mark) => spans.mark(mark, giver(all, clock)),
                }
            }
        }
    }

    pub fn finish(&mut self, all: &mut [PartSummary]) {
        for (clock, spans) in self.0.iter_mut().enumerate() {
            spans.settle(giver(all, clock));
        }
    }
}

fn giver(all: &mut [PartSummary], clock: usize) -> impl FnMut((usize, Edge), u64) {
    move |(part, edge), amount| {
        if let Some(durations) = &mut all[part].durations {
            durations.edge_mut(clock, edge).amount = amount;
        }
    }
}
