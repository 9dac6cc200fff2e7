//! Settles the switches that no window proves by itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::Doubt;
use super::graph::{Graph, KernelCode};
use super::paths::PathFinder;
use super::return_stack::ReturnStack;
use crate::binary::Switch;
use crate::coresight::Waypoints;

/// For each switch that the trace has shown: its value, or `None` if it had both.
pub type Values = FxHashMap<Switch, Option<bool>>;

/// Tries the doubts again with what `values` has, for as long as that adds to it. Gives those of
/// the remaining switches whose value changed no taken branch in any of their doubts.
pub fn resolve(
    values: &mut Values,
    mut doubts: Vec<Doubt>,
    code: &KernelCode<'_>,
) -> FxHashSet<Switch> {
    let mut finders = Finders::default();
    loop {
        doubts.retain(|doubt| doubt.switches.iter().any(|it| !values.contains_key(it)));
        let (mut found, mut is_harmless) = (Values::default(), FxHashMap::default());
        let known = |switch| values.get(&switch).copied().flatten();
        for doubt in &doubts {
            let finder = finders.prepared_for(doubt, code);
            let findings = finder.findings_of_chain(&doubt.chain, &known);
            for finding in findings.switches {
                let switch = finder.graph.switches[finding.switch as usize];
                match finding.value {
                    _ if values.contains_key(&switch) => {}
                    None => *is_harmless.entry(switch).or_insert(true) &= findings.branches_agree,
                    value => {
                        _ = found
                            .entry(switch)
                            .or_insert(value)
                            .take_if(|it| Some(*it) != value)
                    }
                }
            }
        }
        if found.is_empty() {
            is_harmless.retain(|_, is_harmless| *is_harmless);
            return is_harmless.into_keys().collect();
        }
        values.extend(found);
    }
}

/// One for each kind of trace unit.
#[derive(Default)]
struct Finders<'a>(FxHashMap<Waypoints, PathFinder<'a>>);

impl<'a> Finders<'a> {
    fn prepared_for(&mut self, doubt: &Doubt, code: &'a KernelCode<'a>) -> &mut PathFinder<'a> {
        let new = || PathFinder::new(Graph::new(code, doubt.waypoints), false);
        let finder = self.0.entry(doubt.waypoints).or_insert_with(new);
        finder.returns = doubt.returns.as_ref().map(|(addresses, is_complete)| {
            let mut stack = ReturnStack::default();
            stack.is_complete = *is_complete;
            (addresses.iter()).for_each(|&address| stack.push(finder.graph.start(address)));
            stack
        });
        finder
    }
}
