//! The sequencer: takes the counted batches in the reader's order, and numbers their rows.

use std::ops::Range;
use std::sync::Arc;

use super::jobs::Job;
use super::read::FromReader;
use super::stop::Flow;
use crate::error::Error;
use crate::synth::{RowBatch, RunningTotals, SampleIndex, Samples, SynthContext};

/// Is told the bytes of trace decoded since its last call, and says whether to go on.
pub type Watcher<'a> = &'a (dyn Fn(u64) -> bool + Sync);

/// A batch whose rows have their numbers. Its index is nearly half of its memory, and is done with
/// sooner.
pub(super) type Sequenced = (Arc<RowBatch>, Arc<SampleIndex>);

/// Those among some of its legs. There are none without a period.
pub(super) fn samples(
    (batch, index): &Sequenced,
    legs: Range<usize>,
    synth: &SynthContext<'_>,
) -> Samples {
    let ring = synth.settings.itrace.last_branches;
    let extract = |period| Samples::extract(batch, index, legs, synth.code(), period, ring);
    synth.settings.period().map(extract).unwrap_or_default()
}

/// `take` gets each batch, with the totals up to its end.
pub(super) fn sequence<'j>(
    reader: &FromReader<'_>,
    synth: &SynthContext<'_>,
    watcher: Watcher<'_>,
    job: &mut Job<'j>,
    mut take: impl FnMut(Sequenced, &mut RunningTotals, &mut Job<'j>) -> Flow,
) -> Flow<RunningTotals> {
    let mut totals = RunningTotals::default();
    while let Ok(ticket) = job.receive(&reader.tickets) {
        let batches = job.receive_timed(&ticket.batches)??;
        if !watcher(ticket.trace_bytes) {
            return Err(Error::output(&synth.recording().name, "interrupted").into());
        }
        for counted in batches {
            let (batch, index) = totals.enter(counted, synth);
            take((batch.into(), index.into()), &mut totals, job)?;
        }
    }
    Ok(totals)
}
