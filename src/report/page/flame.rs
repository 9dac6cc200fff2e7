//! The frames of the flame graph, pruned to what a browser draws quickly.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use crate::dataset::read::call_tree::ROOT;
use crate::report::names::Names;
use crate::report::profile::Profile;

const MAX_FRAMES: usize = 20_000;

#[derive(Default, Serialize)]
pub struct Flame {
    /// Each function's name and binary.
    functions: Vec<(String, String)>,
    /// Each frame's parent, function and total. The root is first, and a parent before its child.
    frames: Vec<(usize, usize, u64)>,
    /// Frames that were folded into their callers.
    pruned: usize,
    /// The total of the largest of them.
    largest_pruned: u64,
}

impl Flame {
    pub fn new(profile: &Profile, names: &Names) -> Self {
        let total = |&node: &usize| profile.totals[node];
        let mut kept = Vec::from_iter((0..profile.nodes.len()).filter(|node| total(node) > 0));
        // A parent is no smaller than its child and has a lower index, so it is kept first.
        kept.sort_by_key(|node| Reverse(total(node)));
        let mut flame = Self {
            pruned: kept.len().saturating_sub(MAX_FRAMES),
            largest_pruned: kept.get(MAX_FRAMES).map_or(0, total),
            functions: Vec::from(["all", "[unknown callers]"].map(|n| (n.into(), String::new()))),
            frames: Vec::new(),
        };
        let (mut frames, mut functions) = (HashMap::new(), HashMap::new());
        for &index in kept.iter().take(MAX_FRAMES) {
            let node = &profile.nodes[index];
            let function = match node.frame {
                None => usize::from(index != ROOT),
                Some(function) => *functions.entry(function).or_insert_with(|| {
                    let function = profile.functions[function].function;
                    let binary = names.binary_name(function.binary).to_owned();
                    let name = names.function_name(function);
                    flame.functions.push((name, binary));
                    flame.functions.len() - 1
                }),
            };
            frames.insert(index, flame.frames.len());
            let parent = frames[&node.parent];
            flame.frames.push((parent, function, total(&index)));
        }
        flame
    }
}
