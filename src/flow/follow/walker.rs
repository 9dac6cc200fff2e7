//! The inner loop: makes a run's legs from the caches alone, or else changes nothing.

use super::AWAITING;
use super::return_stack::ReturnStack;
use crate::address::RuntimeAddress;
use crate::coresight::{EndKind, Run, Runs};
use crate::flow::cache::{
    BlockCache, Caches, Departure, Epoch, Link, MAX_RUN_LEGS, RunCache, RunKey, TargetCache,
    run_slot,
};
use crate::flow::image::LegId;
use crate::isa::Isa;

/// Where the flow stands, in a form that can stay in registers.
#[derive(Clone, Copy)]
pub struct Head {
    pub cursor: u32,
    /// The index of the last leg.
    pub last: usize,
    /// Where the cursor's module begins. This and the next are kept only with the return stack.
    pub module_start: RuntimeAddress,
    pub last_is_call: bool,
}

pub struct Walker<'a> {
    blocks: &'a BlockCache,
    links: &'a [Link],
    targets: &'a TargetCache,
    known: &'a mut RunCache,
    runs: &'a Runs<'a>,
    /// The atoms that were taken before its first run.
    earlier_taken: u16,
    epoch: Epoch,
    legs: &'a mut [LegId],
    last_address: u64,
}

impl<'a> Walker<'a> {
    /// Its legs start with `last_leg`, which an address can still give a target.
    #[inline(always)]
    pub fn new(
        caches: &'a mut Caches,
        epoch: Epoch,
        runs: &'a Runs<'a>,
        first: usize,
        last_leg: LegId,
    ) -> Self {
        caches.new_legs[0] = last_leg;
        Self {
            blocks: &caches.blocks,
            links: caches.blocks.links(),
            targets: &caches.targets,
            known: &mut caches.runs,
            runs,
            earlier_taken: runs.before(first).taken,
            epoch,
            legs: &mut caches.new_legs,
            last_address: runs.before(first).value,
        }
    }

    #[inline(always)]
    pub fn legs(&self, head: Head) -> &[LegId] {
        &self.legs[..=head.last]
    }

    #[inline(always)]
    pub fn take(&mut self, mut head: Head, run: &Run) -> Option<Head> {
        let key = RunKey {
            atoms: run.atoms,
            value: run.value,
            epoch: self.epoch.with(self.runs.set_0).ending(run.kind),
            node: head.cursor,
        };
        let slot = run_slot(run, std::mem::replace(&mut self.last_address, run.value));
        let first = head.last + 1;
        if let Some((legs, cursor)) = self.known.get(slot, &key) {
            self.legs[first..][..MAX_RUN_LEGS].copy_from_slice(legs);
            (head.cursor, head.last) = (cursor, usize::from(run.taken - self.earlier_taken));
            return Some(head);
        }
        let mut atoms = run.atoms;
        while atoms > 1 {
            self.take_atom(&mut head, atoms & 1 == 1)?;
            atoms >>= 1;
        }
        if run.kind == EndKind::Address {
            let (address, isa) = self.runs.target(run);
            self.arrive(&mut head, RuntimeAddress(address), isa)?;
        }
        if (first..first + MAX_RUN_LEGS).contains(&head.last)
            && let Some(legs) = self.legs[first..].first_chunk()
        {
            self.known.store(slot, &key, legs, head.cursor);
        }
        Some(head)
    }

    #[inline(always)]
    pub fn take_with_returns(
        &mut self,
        head: Head,
        run: &Run,
        returns: &mut ReturnStack,
    ) -> Option<Head> {
        let before = (self.legs[head.last], returns.clone());
        let next = self.try_with_returns(head, run, returns);
        if next.is_none() {
            (self.legs[head.last], *returns) = before;
        }
        next
    }

    #[inline(always)]
    fn try_with_returns(
        &mut self,
        mut head: Head,
        run: &Run,
        returns: &mut ReturnStack,
    ) -> Option<Head> {
        let mut atoms = run.atoms;
        while atoms > 1 {
            if head.cursor == AWAITING {
                let (address, isa) = returns.pop(head.last_is_call)?;
                self.arrive_in_module(&mut head, address, isa)?;
            }
            let (site, taken) = (self.blocks.site(head.cursor)?, atoms & 1 == 1);
            let next = head
                .module_start
                .plus(site.offset)
                .plus(site.call_bytes.into());
            head.last_is_call = taken & (site.call_bytes > 0);
            returns.push_if(head.last_is_call, next, site.isa);
            self.take_atom(&mut head, taken)?;
            atoms >>= 1;
        }
        if run.kind == EndKind::Address {
            let (address, isa) = self.runs.target(run);
            self.arrive_in_module(&mut head, RuntimeAddress(address), isa)?;
        }
        Some(head)
    }

    #[inline(always)]
    fn take_atom(&mut self, head: &mut Head, taken: bool) -> Option<()> {
        let link = self.links[Link::index(head.cursor, taken)];
        // Outcomes are hard to predict, so the store is made either way.
        self.legs[head.last + 1] = link.leg;
        (head.cursor, head.last) = (link.next, head.last + usize::from(taken));
        (link.next < Link::NO_BRANCH).then_some(())
    }

    #[inline(always)]
    fn arrive(&mut self, head: &mut Head, address: RuntimeAddress, isa: Isa) -> Option<()> {
        let leg = Some(&mut self.legs[head.last]).filter(|_| head.cursor == AWAITING)?;
        let arrival = self.targets.arrival(&Departure {
            address,
            epoch: self.epoch.with(isa),
            leg: *leg,
        })?;
        (*leg, head.cursor) = (arrival.leg, arrival.node);
        Some(())
    }

    #[inline(always)]
    fn arrive_in_module(&mut self, head: &mut Head, to: RuntimeAddress, isa: Isa) -> Option<()> {
        self.arrive(head, to, isa)?;
        head.module_start.0 = to.0.wrapping_sub(self.blocks.site(head.cursor)?.offset);
        Some(())
    }
}
