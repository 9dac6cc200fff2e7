//! What is counted by address, for the chosen threads.

use rustc_hash::FxHashSet;

use super::blocks::Blocks;
use super::branches::Branches;
use super::lines::Lines;
use super::names::{Function, Names};
use super::stacks::Stacks;
use super::sums::Progress;
use super::threads::Threads;
use crate::dataset::read::Dataset;
use crate::error::Result;

#[derive(Default)]
pub struct Code {
    pub blocks: Blocks,
    pub branches: Branches,
    pub lines: Lines,
    /// The functions, in any build, whose code is left out because the dataset does not tell the
    /// chosen threads' part in it.
    pub unproved: FxHashSet<Function>,
}

impl Code {
    /// `stacks` is of the same `threads`. Addresses are counted by process, so they are known for
    /// some threads only in the functions that no other thread of theirs ran.
    pub fn read(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        threads: Option<&Threads>,
        stacks: &Stacks,
    ) -> Result<Self> {
        let mut code = Self {
            branches: Branches::read(dataset, names, progress, threads)?,
            blocks: Blocks::read(dataset, names, progress, threads)?,
            lines: Lines::read(dataset, names, progress)?,
            unproved: stacks.shared.clone(),
        };
        if stacks.left_out.instructions > 0 {
            code.narrow(stacks);
        }
        Ok(code)
    }

    fn narrow(&mut self, stacks: &Stacks) {
        // Where nothing bounds functions, `stacks` has the address that was called and the others
        // have none.
        let unnamed = stacks.shared.iter().filter(|it| it.symbol.is_none());
        let unbounded = FxHashSet::from_iter(unnamed.map(|it| it.binary));
        let is_proved = |function: Function| match (function.symbol, function.start) {
            (None, None) => !unbounded.contains(&function.binary),
            _ => !stacks.shared.contains(&function.in_any_build()),
        };
        self.blocks.0.retain(|(block, _)| is_proved(block.function));
        self.branches.0.retain(|site, _| is_proved(site.function));
        let unsplit = self.lines.recount(&self.blocks);
        (self.unproved).extend(unsplit.into_iter().map(Function::in_any_build));
    }
}
