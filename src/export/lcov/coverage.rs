//! What ran in each binary that has line tables, summed over the recordings.

use std::collections::BTreeMap;

use crate::dataset::read::line_counts::{self, LineCounts};
use crate::dataset::read::{Numbering, Row};
use crate::error::Result;
use crate::export::Request;
use crate::export::function::Function;
use crate::export::selection::Selection;
use crate::schema::Table;

pub struct Coverage {
    pub files: Numbering<String>,
    pub lines: LineCounts,
    /// By their position in the selection.
    pub binaries: BTreeMap<usize, Binary>,
    selection: Selection,
}

/// Everything is keyed by its ELF address.
#[derive(Default)]
pub struct Binary {
    pub functions: BTreeMap<u64, FunctionRuns>,
    pub branches: BTreeMap<u64, Branch>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// Its number in [`Coverage::files`].
    pub file: usize,
    pub line: u64,
}

pub struct FunctionRuns {
    /// Of its first instruction that has a line.
    pub source: SourceLine,
    pub name: Option<String>,
    ran: bool,
    first_instruction_runs: u64,
    loops_to_start: u64,
}

pub struct Branch {
    pub source: SourceLine,
    pub taken: u64,
    pub not_taken: u64,
}

impl FunctionRuns {
    /// A function that ran was entered, even if the trace began inside it.
    pub fn entries(&self) -> u64 {
        let seen = self
            .first_instruction_runs
            .saturating_sub(self.loops_to_start);
        seen.max(self.ran.into())
    }
}

impl Coverage {
    pub fn read(request: &Request<'_>) -> Result<Self> {
        let selection = Selection::new(request)?;
        let is_chosen =
            |row: &Row| (selection.position(row.text("dso"), row.text("build_id"))).is_some();
        let mut coverage = Self {
            lines: line_counts::read(request.dataset, is_chosen)?,
            files: Numbering::default(),
            binaries: BTreeMap::new(),
            selection,
        };
        coverage.read_lines(request)?;
        coverage.read_symbols(request)?;
        coverage.read_blocks(request)?;
        coverage.read_edges(request)?;
        Ok(coverage)
    }

    fn read_lines(&mut self, request: &Request<'_>) -> Result<()> {
        const COLUMNS: &[&str] = &[
            "dso",
            "build_id",
            "function",
            "file",
            "line",
            "inlined",
            "conditional_branches",
        ];
        request.dataset.scan(Table::Lines, COLUMNS, |row| {
            let Some(position) = self
                .selection
                .position(row.text("dso"), row.text("build_id"))
            else {
                return Ok(());
            };
            let Some(source) = self.source(row) else {
                return Ok(());
            };
            let outermost_call = row
                .list("inlined")
                .last()
                .and_then(|call| self.source(&call));
            let binary = self.binaries.entry(position).or_default();

            if let Some(function) = row.uint("function") {
                binary.functions.entry(function).or_insert(FunctionRuns {
                    source: outermost_call.unwrap_or(source),
                    name: None,
                    ran: false,
                    first_instruction_runs: 0,
                    loops_to_start: 0,
                });
            }
            let branches = row.list("conditional_branches");
            for address in branches.filter_map(|branch| branch.uint("address")) {
                binary.branches.entry(address).or_insert(Branch {
                    source,
                    taken: 0,
                    not_taken: 0,
                });
            }
            Ok(())
        })
    }

    fn read_symbols(&mut self, request: &Request<'_>) -> Result<()> {
        const COLUMNS: &[&str] = &[
            "dso",
            "build_id",
            "symbol",
            "mangled",
            "address",
            "instructions",
        ];
        request.dataset.scan(Table::Symbols, COLUMNS, |row| {
            let address = row.uint("address");
            let binary = self.binary(row, "dso", "build_id");
            if let Some(runs) = binary.and_then(|binary| binary.functions.get_mut(&address?)) {
                runs.ran |= row.uint("instructions") > Some(0);
                // As in gcov's and llvm-cov's files: overloads differ, and genhtml demangles.
                let symbol = row.text("mangled").or(row.text("symbol"));
                let function = Function {
                    symbol,
                    address,
                    ..Function::read(row)
                };
                runs.name.get_or_insert_with(|| function.name());
            }
            Ok(())
        })
    }

    fn read_blocks(&mut self, request: &Request<'_>) -> Result<()> {
        const COLUMNS: &[&str] = &["dso", "build_id", "address", "end_address", "executions"];
        request.dataset.scan(Table::Blocks, COLUMNS, |row| {
            if let Some(binary) = self.binary(row, "dso", "build_id")
                && let (Some(start), Some(end)) = (row.uint("address"), row.uint("end_address"))
            {
                for (_, runs) in binary.functions.range_mut(start..end.max(start)) {
                    add(&mut runs.first_instruction_runs, row, "executions");
                }
            }
            Ok(())
        })
    }

    fn read_edges(&mut self, request: &Request<'_>) -> Result<()> {
        const COLUMNS: &[&str] = &[
            "kind",
            "from_dso",
            "from_build_id",
            "from_address",
            "from_function",
            "to_dso",
            "to_address",
            "taken",
            "not_taken",
        ];
        request.dataset.scan(Table::Edges, COLUMNS, |row| {
            let Some(binary) = self.binary(row, "from_dso", "from_build_id") else {
                return Ok(());
            };
            let from = row.uint("from_address");
            if let Some(branch) = from.and_then(|address| binary.branches.get_mut(&address)) {
                add(&mut branch.taken, row, "taken");
                add(&mut branch.not_taken, row, "not_taken");
            }
            let function = row.uint("from_function");
            if matches!(row.text("kind"), Some("jump" | "conditional"))
                && (row.text("to_dso"), row.uint("to_address")) == (row.text("from_dso"), function)
                && let Some(runs) = function.and_then(|start| binary.functions.get_mut(&start))
            {
                add(&mut runs.loops_to_start, row, "taken");
            }
            Ok(())
        })
    }

    fn binary(&mut self, row: &Row, dso: &str, build_id: &str) -> Option<&mut Binary> {
        self.binaries
            .get_mut(&self.selection.position(row.text(dso), row.text(build_id))?)
    }

    /// Line 0 is DWARF's mark for code that belongs to no line.
    fn source(&mut self, row: &Row) -> Option<SourceLine> {
        let line = row.uint("line").filter(|&line| line > 0)?;
        let file = self.files.number(row.text("file")?.to_owned());
        Some(SourceLine { file, line })
    }
}

fn add(sum: &mut u64, row: &Row, column: &str) {
    *sum = sum.saturating_add(row.uint(column).unwrap_or(0));
}
