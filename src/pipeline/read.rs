//! The reader: cuts the recording into segments, and starts each on its way.

use crossbeam_channel::{Receiver, Sender, bounded};
use rustc_hash::FxHashMap;

use super::decode::{Link, Task};
use super::jobs::{InUse, Job, Limit, Timed};
use super::stop::Flow;
use super::threads::Workers;
use crate::error::Result;
use crate::flow::Segment;
use crate::synth::CountedBatch;

/// A segment's place in the sequencer's order.
pub(super) struct Ticket<'a> {
    pub batches: Receiver<Timed<Result<Vec<CountedBatch>>>>,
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
    decoders: &Workers<'a, '_, Task<'a>>,
    sequencer: &ToSequencer<'a>,
    job: &mut Job<'_>,
) -> Flow {
    // For each stream whose last segment was cut within a source.
    let mut links = FxHashMap::default();
    while let Some(segment) = next_segment(job) {
        let (reply, batches) = bounded(1);
        let ticket = Ticket {
            batches,
            trace_bytes: segment.bytes,
            _in_flight: match in_flight.try_take() {
                Some(in_flight) => in_flight,
                None => job.wait(|| in_flight.take_unless(&sequencer.hang_up))?,
            },
        };
        job.send(&sequencer.tickets, ticket)?;
        let previous: Option<Link> = links.remove(&segment.stream);
        let next = segment.is_continued_by_next().then(|| {
            let same_source = previous.as_ref().filter(|_| segment.has_one_source());
            let (sender, link) = Link::new(same_source);
            links.insert(segment.stream, link);
            sender
        });
        let task = Task {
            segment,
            previous,
            next,
            reply,
            chain: job.chain(),
        };
        decoders.send_from(job, task)?;
    }
    Ok(())
}
