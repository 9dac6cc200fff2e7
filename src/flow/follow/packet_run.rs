//! Takes a packet run that was walked before in one step.

use super::CodeFollower;
use crate::coresight::PacketRun;
use crate::flow::cache::FIRST_NODE;
use crate::flow::cache::{Replayer, Start};
use crate::isa::Isa;

/// No packet run is remembered under it.
const NO_EPOCH: u64 = u64::MAX;

impl CodeFollower<'_> {
    #[inline(always)]
    pub(super) fn replayer(&mut self, isa: Isa) -> Replayer<'_> {
        let epoch = if self.careful {
            NO_EPOCH
        } else {
            self.state.epoch_of(isa)
        };
        (self.cache.packet_runs).replayer(epoch, &mut self.cursor, &mut self.batch.legs)
    }

    /// Only a packet run that links and cached targets alone decide has no effect but its legs.
    #[inline(always)]
    pub(super) fn walk_packet_run(
        &mut self,
        packet_run: Option<PacketRun>,
        note: u64,
        play: impl FnOnce(&mut Self),
    ) {
        let (node, first) = (self.cursor, self.batch.legs.len());
        self.took_detour = node < FIRST_NODE;
        play(self);
        if let Some(packet_run) = packet_run.filter(|_| !self.took_detour) {
            let start = Start {
                node,
                epoch: self.state.epoch_of(packet_run.isa),
            };
            (self.cache.packet_runs).remember(
                &packet_run,
                start,
                &self.batch.legs[first..],
                self.cursor,
                note,
            );
        }
    }
}
