//! Takes a hop that was walked before in one step.

use super::Walker;
use crate::coresight::Hop;
use crate::flow::cache::FIRST_NODE;
use crate::flow::hops::{Hopper, Start};
use crate::isa::Isa;

/// No hop is remembered under it.
const NO_VIEW: u64 = u64::MAX;

impl Walker<'_> {
    #[inline(always)]
    pub(super) fn hopper(&mut self, isa: Isa) -> Hopper<'_> {
        let view = if self.careful {
            NO_VIEW
        } else {
            self.situation.view_of(isa)
        };
        (self.cache.hops).hopper(view, &mut self.cursor, &mut self.track.legs)
    }

    /// Only a hop that links and cached targets alone decide has no effect but its legs.
    #[inline(always)]
    pub(super) fn walk_hop(&mut self, hop: Option<Hop>, note: u64, play: impl FnOnce(&mut Self)) {
        let (node, first) = (self.cursor, self.track.legs.len());
        self.took_detour = node < FIRST_NODE;
        play(self);
        if let Some(hop) = hop.filter(|_| !self.took_detour) {
            let start = Start {
                node,
                view: self.situation.view_of(hop.isa),
            };
            (self.cache.hops).remember(&hop, start, &self.track.legs[first..], self.cursor, note);
        }
    }
}
