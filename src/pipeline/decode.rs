//! The decoders: turn segments into batches of legs.

use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::jobs::{Job, Jobs, Timed};
use super::pool::Pool;
use super::stop::{Flow, Stop};
use super::synthesize;
use super::threads::Workers;
use super::timings::{Chain, Stage};
use crate::error::Result;
use crate::flow::{self, Caches, Checkpoint, DecodeContext, Decoded, Guess, Hint, Segment};
use crate::synth::CountedBatch;

/// After this many wrong guesses in a row, a source's decoders wait for the truth, until a guess
/// would have been right again.
const MAX_WRONG_GUESSES: u32 = 3;

pub(super) struct Task<'a> {
    pub segment: Segment<'a>,
    /// To the segments before and after it, where it is cut within a source.
    pub previous: Option<Link>,
    pub next: Option<Sender<Timed<Checkpoint>>>,
    pub reply: Sender<Timed<Result<Vec<CountedBatch>>>>,
    pub chain: Chain,
}

/// Brings a segment the checkpoint of the one before.
pub(super) struct Link {
    checkpoint: Receiver<Timed<Checkpoint>>,
    /// Shared by all the links of a source. It affects speed, never the result.
    guessing: Arc<Mutex<Guessing>>,
}

#[derive(Default)]
struct Guessing {
    hint: Option<Hint>,
    wrong_in_a_row: u32,
}

impl Link {
    pub fn new(in_same_source: Option<&Self>) -> (Sender<Timed<Checkpoint>>, Self) {
        let (sender, checkpoint) = bounded(1);
        let guessing = in_same_source.map_or_else(Arc::default, |link| link.guessing.clone());
        let link = Self {
            checkpoint,
            guessing,
        };
        (sender, link)
    }

    fn guessing(&self) -> MutexGuard<'_, Guessing> {
        self.guessing
            .lock()
            .expect("no thread panics with the lock")
    }
}

pub(super) struct Decoder<'a> {
    pub context: &'a DecodeContext<'a>,
    /// Only a busy thread holds one, so there are at most `--jobs`, and they stay warm.
    pub caches: &'a Pool<Caches>,
    pub new_caches: fn() -> Caches,
    pub jobs: Jobs<'a>,
}

pub(super) fn decode<'a>(
    tasks: &Receiver<Task<'a>>,
    decoder: &Decoder<'_>,
    synthesizers: &Workers<'a, '_, synthesize::Task>,
) {
    for task in tasks {
        let mut job = decoder.jobs.start(Stage::Decode, task.chain);
        // The previous segment's decoder has panicked, which ends the conversion.
        let Ok(decoded) = decoder.decode(&task.segment, task.previous, &mut job) else {
            continue;
        };
        let chain = job.finish();
        if let Some((next, checkpoint)) = task.next.zip(decoded.checkpoint) {
            _ = next.send((checkpoint, chain));
        }
        let count = synthesize::Work::Count {
            batches: decoded.batches,
            reply: task.reply.clone(),
        };
        if let Err(Stop::Failed(error)) = synthesizers.send((count, chain)) {
            _ = task.reply.send((Err(error), chain));
        }
    }
}

impl Decoder<'_> {
    fn with_caches<T>(&self, work: impl FnOnce(&mut Caches) -> T) -> T {
        self.caches.lend(self.new_caches, work)
    }

    fn decode(
        &self,
        segment: &Segment<'_>,
        link: Option<Link>,
        job: &mut Job<'_>,
    ) -> Flow<Decoded> {
        let context = self.context;
        let decode_from = |start| self.with_caches(|it| flow::decode(context, it, segment, start));
        let Some(link) = link else {
            return Ok(decode_from(None));
        };
        let hint = link.guessing().hint.clone();
        let mut guess = self.with_caches(|caches| Guess::new(context, caches, segment, hint));
        let is_worth_trying =
            link.checkpoint.is_empty() && link.guessing().wrong_in_a_row < MAX_WRONG_GUESSES;
        if let Some(guess) = guess.as_mut().filter(|_| is_worth_trying) {
            self.with_caches(|caches| guess.decode(context, caches, segment));
        }

        let (truth, previous_chain) = job.receive(&link.checkpoint)?;
        let guess = guess.filter(|guess| guess.is_right(&truth));
        {
            let mut guessing = link.guessing();
            guessing.hint = Some(truth.hint());
            guessing.wrong_in_a_row = guess.as_ref().map_or(guessing.wrong_in_a_row + 1, |_| 0);
        }
        // After a right guess, only the handing on depends on the previous segment.
        if guess.is_none() {
            job.follow(previous_chain);
        }
        let decoded = guess.and_then(|guess| guess.into_decoded(context, &truth));
        let decoded = decoded.unwrap_or_else(|| decode_from(Some(truth)));
        job.follow(previous_chain);
        Ok(decoded)
    }
}
