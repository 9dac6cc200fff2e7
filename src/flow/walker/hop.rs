//! Takes a hop that was walked before in one step.

use super::Walker;
use crate::coresight::Hop;
use crate::flow::cache::{FIRST_NODE, HopKey, MOST_HOP_LEGS};

impl Walker<'_> {
    #[inline(always)]
    fn key(&self, hop: &Hop) -> HopKey {
        HopKey {
            to: hop.to,
            view: self.situation.view_of(hop.isa),
            node: self.cursor,
            atoms: hop.atoms,
        }
    }

    #[inline(always)]
    pub(super) fn repeat_hop(&mut self, hop: &Hop) -> bool {
        let known = self.cache.hop(hop);
        if known.key != self.key(hop) || self.careful {
            return false;
        }
        // A copy of fixed size needs no branch.
        let legs = &mut self.track.legs;
        let len = legs.len() + known.len as usize;
        legs.extend_from_slice(&known.legs);
        legs.truncate(len);
        self.cursor = known.next;
        true
    }

    /// Only a hop that links and cached targets alone decide has no effect but its legs.
    #[inline(always)]
    pub(super) fn walk_hop(&mut self, hop: &Hop, play: impl FnOnce(&mut Self)) {
        let (key, first) = (self.key(hop), self.track.legs.len());
        self.took_detour = self.cursor < FIRST_NODE;
        play(self);
        if !self.took_detour && self.track.legs.len() - first <= MOST_HOP_LEGS {
            self.cache
                .remember_hop(hop, key, &self.track.legs[first..], self.cursor);
        }
    }
}
