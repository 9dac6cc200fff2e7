//! The reader: cuts the recording into segments, and starts each on its way.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};
use rustc_hash::FxHashMap;

use super::decode::{Decoder, Link, LinkedSegment};
use super::jobs::{InUse, Job, Limit};
use super::stop::Flow;
use super::timings::Stage;
use super::workers::{Results, Workers};
use crate::error::Result;
use crate::flow::Segment;
use crate::synth::CountedBatch;

/// A segment's place in the sequencer's order.
pub(super) struct Ticket<'a> {
    pub batches: Results<Result<Vec<CountedBatch>>>,
    pub trace_bytes: u64,
    pub _in_flight: InUse<'a>,
}

/// The reader's end of its channel to the sequencer.
pub(super) struct ToSequencer<'a> {
    tickets: Sender<Ticket<'a>>,
    /// Tickets that a failed sequencer left in the channel stay in flight until the reader ends.
    hang_up: Receiver<()>,
}

pub(super) struct FromReader<'a> {
    pub tickets: Receiver<Ticket<'a>>,
    _hang_up: Sender<()>,
}

pub(super) fn tickets<'a>(room: usize) -> (ToSequencer<'a>, FromReader<'a>) {
    let ((sender, tickets), (_hang_up, hang_up)) = (bounded(room), bounded(0));
    let to_sequencer = ToSequencer {
        tickets: sender,
        hang_up,
    };
    (to_sequencer, FromReader { tickets, _hang_up })
}

pub(super) fn read<'a>(
    mut next_segment: impl FnMut(&mut Job<'_>) -> Option<Segment<'a>>,
    in_flight: &'a Limit,
    decoder: &Arc<Decoder<'a>>,
    workers: &Workers<'a, '_>,
    sequencer: &ToSequencer<'a>,
    job: &mut Job<'_>,
) -> Flow {
    // For each stream whose last segment was cut within a source.
    let mut links = FxHashMap::default();
    while let Some(segment) = next_segment(job) {
        let _in_flight = match in_flight.try_take() {
            Some(in_flight) => in_flight,
            None => job.wait(|| in_flight.take_unless(&sequencer.hang_up))?,
        };
        let previous: Option<Link<'_>> = links.remove(&segment.stream);
        let next = segment.is_continued_by_next().then(|| {
            let same_source = previous.as_ref().filter(|_| segment.has_one_source());
            let (sender, link) = Link::new(same_source);
            links.insert(segment.stream, link);
            sender
        });
        let (trace_bytes, decoder) = (segment.bytes, decoder.clone());
        let linked = LinkedSegment {
            segment,
            previous,
            next,
        };
        let batches = workers.start(Stage::Decode, job.chain(), |outlet| {
            decoder.start(linked, outlet)
        })?;
        let ticket = Ticket {
            batches,
            trace_bytes,
            _in_flight,
        };
        job.send(&sequencer.tickets, ticket)?;
    }
    Ok(())
}
