//! Settles the switches that no window proves by itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::{Doubt, Doubts};
use super::graph::{Graph, KernelCode};
use super::knowledge::Knowledge;
use super::paths::PathFinder;
use super::return_stack::ReturnStack;
use super::window::Window;
use crate::binary::Switch;
use crate::coresight::Waypoints;

/// Tries the doubts again with what is known, for as long as that adds to it. Gives those of the
/// remaining switches whose value changed no taken branch in any of their doubts.
pub fn resolve(
    knowledge: &mut Knowledge,
    doubts: &Doubts,
    code: &KernelCode<'_>,
) -> FxHashSet<Switch> {
    let (mut finders, mut doubts) = (Finders::default(), doubts.all().collect::<Vec<_>>());
    loop {
        doubts.retain(|doubt| is_open(doubt, knowledge));
        let (mut found, mut is_harmless) = (FxHashMap::default(), FxHashMap::default());
        let mut has_proved_key = false;
        for doubt in &doubts {
            let finder = finders.prepared_for(doubt, code);
            let known = |switch, it: &Window| knowledge.value(switch, doubt.stream_unit, it.span);
            let findings = finder.findings_of_chain(&doubt.chain, &known);
            for finding in findings.switches {
                let switch = finder.graph.switches[finding.switch as usize];
                if switch.is_key() {
                    if let Some(proofs) = finding.proofs(doubt.span()) {
                        let timeline = knowledge.keys.entry((switch, doubt.stream_unit));
                        let timeline = timeline.or_default();
                        timeline.insert(proofs);
                        has_proved_key |= timeline.value_throughout(doubt.span()).is_some();
                    }
                } else if !knowledge.fixed.contains_key(&switch) {
                    match finding.value() {
                        None => {
                            *is_harmless.entry(switch).or_insert(true) &= findings.branches_agree
                        }
                        value => {
                            let earlier = found.entry(switch).or_insert(value);
                            *earlier = earlier.filter(|_| *earlier == value);
                        }
                    }
                }
            }
        }
        if found.is_empty() && !has_proved_key {
            is_harmless.retain(|_, is_harmless| *is_harmless);
            return is_harmless.into_keys().collect();
        }
        knowledge.fixed.extend(found);
    }
}

fn is_open(doubt: &Doubt, knowledge: &Knowledge) -> bool {
    doubt.switches.iter().any(|&switch| match switch.is_key() {
        true => (knowledge.value(switch, doubt.stream_unit, doubt.span())).is_none(),
        false => !knowledge.fixed.contains_key(&switch),
    })
}

/// One for each kind of trace unit.
#[derive(Default)]
struct Finders<'a>(FxHashMap<(Waypoints, bool), PathFinder<'a>>);

impl<'a> Finders<'a> {
    fn prepared_for(&mut self, doubt: &Doubt, code: &'a KernelCode<'a>) -> &mut PathFinder<'a> {
        let kind @ (waypoints, has_return_stack) = (doubt.waypoints, !doubt.returns.is_empty());
        let new = || PathFinder::new(Graph::new(code, waypoints), has_return_stack);
        let finder = self.0.entry(kind).or_insert_with(new);
        let stacks = doubt.returns.iter();
        let stacks = stacks.map(|it| ReturnStack::restore(it, &mut finder.graph));
        finder.returns = stacks.collect();
        finder
    }
}
