//! How much of a dataset has call stacks that are not whole.

use super::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// In instructions.
#[derive(Clone, Copy, Default)]
pub struct StackShares {
    all: u128,
    unknown_root: u128,
    folded: u128,
}

impl StackShares {
    pub fn read(dataset: &Dataset) -> Result<Self> {
        let mut shares = Self::default();
        dataset.scan(
            Table::Stacks,
            &["instructions", "root_known", "folded"],
            |row| {
                let flag = |column: usize| row.flag(column) == Some(true);
                shares.count(row.uint(0).unwrap_or(0), flag(1), flag(2));
                Ok(())
            },
        )?;
        Ok(shares)
    }

    /// Takes a row of `stacks`.
    pub fn count(&mut self, instructions: u64, root_known: bool, folded: bool) {
        let all = u128::from(instructions);
        self.all += all;
        self.unknown_root += if root_known { 0 } else { all };
        self.folded += if folded { all } else { 0 };
    }

    pub fn add(&mut self, other: Self) {
        self.all += other.all;
        self.unknown_root += other.unknown_root;
        self.folded += other.folded;
    }

    /// `None` if every stack is whole.
    pub fn sentence(&self) -> Option<String> {
        // Rounded up, so that a little is not shown as none.
        let share = |part: u128| {
            let permille = (part * 1000).div_ceil(self.all);
            format!("{}.{}%", permille / 10, permille % 10)
        };
        let clauses = [
            (self.unknown_root, "with no known root"),
            (self.folded, "that is folded, with callers left out"),
        ];
        let clauses = (clauses.iter().filter(|(part, _)| *part > 0)).map(|&(part, kind)| {
            format!(
                "{} of the instructions have a call stack {kind}",
                share(part)
            )
        });
        Some(Vec::from_iter(clauses).join("; ")).filter(|text| !text.is_empty())
    }
}
