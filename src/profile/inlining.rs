//! Puts inlined calls and source lines into a call tree.
//!
//! A dataset has a function's instructions by calling context, and by line, but not by both. With
//! one context or one line, that is the same. Otherwise the lines are shared out among the contexts
//! so that both sets of sums stay exact, and each share is marked as an estimate.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::branches::{Branches, Kind};
use super::call_tree::{CallTree, Counts};
use super::lines::{Lines, SourceFrame};
use super::names::{Builds, Function, Names, Text};
use super::stacks::{Caller, Stacks};
use super::sums::{add, sum};
use super::weight::Unit;
use crate::dataset::read::Numbering;

/// The heaviest contexts get a part of each of their function's lines. The others take whole what
/// is left, line after line, so that the result does not grow as contexts times lines.
const MAX_PROPORTIONAL: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    InlinedCalls,
    Lines,
}

/// Positions in the functions of one profile. A position is a list of frames, the function's own
/// first, and is known by its number. Number 0 is anywhere in the function.
pub struct Inlining {
    pub positions: Numbering<Vec<SourceFrame>>,
    /// For each function that has lines, the instructions at each position.
    mixes: FxHashMap<Function, Mix>,
    /// For a caller and a callee, the position that holds all such calls.
    call_sites: FxHashMap<(Function, Function), usize>,
    unit: Unit,
}

type Mix = Vec<(usize, u64)>;

/// A part of the weight of a node's own function.
pub struct Share {
    pub node: usize,
    pub position: usize,
    pub weight: u64,
    pub is_estimate: bool,
}

/// A frame of a tree that has inlined calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function that holds the code.
    pub function: Function,
    pub inlined: Option<Text>,
    /// Its weight in this stack is a share of its weight in all.
    pub is_estimate: bool,
}

impl Inlining {
    /// `stacks` was read with this `unit` and these `builds`.
    pub fn new(
        (stacks, unit, builds): (&Stacks, Unit, Builds),
        (lines, branches): (&Lines, &Branches),
        names: &Names,
        detail: Detail,
    ) -> Self {
        let mut positions = Numbering::default();
        let mut number = |frames: &[SourceFrame]| {
            let bare = |frame: &SourceFrame| SourceFrame {
                inlined: frame.inlined,
                ..SourceFrame::default()
            };
            positions.number(match detail {
                Detail::InlinedCalls => frames.iter().map(bare).collect(),
                Detail::Lines => frames.to_vec(),
            })
        };
        number(&[SourceFrame::default()]);

        let mut mixes = FxHashMap::<_, BTreeMap<usize, u64>>::default();
        for (start, range) in &lines.0 {
            let mix = mixes.entry(builds.of(start.function)).or_default();
            add(
                mix.entry(number(&range.frames)).or_default(),
                range.instructions,
            );
        }
        for (function, mix) in &mut mixes {
            let ran = (stacks.functions.get(function)).map_or(0, |it| it.own.instructions);
            if let with_no_line @ 1.. = ran.saturating_sub(sum(mix.values().copied())) {
                add(mix.entry(0).or_default(), with_no_line);
            }
        }

        let sites = call_sites(lines, branches, names, builds);
        let mut calls = Vec::from_iter(&stacks.calls);
        calls.sort_unstable_by_key(|call| call.0);
        let mut call_sites = FxHashMap::default();
        for (&(caller, callee), counts) in calls {
            // Calls beyond those of the sites came another way, such as by a signal.
            if let Caller::Function(caller) = caller
                && let Some((frames, taken)) = sites.get(&(caller, names.function_name(callee)))
                && counts.calls <= *taken
            {
                call_sites.insert((caller, callee), number(frames));
            }
        }
        let listed = |(function, mix)| (function, Mix::from_iter(mix));
        Self {
            positions,
            mixes: mixes.into_iter().map(listed).collect(),
            call_sites,
            unit,
        }
    }

    /// Where in its parent's function the node was called, as far as that is proved.
    pub fn call_site(&self, tree: &CallTree<Function>, node: usize) -> usize {
        let site = || {
            let caller = *tree.frame(tree.nodes[node].parent)?;
            let site = self.call_sites.get(&(caller, *tree.frame(node)?));
            // With no calls, the frame was there before the trace began.
            site.filter(|_| tree.nodes[node].counts.calls > 0)
        };
        site().copied().unwrap_or(0)
    }

    /// The tree with a node for each inlined call.
    pub fn expand(&self, tree: &CallTree<Function>) -> CallTree<Frame> {
        let shares = self.shares(tree);
        let mut is_estimate = vec![false; tree.nodes.len()];
        for share in &shares {
            is_estimate[share.node] = share.is_estimate;
        }
        let mut expanded = CallTree::default();
        (expanded.pruned, expanded.largest_pruned) = (tree.pruned, tree.largest_pruned);
        // Goes from the new node `top`, which stands for `node`, down to a position in its function.
        let descend = |expanded: &mut CallTree<Frame>, top: usize, node: usize, position: usize| {
            let Some(&function) = tree.frame(node) else {
                return top;
            };
            self.positions[position][1..]
                .iter()
                .fold(top, |parent, call| {
                    let frame = expanded.frames.number(Frame {
                        function,
                        inlined: call.inlined,
                        is_estimate: is_estimate[node],
                    });
                    expanded.child(parent, frame)
                })
        };
        let mut own = Vec::with_capacity(tree.nodes.len());
        for (index, node) in tree.nodes.iter().enumerate() {
            own.push(tree.frame(index).map_or(index, |&function| {
                let site = self.call_site(tree, index);
                let parent = descend(&mut expanded, own[node.parent], node.parent, site);
                let frame = expanded.frames.number(Frame {
                    function,
                    inlined: None,
                    is_estimate: false,
                });
                expanded.child(parent, frame)
            }));
            (expanded.nodes[own[index]].counts).add(Counts {
                weight: 0,
                instructions: 0,
                ..node.counts
            });
        }
        for share in shares {
            let node = descend(&mut expanded, own[share.node], share.node, share.position);
            add(&mut expanded.nodes[node].counts.weight, share.weight);
        }
        expanded
    }

    /// The weight of every node, split by position.
    pub fn shares(&self, tree: &CallTree<Function>) -> Vec<Share> {
        let weight = |node: usize| tree.nodes[node].counts.weight;
        let mut order = Vec::from_iter((0..tree.nodes.len()).filter(|&node| weight(node) > 0));
        order.sort_by_key(|&node| Reverse(weight(node)));
        let mut contexts = vec![Vec::new(); tree.frames.values().len()];
        for (rank, node) in order.into_iter().enumerate() {
            if let Some(frame) = tree.nodes[node].frame {
                contexts[frame].push((node, rank < MAX_PROPORTIONAL));
            }
        }
        let (mut shares, anywhere) = (Vec::new(), vec![(0, 1)]);
        for (function, contexts) in tree.frames.values().iter().zip(contexts) {
            let mix = self.mixes.get(function).unwrap_or(&anywhere);
            let all = sum(contexts.iter().map(|context| weight(context.0)));
            let is_whole = self.unit == Unit::Instructions && all == sum(mix.iter().map(|it| it.1));
            let is_estimate = mix.len() > 1 && !(is_whole && contexts.len() == 1);
            let mut left = proportional(mix, all);
            for (node, is_heavy) in contexts {
                take(&mut left, weight(node), is_heavy, |position, weight| {
                    shares.extend((weight > 0).then_some(Share {
                        node,
                        position,
                        weight,
                        is_estimate,
                    }))
                });
            }
        }
        shares
    }
}

/// Splits `whole` as `mix` is split. The parts add up to it, and each is within 1 of its quota.
fn proportional(mix: &[(usize, u64)], whole: u64) -> Mix {
    let all = u128::from(sum(mix.iter().map(|part| part.1)).max(1));
    let (mut passed, mut given) = (0, 0);
    let part = |&(position, count): &(usize, u64)| {
        add(&mut passed, count);
        let due = (u128::from(whole) * u128::from(passed) / all) as u64;
        (position, due - std::mem::replace(&mut given, due))
    };
    mix.iter().map(part).collect()
}

/// Takes `wanted` out of `mix`: some of each position, or else one position after another.
fn take(mix: &mut Mix, mut wanted: u64, of_each: bool, mut take: impl FnMut(usize, u64)) {
    if of_each {
        for (index, (position, part)) in proportional(mix, wanted).into_iter().enumerate() {
            mix[index].1 = mix[index].1.saturating_sub(part);
            take(position, part);
        }
        return;
    }
    while let Some((position, left)) = mix.last_mut().filter(|_| wanted > 0) {
        let part = wanted.min(*left);
        take(*position, part);
        (wanted, *left) = (wanted - part, *left - part);
        mix.pop_if(|(_, left)| *left == 0);
    }
}

/// For each caller and callee's name: the frames that all sites of such calls share, and the calls.
fn call_sites(
    lines: &Lines,
    branches: &Branches,
    names: &Names,
    builds: Builds,
) -> FxHashMap<(Function, String), (Vec<SourceFrame>, u64)> {
    let (mut sites, no_line) = (FxHashMap::default(), [SourceFrame::default()]);
    for (&site, branch) in branches.0.iter().filter(|it| it.1.kind != Kind::Return) {
        let frames = lines.at(site).map_or(&no_line[..], |range| &range.frames);
        for (target, &taken) in &branch.targets {
            if branch.kind == Kind::Jump && target.function == site.function {
                continue;
            }
            let mut count = |callee: &str| {
                let site = sites.entry((builds.of(site.function), callee.to_owned()));
                let (shared, calls) = site.or_insert_with(|| (frames.to_vec(), 0));
                narrow(shared, frames);
                add(calls, taken);
            };
            let callee = names.function_name(target.function);
            count(&callee);
            // In a stack, the real function takes the place of its PLT entry.
            callee.strip_suffix("@plt").map(count);
        }
    }
    sites
}

/// Keeps of `shared` what also holds of `other`.
fn narrow(shared: &mut Vec<SourceFrame>, other: &[SourceFrame]) {
    let same_functions = shared.iter().zip(other);
    let length = same_functions
        .take_while(|(a, b)| a.inlined == b.inlined)
        .count();
    shared.truncate(length);
    for (frame, other) in shared.iter_mut().zip(other) {
        match (&mut frame.at, other.at) {
            (Some(at), Some(other)) if at.file == other.file => {
                at.line = if at.line == other.line { at.line } else { 0 }
            }
            _ => frame.at = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn sharing_out_keeps_the_sums_of_contexts_and_of_lines(
            contexts in prop::collection::vec((1_u64..50, any::<bool>()), 1..8),
            lines in prop::collection::vec(1_u64..50, 1..8),
        ) {
            let all = sum(contexts.iter().map(|context| context.0));
            let wanted = proportional(&Mix::from_iter(lines.into_iter().enumerate()), all);
            let (mut left, mut given) = (wanted.clone(), vec![0; wanted.len()]);
            for (weight, is_heavy) in contexts {
                let before = sum(given.iter().copied());
                take(&mut left, weight, is_heavy, |position, part| given[position] += part);
                prop_assert_eq!(sum(given.iter().copied()) - before, weight);
            }
            prop_assert_eq!(given, Vec::from_iter(wanted.iter().map(|part| part.1)));
        }
    }
}
