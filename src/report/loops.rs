//! The hot loops and their trip counts.
//!
//! A backward branch is not enough to tell a loop: compilers jump back from cold code, and enter
//! loops at the bottom. So each function's flow graph is rebuilt from `blocks` and `edges`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::flow_graph::{FlowGraph, Loop, Node};
use super::scope::Scope;
use super::section::{Cell, Format, Section};
use crate::profile::{Block, Branches, Function, Kind, Place, add};

/// How the sums over the overlapping blocks change at an address.
#[derive(Default)]
struct Boundary {
    executions: i128,
    /// Spreads each block evenly over its bytes, which is exact unless it is T32.
    instructions_per_byte: f64,
}

pub fn hottest(scope: &Scope) -> Section {
    let mut loops = Vec::new();
    for (function, blocks) in scope.code.blocks.by_function() {
        let mut graph = basic_blocks(blocks);
        connect(&mut graph, function, &scope.code.branches);
        let with_test = |found| (Place::new(function, test_of(&found, &graph)), found);
        loops.extend(graph.loops().into_iter().map(with_test));
    }
    loops.retain(|&(test, _)| scope.has_place(test));
    loops.sort_by_key(|(_, found)| Reverse(found.instructions));
    let rows = loops.iter().take(scope.rows).map(|(test, found)| {
        vec![
            found.instructions.into(),
            found.iterations.into(),
            found.entries.into(),
            Cell::ratio(found.iterations, found.entries),
            scope.source(*test),
            scope.inlined_at(*test),
            scope.place(Place::new(test.function, found.header)),
        ]
    });
    Section::new(
        "loops",
        "Hot loops",
        "Instructions leave out callees. Trips are iterations for each entry.",
        &[
            ("instructions", Format::Count),
            ("iterations", Format::Count),
            ("entries", Format::Count),
            ("trips", Format::Mean),
            ("source", Format::Text),
            ("inlined", Format::Text),
            ("header", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(loops.len())
}

/// An address that has the line of the loop's own statement, and not of something in its body:
/// the conditional branch that repeats it or, in a loop that is tested at the top, its header.
fn test_of(found: &Loop, graph: &FlowGraph) -> u64 {
    let latch = &graph.0[found.latch];
    let always_repeats = matches!(latch.successors[..], [(_, count)] if count == latch.executions);
    match always_repeats || latch.addresses.end == found.header {
        true => found.header,
        false => latch.addresses.end - 1,
    }
}

/// Cuts the overlapping blocks at every boundary.
fn basic_blocks(blocks: &[(Block, u64)]) -> FlowGraph {
    let mut boundaries = BTreeMap::<_, Boundary>::new();
    for &(block, executions) in blocks {
        let density = block.instructions as f64 / (block.end - block.start) as f64;
        for (address, sign) in [(block.start, 1), (block.end, -1)] {
            let change = sign * i128::from(executions);
            let boundary = boundaries.entry(address).or_default();
            boundary.executions += change;
            boundary.instructions_per_byte += change as f64 * density;
        }
    }
    let mut nodes = Vec::new();
    let mut running = Boundary::default();
    for ((&start, change), &end) in boundaries.iter().zip(boundaries.keys().skip(1)) {
        running.executions += change.executions;
        running.instructions_per_byte += change.instructions_per_byte;
        if let Ok(executions @ 1..) = u64::try_from(running.executions) {
            nodes.push(Node {
                addresses: start..end,
                executions,
                instructions: (running.instructions_per_byte * (end - start) as f64).round() as u64,
                successors: Vec::new(),
            });
        }
    }
    FlowGraph(nodes)
}

fn connect(graph: &mut FlowGraph, function: Function, branches: &Branches) {
    let place = |address| Place::new(function, address);
    for index in 0..graph.0.len() {
        let node = &graph.0[index];
        let (mut successors, mut left) = (Vec::new(), 0);
        let span = place(node.addresses.start)..place(node.addresses.end);
        for (_, branch) in branches.0.range(span) {
            // A call comes back, so to its function it is straight-line code.
            if matches!(branch.kind, Kind::Jump | Kind::Return) {
                add(&mut left, branch.taken());
            }
            if branch.kind == Kind::Jump {
                let within = branch.targets.range(place(0)..=place(u64::MAX));
                successors.extend(within.filter_map(|(target, &count)| {
                    Some((graph.starting_at(target.address?)?, count))
                }));
            }
        }
        if let Some(next) = graph.starting_at(node.addresses.end)
            && let Some(stayed @ 1..) = node.executions.checked_sub(left)
        {
            successors.push((next, stayed.min(graph.0[next].executions)));
        }
        graph.0[index].successors = successors;
    }
}
