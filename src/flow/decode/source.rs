//! Runs one source's packet decoder and code follower over its excerpts.

use super::checkpoint::{Checkpoint, Restated};
use crate::coresight::{Decoder, Protocol};
use crate::flow::batch::LegBatch;
use crate::flow::cache::Caches;
use crate::flow::context::DecodeContext;
use crate::flow::follow::{CodeFollower, Origins};
use crate::flow::image::Entered;
use crate::flow::segment::{End, Excerpt, LookAhead, Sizes, Start};
use crate::flow::state::{ExecutionState, Known, Past};
use crate::gap::Loss;

/// Fed at a time, which bounds how far a batch can grow past its size.
const BLOCK_BYTES: u64 = 16 << 10;
/// The step by which the search for a place to stop goes on past a cut.
const STOP_STEP_BYTES: u64 = 64;

pub struct SourceDecoder<'a> {
    pub follower: CodeFollower<'a>,
    excerpt: &'a Excerpt<'a>,
    packets: Decoder,
    /// Of the next packet.
    position: u64,
    sizes: Sizes,
}

/// How a source decoder begins.
#[expect(clippy::large_enum_variant, reason = "it is only passed to `new`")]
pub enum Beginning {
    /// At the excerpt's first byte, adding to a batch. The state is the fragment's first, or else given.
    Afresh(LegBatch, Option<(Known, Past)>),
    From(Checkpoint),
}

impl<'a> SourceDecoder<'a> {
    pub fn new(
        context: &'a DecodeContext<'a>,
        caches: &'a mut Caches,
        entered: &'a mut Entered,
        excerpt: &'a Excerpt<'a>,
        sizes: Sizes,
        beginning: Beginning,
    ) -> Self {
        let (recording, source) = (context.load_map.recording, excerpt.source);
        let mut origins = Origins {
            recording,
            lane: &excerpt.bytes,
            earlier: Vec::new(),
        };
        let (packets, position, known, batch, suspended) = match beginning {
            Beginning::Afresh(batch, known) => {
                let packets = Decoder::new(&recording.units[source.unit as usize].config);
                (packets, excerpt.bytes.position(), known, batch, None)
            }
            Beginning::From(Checkpoint { restated: it, past }) => {
                origins.earlier = it.origins;
                let (known, batch) = (Some((it.known, past)), LegBatch::default());
                (it.packets, it.position, known, batch, Some(it.follower))
            }
        };
        let look_ahead = LookAhead::new(excerpt, packets.clone(), position);
        let state = ExecutionState::new(context, source, known, look_ahead, entered);
        let mut follower = CodeFollower::new(state, caches, origins, source.fragment, batch);
        suspended.into_iter().for_each(|it| follower.resume(it));
        Self {
            follower,
            excerpt,
            packets,
            position,
            sizes,
        }
    }

    /// Goes on to the same source's next excerpt, past a barrier.
    pub fn move_to(&mut self, excerpt: &'a Excerpt<'a>) {
        self.excerpt = excerpt;
        self.follower.set_lane(&excerpt.bytes);
        let look_ahead = LookAhead::new(excerpt, self.packets.clone(), self.position);
        self.follower.state.look_ahead = look_ahead;
    }

    /// Decodes the excerpt's own bytes. Batches that fill up meanwhile go to `batches`.
    pub fn run(&mut self, batches: &mut Vec<LegBatch>) {
        let excerpt = self.excerpt;
        if let Start::Source { barrier: Some(at) } | Start::Barrier(at) = excerpt.start {
            self.follower.lose(Loss::BARRIER, self.position, at);
        }
        let end = match excerpt.end {
            End::Cut { position, .. } => position,
            End::Barrier | End::Source => excerpt.bytes.end(),
        };
        let mut fed = self.position;
        while fed < end {
            fed = end.min(fed + BLOCK_BYTES.min(self.sizes.segment));
            self.feed_until(fed);
            self.follower.batch.reserve_for(end - fed, self.sizes.batch);
            if self.follower.batch.weight() >= self.sizes.batch {
                batches.push(self.cut_batch());
            }
        }
        match excerpt.end {
            End::Cut { position, .. } => self.run_past(position),
            End::Barrier => self.finish(),
            End::Source => {
                self.finish();
                self.follower.settle_last_cycles();
            }
        }
    }

    /// Decodes up to a cut, and on until an address well after the A-sync has agreed with the code.
    /// Until then the state holds where a gap or a leg began, which the next segment's decoder
    /// could not guess.
    pub fn run_past(&mut self, cut: u64) {
        let ends = (cut..cut + self.sizes.overhang / 2).step_by(STOP_STEP_BYTES as usize);
        for end in ends {
            self.feed_until(end.max(self.position));
            if self.follower.agreed_position() >= Some(cut - self.sizes.lead_in / 2) {
                break;
            }
        }
    }

    fn feed_until(&mut self, end: u64) {
        let bytes = self.excerpt.bytes.between(self.position..end);
        let used = self.packets.feed(bytes, self.position, &mut self.follower) as u64;
        self.follower.batch.bytes += used;
        self.position += used;
    }

    fn finish(&mut self) {
        let end = self.excerpt.bytes.end();
        let unused = end - self.position;
        let fresh = Decoder::new(&self.follower.state.config);
        let mut packets = std::mem::replace(&mut self.packets, fresh);
        packets.finish(unused as usize, self.position, &mut self.follower);
        self.follower.finish(end);
        self.follower.batch.bytes += unused;
        self.position = end;
    }

    fn cut_batch(&mut self) -> LegBatch {
        let look_ahead = || LookAhead::new(self.excerpt, self.packets.clone(), self.position);
        let next_ticks = (self.follower.state.uses_timestamps()).then(|| look_ahead().next_from(0));
        self.follower
            .cut_batch(next_ticks.flatten().map(|next| next.ticks))
    }

    /// Gives the last batch, and what the next segment needs.
    pub fn suspend(&mut self) -> (LegBatch, Checkpoint) {
        let (batch, follower) = (self.cut_batch(), self.follower.suspend());
        let positions = [
            self.packets.unreported_since(),
            follower.pending_position(),
            self.follower.agreed_position(),
        ];
        let origin = |position| (position, self.follower.origins().file_offset(position));
        let state = &self.follower.state;
        let restated = Restated {
            packets: self.packets.clone(),
            position: self.position,
            known: state.known.clone(),
            origins: positions.into_iter().flatten().map(origin).collect(),
            follower,
        };
        let past = state.history.earlier.then(state.history.own);
        (batch, Checkpoint { restated, past })
    }
}
