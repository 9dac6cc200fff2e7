//! Decodes one segment.
//!
//! A segment that goes on with a source needs the [`Checkpoint`] in which the one before it ends.
//! Rather than wait for that, a decoder can make a [`Guess`] from the segment's lead-in. A guess is
//! used only if it proves equal to the true checkpoint, so the result never depends on guessing.

mod checkpoint;
mod source;

pub use self::checkpoint::{Checkpoint, Hint};
use self::source::{Beginning, SourceDecoder};
use super::batch::{Gap, LegBatch, Mark};
use super::cache::Caches;
use super::context::DecodeContext;
use super::follow::ExecutedRange;
use super::image::Entered;
use super::segment::{End, Item, LostTrace, Segment, Segments, Sizes, Start};
use super::state::Past;
use crate::recording::Recording;

#[derive(Default)]
pub struct Decoded {
    pub batches: Vec<LegBatch>,
    /// If the next segment goes on with the last source.
    pub checkpoint: Option<Checkpoint>,
    /// With `DecodeContext::logs_ranges`: each unit, and what it ran.
    pub ranges: Vec<(u32, Vec<ExecutedRange>)>,
}

/// A checkpoint that may be wrong, and perhaps the segment decoded from it.
pub struct Guess {
    start: Checkpoint,
    attempt: Option<Attempt>,
}

#[derive(Default)]
struct Attempt {
    decoded: Decoded,
    entered: Entered,
    /// The result depends on the `Past` that it started from.
    asked_past: bool,
    /// What it adds to that, if it ends in the source that it started in.
    own_past: Option<Past>,
}

/// `start` is the previous segment's checkpoint, if this one continues that.
pub fn decode(
    context: &DecodeContext<'_>,
    caches: &mut Caches,
    segment: &Segment<'_>,
    start: Option<Checkpoint>,
) -> Decoded {
    debug_assert_eq!(start.is_some(), segment.continued().is_some());
    Attempt::new(context, caches, segment, start).accept(context)
}

/// Decodes a whole recording on this thread.
pub fn decode_in_order<'a>(
    context: &'a DecodeContext<'a>,
    caches: &'a mut Caches,
    sizes: Sizes,
) -> impl Iterator<Item = Decoded> + 'a {
    let mut checkpoints = rustc_hash::FxHashMap::default();
    Segments::new(context.load_map.recording, sizes).map(move |segment| {
        let mut decoded = decode(
            context,
            caches,
            &segment,
            checkpoints.remove(&segment.stream),
        );
        checkpoints.extend(decoded.checkpoint.take().map(|it| (segment.stream, it)));
        decoded
    })
}

impl Guess {
    /// `None` if the segment has no lead-in that begins with an A-sync.
    pub fn new(
        context: &DecodeContext<'_>,
        caches: &mut Caches,
        segment: &Segment<'_>,
        hint: Option<Hint>,
    ) -> Option<Self> {
        let excerpt = segment.continued()?;
        let Start::Cut {
            position,
            after_sync: true,
        } = excerpt.start
        else {
            return None;
        };
        let known = hint.map(|Hint(known, past)| (known, past));
        let beginning = Beginning::Afresh(LegBatch::new(segment.stream), known);
        let entered = &mut Entered::default();
        let mut lead_in =
            SourceDecoder::new(context, caches, entered, excerpt, segment.sizes, beginning);
        lead_in.run_past(position);
        let (_, start) = lead_in.suspend();
        Some(Self {
            start,
            attempt: None,
        })
    }

    pub fn decode(
        &mut self,
        context: &DecodeContext<'_>,
        caches: &mut Caches,
        segment: &Segment<'_>,
    ) {
        self.attempt = Some(Attempt::new(
            context,
            caches,
            segment,
            Some(self.start.clone()),
        ));
    }

    pub fn is_right(&self, truth: &Checkpoint) -> bool {
        let needs_past = self.attempt.as_ref().is_some_and(|it| it.asked_past);
        self.start.restated == truth.restated && (!needs_past || self.start.past == truth.past)
    }

    /// What `decode` would give from `truth`, if the guess was right and has been decoded.
    pub fn into_decoded(self, context: &DecodeContext<'_>, truth: &Checkpoint) -> Option<Decoded> {
        let is_right = self.is_right(truth);
        let mut attempt = self.attempt.filter(|_| is_right)?;
        if let (Some(end), Some(own)) = (&mut attempt.decoded.checkpoint, attempt.own_past) {
            end.past = truth.past.then(own);
        }
        Some(attempt.accept(context))
    }
}

impl Attempt {
    fn new(
        context: &DecodeContext<'_>,
        caches: &mut Caches,
        segment: &Segment<'_>,
        mut start: Option<Checkpoint>,
    ) -> Self {
        let mut attempt = Self::default();
        let Decoded {
            batches,
            checkpoint,
            ranges,
        } = &mut attempt.decoded;
        let mut batch = LegBatch::new(segment.stream);
        let mut items = segment.items.iter();
        while let Some(item) = items.next() {
            if batch.weight() >= segment.sizes.batch {
                batches.push(std::mem::replace(&mut batch, LegBatch::new(segment.stream)));
            }
            let mut excerpt = match item {
                Item::Trace(excerpt) => excerpt,
                Item::Lost(lost) => {
                    add_loss(&mut batch, lost, context.load_map.recording);
                    continue;
                }
            };
            let is_resumed = start.is_some();
            let beginning = start
                .take()
                .map_or(Beginning::Afresh(batch, None), Beginning::From);
            let entered = &mut attempt.entered;
            let mut source =
                SourceDecoder::new(context, caches, entered, excerpt, segment.sizes, beginning);
            source.run(batches);
            while let End::Barrier = excerpt.end
                && let Some(Item::Trace(next)) = items.next()
            {
                excerpt = next;
                source.move_to(excerpt);
                source.run(batches);
            }
            let (history, logged) = (source.follower.state.history, source.follower.take_ranges());
            attempt.asked_past |= is_resumed && history.asked_earlier;
            ranges.extend((!logged.is_empty()).then_some((excerpt.source.unit, logged)));
            if let End::Source = excerpt.end {
                batch = source.follower.batch;
            } else {
                let end;
                (batch, end) = source.suspend();
                *checkpoint = Some(end);
                attempt.own_past = is_resumed.then_some(history.own);
            }
        }
        batches.push(batch);
        for batch in batches {
            batch.legs.shrink_to_fit();
            batch.timestamps.settle(batch.legs.len());
        }
        attempt
    }

    fn accept(self, context: &DecodeContext<'_>) -> Decoded {
        context.load_map.enter(&self.entered);
        self.decoded
    }
}

fn add_loss(batch: &mut LegBatch, lost: &LostTrace, recording: &Recording) {
    let fragment = &recording.fragments[lost.fragment as usize];
    let unit = batch.stream.filter(|_| recording.thread_streams.is_empty());
    let tid = batch.stream.and(fragment.tid);
    let mark = Mark {
        leg: 0,
        time: fragment.time,
        cpu: unit.and_then(|unit| recording.units[unit as usize].cpu),
        pid: tid.and_then(|tid| recording.thread(tid, fragment.window.end).pid),
        tid,
    };
    batch.bytes = batch.bytes.saturating_add(lost.loss.bytes.unwrap_or(0));
    batch.add_gap(Gap {
        file_offset: lost.file_offset,
        bytes: lost.loss.bytes,
        ..Gap::new(mark, lost.loss.reason, lost.loss.detail)
    });
}
