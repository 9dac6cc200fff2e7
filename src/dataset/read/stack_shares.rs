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
                let all = row.uint("instructions").unwrap_or(0).into();
                shares.add(Self {
                    all,
                    unknown_root: if row.flag("root_known") == Some(true) {
                        0
                    } else {
                        all
                    },
                    folded: if row.flag("folded") == Some(true) {
                        all
                    } else {
                        0
                    },
                });
                Ok(())
            },
        )?;
        Ok(shares)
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
