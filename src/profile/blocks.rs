//! The straight runs of code that ran.

use super::names::{Function, Names, Renamed};
use super::sums::{Progress, Sum, Tally, add, sum_up};
use super::threads::Threads;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// Each block and its executions, in order. Blocks may overlap.
#[derive(Default)]
pub struct Blocks(pub Vec<(Block, u64)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    pub function: Function,
    pub start: u64,
    pub end: u64,
    pub instructions: u64,
}

impl Blocks {
    /// Those of the processes that `threads` are in.
    pub fn read(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        threads: Option<&Threads>,
    ) -> Result<Self> {
        let tally = sum_up(dataset, names, progress, |chunk, names| {
            tally(chunk, names, threads)
        })?;
        let mut blocks = Vec::from_iter(tally.into_pairs());
        blocks.retain(|(block, _)| block.start < block.end);
        blocks.sort_unstable();
        Ok(Self(blocks))
    }

    pub fn by_function(&self) -> impl Iterator<Item = (Function, &[(Block, u64)])> {
        let functions = self.0.chunk_by(|a, b| a.0.function == b.0.function);
        functions.map(|blocks| (blocks[0].0.function, blocks))
    }
}

fn tally(
    dataset: &Dataset,
    names: &mut Names,
    threads: Option<&Threads>,
) -> Result<Tally<Block, u64>> {
    let columns = [
        "dso",
        "build_id",
        "symbol",
        "function",
        "address",
        "end_address",
        "insn_count",
        "executions",
        "pid",
    ];
    let [start, end, instructions, executions, pid]: [usize; 5] = [4, 5, 6, 7, 8];
    let columns = &columns[..pid + usize::from(threads.is_some())];
    let mut tally = Tally::default();
    dataset.scan(Table::Blocks, columns, |row| {
        if threads.is_none_or(|threads| threads.has_process(row, row.int(pid))) {
            let count = |column| row.uint(column).unwrap_or(0);
            let block = Block {
                function: names.function(row, 0),
                start: count(start),
                end: count(end),
                instructions: count(instructions),
            };
            add(tally.of(block), count(executions));
        }
        Ok(())
    })?;
    Ok(tally)
}

impl Sum for Tally<Block, u64> {
    fn add(&mut self, other: Self, renamed: &Renamed) {
        for (block, executions) in other.into_pairs() {
            let function = renamed.function(block.function);
            add(self.of(Block { function, ..block }), executions);
        }
    }
}
