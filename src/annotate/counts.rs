//! What the dataset says of some functions, summed over processes and recordings.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::listing::{FunctionId, InlinedCall, Place, Source};
use crate::dataset::read::name::function_name;
use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::isa::Isa;
use crate::schema::Table;

/// By `dso`.
pub struct Counts(BTreeMap<String, Vec<BinaryCounts>>);

/// Everything is keyed by its ELF address.
#[derive(Default)]
pub struct BinaryCounts {
    pub dso: String,
    build_id: Option<String>,
    /// The end and the name of every function.
    symbols: BTreeMap<u64, (u64, Option<String>)>,
    /// The end of each function that is asked for.
    wanted: BTreeMap<u64, u64>,
    /// The code in no function is asked for.
    wants_rest: bool,
    blocks: BTreeMap<Block, u64>,
    /// The bytes of the longest of `blocks`.
    longest_block: u64,
    pub branches: BTreeMap<u64, Branch>,
    /// With the end of each range.
    lines: BTreeMap<u64, (u64, Arc<Source>)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub address: u64,
    pub end: u64,
    pub instructions: u64,
    /// `None` in format 1.
    pub isa: Option<Isa>,
}

#[derive(Default)]
pub struct Branch {
    pub not_taken: u64,
    /// How often it went to each.
    pub targets: BTreeMap<Place, u64>,
}

impl Branch {
    /// As far as its targets are known.
    pub fn goes_only_to(&self, address: u64) -> bool {
        let mut known = self.targets.keys().filter_map(|place| place.address);
        known.all(|target| target == address)
    }
}

impl Counts {
    pub fn read(dataset: &Dataset, functions: &[FunctionId]) -> Result<Self> {
        let mut counts = Self(BTreeMap::new());
        for FunctionId { dso, build_id, .. } in functions {
            let builds = counts.0.entry(dso.clone()).or_default();
            if builds.iter().all(|build| build.build_id != *build_id) {
                builds.push(BinaryCounts {
                    dso: dso.clone(),
                    build_id: build_id.clone(),
                    ..BinaryCounts::default()
                });
            }
        }
        let columns = ["dso", "build_id", "address", "size", "symbol"];
        counts.scan(dataset, Table::Symbols, &columns, BinaryCounts::add_symbol)?;
        for function in functions {
            if let Some(binary) = counts.binary(Some(&function.dso), function.build_id.as_deref()) {
                match binary.symbol_range(function) {
                    Some(range) => _ = binary.wanted.insert(range.start, range.end),
                    None => binary.wants_rest = true,
                }
            }
        }
        let columns = [
            "dso",
            "build_id",
            "address",
            "end_address",
            "insn_count",
            "isa",
            "executions",
        ];
        counts.scan(dataset, Table::Blocks, &columns, BinaryCounts::add_block)?;
        let columns = [
            "from_dso",
            "from_build_id",
            "from_address",
            "to_dso",
            "to_address",
            "to_symbol",
            "to_function",
            "taken",
            "not_taken",
        ];
        counts.scan(dataset, Table::Edges, &columns, BinaryCounts::add_edge)?;
        let columns = [
            "dso",
            "build_id",
            "address",
            "end_address",
            "file",
            "line",
            "inlined",
        ];
        counts.scan(dataset, Table::Lines, &columns, BinaryCounts::add_line)?;
        Ok(counts)
    }

    /// `function` is one of those that were read.
    pub fn of(&self, function: &FunctionId) -> &BinaryCounts {
        let mut builds = self.0[&function.dso].iter();
        let build = builds.find(|build| build.build_id == function.build_id);
        build.expect("its binary was read")
    }

    /// `columns` begin with the binary's two and an address, which `add` gets beside the row.
    fn scan(
        &mut self,
        dataset: &Dataset,
        table: Table,
        columns: &[&str],
        add: fn(&mut BinaryCounts, u64, &Row),
    ) -> Result<()> {
        dataset.scan(table, columns, |row| {
            if let (Some(binary), Some(address)) =
                (self.binary(row.text(0), row.text(1)), row.uint(2))
            {
                add(binary, address, row);
            }
            Ok(())
        })
    }

    fn binary(&mut self, dso: Option<&str>, build_id: Option<&str>) -> Option<&mut BinaryCounts> {
        let mut builds = self.0.get_mut(dso?)?.iter_mut();
        builds.find(|build| build.build_id.as_deref() == build_id)
    }
}

impl BinaryCounts {
    pub fn name(&self, function: &FunctionId) -> String {
        let symbol = function.start.and_then(|start| self.symbols.get(&start));
        let start = function.start.filter(|_| symbol.is_some());
        let symbol = symbol.and_then(|(_, name)| name.as_deref());
        function_name(symbol, Some(&self.dso), start)
    }

    /// The addresses to list, in order: the whole function or, of code in none, what ran.
    pub fn extents(&self, function: &FunctionId) -> Vec<Range<u64>> {
        if let Some(range) = self.symbol_range(function) {
            return vec![range];
        }
        let mut extents = Vec::<Range<u64>>::new();
        for block in (self.blocks.keys()).filter(|block| self.symbol_at(block.address).is_none()) {
            match extents.last_mut() {
                Some(last) if block.address <= last.end => last.end = block.end.max(last.end),
                _ => extents.push(block.address..block.end),
            }
        }
        extents
    }

    /// The blocks that overlap `extent`, with their executions. One can fall into it from above.
    pub fn blocks(&self, extent: &Range<u64>) -> impl Iterator<Item = (Block, u64)> {
        let first = Block {
            address: extent.start.saturating_sub(self.longest_block),
            ..Block::default()
        };
        (self
            .blocks
            .range(first..)
            .map(|(&block, &runs)| (block, runs)))
        .take_while(|(block, _)| block.address < extent.end)
        .filter(|(block, _)| block.end > extent.start)
    }

    pub fn source(&self, address: u64) -> Option<Arc<Source>> {
        let (_, (end, source)) = self.lines.range(..=address).next_back()?;
        (address < *end).then(|| source.clone())
    }

    pub fn place(&self, address: u64) -> Place {
        let (start, symbol) = self.symbol_at(address).unzip();
        place(Some(&self.dso), Some(address), symbol.flatten(), start)
    }

    fn symbol_range(&self, function: &FunctionId) -> Option<Range<u64>> {
        let start = function.start?;
        Some(start..self.symbols.get(&start)?.0)
    }

    /// The start and the name of the function that holds `address`.
    fn symbol_at(&self, address: u64) -> Option<(u64, Option<&str>)> {
        let (&start, (end, name)) = self.symbols.range(..=address).next_back()?;
        (address < *end).then_some((start, name.as_deref()))
    }

    fn wants(&self, start: u64, end: u64) -> bool {
        let last = self.wanted.range(..end).next_back();
        self.wants_rest || last.is_some_and(|(_, &last_end)| start < last_end)
    }

    fn add_symbol(&mut self, address: u64, row: &Row) {
        let (_, name) = (self.symbols.entry(address))
            .or_insert_with(|| (address.saturating_add(row.uint("size").unwrap_or(0)), None));
        // Some recordings may have been converted without the debug file.
        if name.is_none() {
            *name = row.text("symbol").map(str::to_owned);
        }
    }

    fn add_block(&mut self, address: u64, row: &Row) {
        let end = row.uint("end_address").unwrap_or(0);
        if address < end && self.wants(address, end) {
            let mut isas = [Isa::A64, Isa::A32, Isa::T32].into_iter();
            let block = Block {
                address,
                end,
                instructions: row.uint("insn_count").unwrap_or(0),
                isa: isas.find(|isa| Some(isa.name()) == row.text("isa")),
            };
            self.longest_block = self.longest_block.max(end - address);
            add(self.blocks.entry(block).or_default(), row, "executions");
        }
    }

    fn add_edge(&mut self, address: u64, row: &Row) {
        if self.wants(address, address.saturating_add(1)) {
            let branch = self.branches.entry(address).or_default();
            add(&mut branch.not_taken, row, "not_taken");
            if row.uint("taken") > Some(0) {
                let (dso, symbol) = (row.text("to_dso"), row.text("to_symbol"));
                let target = place(dso, row.uint("to_address"), symbol, row.uint("to_function"));
                add(branch.targets.entry(target).or_default(), row, "taken");
            }
        }
    }

    fn add_line(&mut self, address: u64, row: &Row) {
        let end = row.uint("end_address").unwrap_or(0);
        if !self.wants(address, end) || self.lines.contains_key(&address) {
            return;
        }
        let text = |row: &Row, column: &str| row.text(column).map(str::to_owned);
        let call = |call: Row| InlinedCall {
            symbol: text(&call, "symbol"),
            file: text(&call, "file"),
            line: call.uint("line"),
        };
        let source = Source {
            file: text(row, "file"),
            line: row.uint("line"),
            inlined: row.list("inlined").map(call).collect(),
        };
        self.lines.insert(address, (end, Arc::new(source)));
    }
}

fn place(
    dso: Option<&str>,
    address: Option<u64>,
    symbol: Option<&str>,
    start: Option<u64>,
) -> Place {
    let offset = symbol.and(address.zip(start));
    Place {
        name: function_name(symbol, dso, address),
        offset: offset.map_or(0, |(address, start)| address.wrapping_sub(start)),
        dso: dso.map(str::to_owned),
        address,
    }
}

fn add(sum: &mut u64, row: &Row, column: &str) {
    *sum = sum.saturating_add(row.uint(column).unwrap_or(0));
}
