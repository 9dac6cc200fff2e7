//! The hot loops and their trip counts.
//!
//! A backward branch is not enough to tell a loop: compilers jump back from cold code, and enter
//! loops at the bottom. So each function's flow graph is rebuilt from `blocks` and `edges`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::branches::{Branches, Kind};
use super::flow_graph::{FlowGraph, Node};
use super::lines::Lines;
use super::names::{Function, Names, Place, Renamed};
use super::section::{Cell, Format, Section, add};
use super::sums::{Sum, Tally};
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// For each function, the addresses at which a block starts or ends.
pub struct Blocks(BTreeMap<Function, BTreeMap<u64, Boundary>>);

/// How the sums over the overlapping blocks change at an address.
#[derive(Default)]
struct Boundary {
    executions: i128,
    /// Spreads each block evenly over its bytes, which is exact unless it is T32.
    instructions_per_byte: f64,
}

/// The executions of each block, by its function, first address, end and instructions.
#[derive(Default)]
pub struct BlockCounts(Tally<(Function, [u64; 3]), u64>);

impl Sum for BlockCounts {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        let columns = [
            "dso",
            "build_id",
            "symbol",
            "function",
            "address",
            "end_address",
            "insn_count",
            "executions",
        ];
        let mut counts = Tally::default();
        dataset.scan(Table::Blocks, &columns, |row| {
            let count = |column: usize| row.uint(column).unwrap_or(0);
            let block = (names.function(row, 0), [count(4), count(5), count(6)]);
            add(counts.of(block), count(7));
            Ok(())
        })?;
        Ok(Self(counts))
    }

    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((function, extent), executions) in other.0.iter() {
            add(self.0.of((renamed.function(function), extent)), executions);
        }
    }
}

impl Blocks {
    pub fn new(counts: BlockCounts) -> Self {
        let mut blocks = Vec::from_iter(counts.0.iter());
        blocks.retain(|((_, [start, end, _]), _)| start < end);
        // Rounding depends on the order.
        blocks.sort_unstable();
        let mut functions = BTreeMap::<_, BTreeMap<_, Boundary>>::new();
        for ((function, [start, end, instructions]), executions) in blocks {
            let density = instructions as f64 / (end - start) as f64;
            let boundaries = functions.entry(function).or_default();
            for (address, sign) in [(start, 1), (end, -1)] {
                let change = sign * i128::from(executions);
                let boundary = boundaries.entry(address).or_default();
                boundary.executions += change;
                boundary.instructions_per_byte += change as f64 * density;
            }
        }
        Self(functions)
    }

    pub fn hottest_loops(
        &self,
        branches: &Branches,
        names: &Names,
        lines: &Lines,
        top: usize,
    ) -> Section {
        let mut loops = Vec::new();
        for (&function, boundaries) in &self.0 {
            let mut graph = basic_blocks(boundaries);
            connect(&mut graph, function, branches);
            loops.extend(graph.loops().into_iter().map(|found| (function, found)));
        }
        loops.sort_by_key(|(_, found)| Reverse(found.instructions));
        let rows = loops.iter().take(top).map(|&(function, ref found)| {
            let address = Some(found.header);
            let header = Place { function, address };
            vec![
                found.instructions.into(),
                found.iterations.into(),
                found.entries.into(),
                Cell::ratio(found.iterations, found.entries),
                lines.source(names, header).into(),
                Cell::Text(names.place_name(header)),
            ]
        });
        Section {
            id: "loops",
            title: "Hot loops",
            note: "Instructions leave out callees. Trips are iterations for each entry.".into(),
            columns: &[
                ("instructions", Format::Count),
                ("iterations", Format::Count),
                ("entries", Format::Count),
                ("trips", Format::Mean),
                ("source", Format::Text),
                ("header", Format::Text),
            ],
            rows: rows.collect(),
            left_out: loops.len().saturating_sub(top),
        }
    }
}

/// Cuts the overlapping blocks at every boundary.
fn basic_blocks(boundaries: &BTreeMap<u64, Boundary>) -> FlowGraph {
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
    let place = |address| Place {
        function,
        address: Some(address),
    };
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
