//! Where the trace and the code cannot both be right.
//!
//! Atoms fit almost any code, so a wrong binary shows only at the next address packet, or at an
//! atom that is impossible. The legs since the last address that agreed with the code are therefore
//! provisional, and a contradiction withdraws them.

use super::origins::Agreed;
use super::ranges::{ExecutedRange, RangeLog};
use super::{AWAITING_SLOWLY, CodeFollower};
use crate::binary::Status;
use crate::flow::cache::FIRST_NODE;
use crate::flow::image::{ModuleOffset, SpaceId};
use crate::gap::GapReason;

/// Older legs stand, so that trace with no address can stream. With a synchronisation point every
/// 4 KB, as Linux sets up, there are never this many.
const MAX_PROVISIONAL_LEGS: usize = 1 << 17;

impl CodeFollower<'_> {
    /// The address packet at `position` has been taken, and all legs so far stand.
    #[inline(always)]
    pub(super) fn agree(&mut self, position: u64) {
        self.agreed = Agreed {
            legs: self.batch.legs.len(),
            cursor: self.cursor,
            position,
        };
        self.ranges.iter_mut().for_each(RangeLog::agree);
    }

    /// Gives away the ranges that no contradiction can withdraw.
    pub fn take_ranges(&mut self) -> Vec<ExecutedRange> {
        (self.ranges.as_mut()).map_or_else(Vec::new, |log| log.take(MAX_PROVISIONAL_LEGS))
    }

    pub fn agreed_position(&self) -> Option<u64> {
        self.connected.then_some(self.agreed.position)
    }

    /// How many of the batch's legs no contradiction can withdraw.
    pub(super) fn standing_legs(&self) -> usize {
        let legs = self.batch.legs.len();
        match self.connected {
            true => (self.agreed.legs).clamp(legs.saturating_sub(MAX_PROVISIONAL_LEGS), legs),
            false => legs,
        }
    }

    /// `location` is where the contradiction shows, in the present process or the kernel.
    pub(super) fn contradict(&mut self, location: ModuleOffset, detail: &'static str, at: u64) {
        self.contradict_in(self.state.pe().space, location, detail, at);
    }

    pub(super) fn contradict_in(
        &mut self,
        space: SpaceId,
        location: ModuleOffset,
        detail: &'static str,
        at: u64,
    ) {
        let place @ (_, id) = self.place_in(space, location);
        // A snapshot's dump is the memory itself, whatever it holds.
        let binary = id.map(|id| self.code.binary(id)).filter(|it| !it.is_dump());
        let is_kernel = binary.is_some_and(|binary| binary.is_kernel);
        if binary.is_some_and(|it| !is_kernel && it.status == Status::Found { verified: false }) {
            self.batch.contradicted.extend(id);
        }
        let reason = match is_kernel {
            true => GapReason::PatchedCode,
            false => GapReason::WrongBinary,
        };
        let start = self.agreed_position().unwrap_or(at);
        self.withdraw();
        self.begin_gap(reason, Some(place), detail, start);
    }

    /// Goes back to the last address that agreed, and ends the trace there.
    fn withdraw(&mut self) {
        let Agreed { legs, cursor, .. } = self.agreed;
        let standing = self.standing_legs();
        let is_in_leg = self.connected && standing == legs && cursor >= FIRST_NODE;
        self.cursor = if is_in_leg { cursor } else { AWAITING_SLOWLY };
        // The instructions before a restated address stand too, and make one more leg.
        let has_more = self.walk().is_some_and(|walk| walk.instructions > 0);
        self.batch
            .withdraw_from(standing, standing + usize::from(has_more));
        self.ranges.iter_mut().for_each(RangeLog::withdraw);
        self.disconnect();
        self.batch.set_pe_context(self.state.pe());
    }
}
