//! The frames of the flame graphs, pruned to what a browser draws quickly.

use std::ops::Not;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::links::Links;
use super::table::Name;
use crate::dataset::read::Numbering;
use crate::profile::{Builds, CallTree, Detail, Frame, Function, Inlining};
use crate::report::scope::Scope;

/// Makes flame graphs that share their labels.
pub struct Flames<'a> {
    scope: &'a Scope<'a>,
    inlining: Inlining,
    /// The functions that hold a part of what `--binary` and `--function` choose.
    hosts: FxHashSet<Function>,
    labels: Numbering<Frame>,
}

#[derive(Serialize)]
pub struct Flame {
    /// Each frame's parent, label and total. The first two are the root and the unknown callers,
    /// which have no label. A parent comes before its child.
    frames: Vec<(usize, Option<usize>, u64)>,
    /// Frames that were folded into their callers.
    pruned: usize,
    /// The total of the largest of them.
    largest_pruned: u64,
}

#[derive(Serialize)]
pub struct Label {
    #[serde(flatten)]
    name: Name,
    binary: String,
    #[serde(skip_serializing_if = "Not::not")]
    inlined: bool,
    #[serde(skip_serializing_if = "Not::not")]
    estimate: bool,
}

impl<'a> Flames<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let stacks = (scope.stacks, scope.unit, Builds::Together);
        let code = (&scope.code.lines, &scope.code.branches);
        Self {
            scope,
            inlining: Inlining::new(stacks, code, scope.names, Detail::InlinedCalls),
            hosts: scope
                .ranges()
                .map(|it| it.0.function.in_any_build())
                .collect(),
            labels: Numbering::default(),
        }
    }

    pub fn of(&mut self, tree: &CallTree<Function>, max_frames: usize) -> Flame {
        let part = self.scope.part;
        let pruned = if part.is_everything() {
            tree.pruned_to(max_frames)
        } else {
            let mut chosen = CallTree::default();
            chosen.add(tree, |&function| function);
            chosen.keep_stacks_through(|it| part.has_function(*it) || self.hosts.contains(it));
            chosen.pruned_to(max_frames)
        };
        let tree = self.inlining.expand(&pruned).pruned_to(max_frames);
        let frame = |(index, total)| {
            let label = tree.frame(index).map(|&frame| self.labels.number(frame));
            (tree.nodes[index].parent, label, total)
        };
        Flame {
            frames: tree.totals().into_iter().enumerate().map(frame).collect(),
            pruned: tree.pruned,
            largest_pruned: tree.largest_pruned,
        }
    }

    pub fn labels(&self, links: &mut Links) -> Vec<Label> {
        let names = self.scope.names;
        let label = |frame: &Frame| {
            let name = match frame.inlined {
                Some(symbol) => names.text(symbol).to_owned(),
                None => names.function_name(frame.function),
            };
            Label {
                name: Name::new(&name, "", links.of_frame(frame.function, frame.inlined)),
                binary: names.binary_name(frame.function.binary).to_owned(),
                inlined: frame.inlined.is_some(),
                estimate: frame.is_estimate,
            }
        };
        self.labels.values().iter().map(label).collect()
    }
}
