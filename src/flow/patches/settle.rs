//! Draws the conclusions from a whole recording's evidence.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::evidence::{Doubt, Evidence, Point, Proofs, Track};
use super::graph::{Graph, KernelCode};
use super::paths::PathFinder;
use super::return_stack::ReturnStack;
use crate::binary::{Binary, Edits, PatchSite, Switch};

/// A capability cannot change, so proofs of both values mean that some window ran code that no
/// table lists. One value stands if it has this many times the other's proofs.
const DECISIVE_MAJORITY: u64 = 16;

/// What the trace has shown of the switches.
#[derive(Default)]
pub struct Patches {
    /// Those that had one value wherever the trace shows it.
    constant: FxHashMap<Switch, bool>,
    /// Static keys only.
    proofs: BTreeMap<(Switch, Track), Vec<Proofs>>,
}

impl Patches {
    pub(super) fn settle(mut evidence: Evidence, code: &KernelCode<'_>) -> Self {
        let mut counts = FxHashMap::<Switch, [u64; 2]>::default();
        for (&(switch, _), list) in &evidence.proofs {
            for proofs in list {
                counts.entry(switch).or_default()[usize::from(proofs.value)] += proofs.count;
            }
        }
        let constant = counts.iter().filter_map(|(&switch, &[off, on])| {
            let (fewer, more) = (off.min(on), off.max(on));
            let is_decided = fewer == 0 || !switch.is_key() && more / fewer >= DECISIVE_MAJORITY;
            is_decided.then_some((switch, on > off))
        });
        evidence.proofs.retain(|(switch, _), _| switch.is_key());
        let mut patches = Self {
            constant: constant.collect(),
            proofs: evidence.proofs,
        };
        evidence
            .doubts
            .retain(|switch, _| !counts.contains_key(switch));
        patches.resolve(evidence.doubts, code);
        patches
    }

    /// Tries the doubtful windows again with what is known, for as long as that adds to it.
    fn resolve(&mut self, mut doubts: BTreeMap<Switch, Vec<Doubt>>, code: &KernelCode<'_>) {
        let mut finders = FxHashMap::default();
        let mut unresolved = usize::MAX;
        while doubts.len() < std::mem::replace(&mut unresolved, doubts.len()) {
            doubts.retain(|&switch, windows| {
                let mut values = windows.iter().filter_map(|doubt| {
                    let new = || PathFinder::new(Graph::new(code, doubt.waypoints), false);
                    self.value_in(
                        doubt,
                        switch,
                        finders.entry(doubt.waypoints).or_insert_with(new),
                    )
                });
                let Some(first) = values.next() else {
                    return true;
                };
                if values.all(|value| value == first) {
                    self.constant.insert(switch, first);
                }
                false
            });
        }
    }

    fn value_in(&self, doubt: &Doubt, switch: Switch, finder: &mut PathFinder<'_>) -> Option<bool> {
        finder.returns = doubt.returns.as_ref().map(|(addresses, is_complete)| {
            let mut stack = ReturnStack::default();
            stack.is_complete = *is_complete;
            (addresses.iter()).for_each(|&address| stack.push(finder.graph.start(address)));
            stack
        });
        let findings = finder.findings(&doubt.window, &|it| self.constant.get(&it).copied());
        let is_wanted = |id: u32| finder.graph.switches[id as usize] == switch;
        findings.iter().find(|it| is_wanted(it.switch))?.value
    }

    pub fn edits(&self, binary: &Binary) -> Edits {
        let mut edits = Edits::default();
        for site in binary.patch_sites() {
            let constant = self.constant.get(&site.switch);
            let form = constant.map(|&value| site.forms[usize::from(value)]);
            let is_as_read = form == binary.opcode_at(site.offset);
            match form {
                Some(_) if is_as_read => {}
                Some(opcode) if !binary.is_memory() => edits.opcodes.push((site.offset, opcode)),
                // A copy of memory stands until the trace shows that the key has flipped since.
                None if binary.is_memory() && !self.has_proofs(site.switch) => {}
                None if !site.changes_flow() => {}
                _ => edits.open_sites.push(site.offset),
            }
        }
        edits
    }

    fn has_proofs(&self, switch: Switch) -> bool {
        let first = Track {
            stream: None,
            unit: 0,
        };
        let next = self.proofs.range((switch, first)..).next();
        next.is_some_and(|((next, _), _)| *next == switch)
    }

    /// The form that an open site had at a point: known only in and between windows that prove it.
    pub fn opcode(&self, site: &PatchSite, track: Track, point: Point) -> Option<u32> {
        let list = self.proofs.get(&(site.switch, track))?;
        let proofs = list.get(list.partition_point(|proofs| proofs.until < point))?;
        (proofs.after < point).then_some(site.forms[usize::from(proofs.value)])
    }
}
