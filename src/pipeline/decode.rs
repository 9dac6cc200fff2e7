//! The task that turns a segment into batches of legs, and counts those.

use std::sync::{Arc, Mutex, MutexGuard};

use super::handover::Handover;
use super::jobs::Timed;
use super::outlet::Outlet;
use super::pool::Pool;
use super::stop::Flow;
use super::timings::Stage;
use crate::error::Result;
use crate::flow::{self, Caches, Checkpoint, Decoded, Guess, Hint, Segment};
use crate::synth::{CountedBatch, Counter, SynthContext};

/// After this many wrong guesses in a row, a source's decoders wait for the truth, until a guess
/// would have been right again.
const MAX_WRONG_GUESSES: u32 = 3;

type CheckpointHandover<'a> = Handover<'a, Timed<Checkpoint>>;
type BatchOutlet<'a> = Outlet<'a, Result<Vec<CountedBatch>>>;

pub(super) struct LinkedSegment<'a> {
    pub segment: Segment<'a>,
    /// To the segments before and after it, where it is cut within a source.
    pub previous: Option<Link<'a>>,
    pub next: Option<CheckpointHandover<'a>>,
}

/// Brings a segment the checkpoint of the one before.
pub(super) struct Link<'a> {
    checkpoint: CheckpointHandover<'a>,
    /// Shared by all the links of a source. It affects speed, never the result.
    guessing: Arc<Mutex<Guessing>>,
}

#[derive(Default)]
struct Guessing {
    hint: Option<Hint>,
    wrong_in_a_row: u32,
}

impl<'a> Link<'a> {
    pub fn new(in_same_source: Option<&Self>) -> (CheckpointHandover<'a>, Self) {
        let (sender, checkpoint) = Handover::ends();
        let guessing = in_same_source.map_or_else(Arc::default, |link| link.guessing.clone());
        let link = Self {
            checkpoint,
            guessing,
        };
        (sender, link)
    }
}

fn lock(guessing: &Mutex<Guessing>) -> MutexGuard<'_, Guessing> {
    guessing.lock().expect("no thread panics with the lock")
}

pub(super) struct Decoder<'a> {
    pub synth: &'a SynthContext<'a>,
    /// Whether the summary tables will be made.
    pub summarises: bool,
    /// Only a busy thread holds one of each, so there are few, and they stay warm.
    pub caches: &'a Pool<Caches>,
    pub new_caches: fn() -> Caches,
    pub counters: Pool<Counter>,
}

impl<'a> Decoder<'a> {
    pub fn start(self: Arc<Self>, linked: LinkedSegment<'a>, outlet: BatchOutlet<'a>) -> Flow {
        let (context, segment) = (&self.synth.decode, linked.segment);
        let Some(Link {
            checkpoint,
            guessing,
        }) = linked.previous
        else {
            return self.finish(self.decode(segment, None), linked.next, outlet);
        };
        let hint = lock(&guessing).hint.clone();
        let mut guess = self.with_caches(|caches| Guess::new(context, caches, &segment, hint));
        let is_worth_trying =
            !checkpoint.is_given() && lock(&guessing).wrong_in_a_row < MAX_WRONG_GUESSES;
        if let Some(guess) = guess.as_mut().filter(|_| is_worth_trying) {
            self.with_caches(|caches| guess.decode(context, caches, &segment));
        }

        outlet.after(checkpoint, move |(truth, previous_chain), mut outlet| {
            let guess = guess.filter(|guess| guess.is_right(&truth));
            {
                let mut guessing = lock(&guessing);
                guessing.hint = Some(truth.hint());
                guessing.wrong_in_a_row = guess.as_ref().map_or(guessing.wrong_in_a_row + 1, |_| 0);
            }
            // After a right guess, only the handing on depends on the previous segment.
            if guess.is_none() {
                outlet.job.follow(previous_chain);
            }
            let decoded = guess.and_then(|guess| guess.into_decoded(context, &truth));
            let decoded = decoded.unwrap_or_else(|| self.decode(segment, Some(truth)));
            outlet.job.follow(previous_chain);
            self.finish(decoded, linked.next, outlet)
        });
        Ok(())
    }

    fn with_caches<T>(&self, work: impl FnOnce(&mut Caches) -> T) -> T {
        self.caches.lend(self.new_caches, work)
    }

    fn decode(&self, segment: Segment<'_>, start: Option<Checkpoint>) -> Decoded {
        self.with_caches(|caches| flow::decode(&self.synth.decode, caches, &segment, start))
    }

    fn finish(
        &self,
        decoded: Decoded,
        next: Option<CheckpointHandover<'_>>,
        mut outlet: BatchOutlet<'a>,
    ) -> Flow {
        if let Some((next, checkpoint)) = next.zip(decoded.checkpoint) {
            next.give((checkpoint, outlet.job.chain()));
        }
        outlet.job.turn_to(Stage::Count);
        let counted = self.counters.lend(Counter::default, |counter| {
            let count = |batch| counter.count(batch, self.synth, self.summarises);
            decoded.batches.into_iter().map(count).collect()
        });
        outlet.send(counted)
    }
}
