//! The branch instructions that ran, and where they went.

use std::collections::BTreeMap;

use super::names::{Names, Place, Renamed};
use super::sums::{Progress, Sum, Tally, add, sum, sum_up};
use super::threads::Threads;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// Every branch instruction that ran, summed over processes and recordings.
#[derive(Default)]
pub struct Branches(pub BTreeMap<Place, Branch>);

pub struct Branch {
    pub kind: Kind,
    pub not_taken: u64,
    /// Those of a return are not told apart.
    pub targets: BTreeMap<Place, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Jump,
    Call,
    IndirectCall,
    Return,
}

impl Branch {
    pub fn taken(&self) -> u64 {
        sum(self.targets.values().copied())
    }
}

/// The rows of `edges`, summed by branch, kind and target.
#[derive(Default)]
struct Edges(Tally<(Place, Kind, Place), Outcomes>);

#[derive(Clone, Copy, Default)]
struct Outcomes {
    taken: u64,
    not_taken: u64,
}

impl Edges {
    #[inline]
    fn count(&mut self, edge: (Place, Kind, Place), more: Outcomes) {
        let outcomes = self.0.of(edge);
        add(&mut outcomes.taken, more.taken);
        add(&mut outcomes.not_taken, more.not_taken);
    }
}

impl Kind {
    const ALL: [Self; 4] = [Self::Jump, Self::Call, Self::IndirectCall, Self::Return];

    fn named(name: &str) -> Self {
        match name {
            "jump" | "conditional" | "indirect_jump" => Self::Jump,
            "call" => Self::Call,
            "indirect_call" => Self::IndirectCall,
            _ => Self::Return,
        }
    }
}

impl Edges {
    fn read(dataset: &Dataset, names: &mut Names, threads: Option<&Threads>) -> Result<Self> {
        let columns = [
            "from_dso",
            "from_build_id",
            "from_symbol",
            "from_function",
            "from_address",
            "to_dso",
            "to_build_id",
            "to_symbol",
            "to_function",
            "to_address",
            "kind",
            "taken",
            "not_taken",
            "pid",
        ];
        let [from, to, kind, taken, not_taken, pid]: [usize; 6] = [0, 5, 10, 11, 12, 13];
        let columns = &columns[..pid + usize::from(threads.is_some())];
        let mut edges = Self::default();
        dataset.scan(Table::Edges, columns, |row| {
            if threads.is_some_and(|threads| !threads.has_process(row, row.int(pid))) {
                return Ok(());
            }
            let kind = row.numbered(kind, |name| Kind::named(name) as u32);
            let kind = kind.map_or(Kind::Return, |number| Kind::ALL[number as usize]);
            let [taken, not_taken] = [taken, not_taken].map(|column| row.uint(column).unwrap_or(0));
            let target = match kind {
                Kind::Return => Place::default(),
                _ => names.place(row, to),
            };
            let edge = (names.place(row, from), kind, target);
            edges.count(edge, Outcomes { taken, not_taken });
            Ok(())
        })?;
        Ok(edges)
    }
}

impl Sum for Edges {
    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((from, kind, to), more) in other.0.into_pairs() {
            self.count((renamed.place(from), kind, renamed.place(to)), more);
        }
    }
}

impl Branches {
    /// Those of the processes that `threads` are in.
    pub fn read(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        threads: Option<&Threads>,
    ) -> Result<Self> {
        let edges = sum_up(dataset, names, progress, |chunk, names| {
            Edges::read(chunk, names, threads)
        })?;
        let mut branches = BTreeMap::new();
        for ((from, kind, to), Outcomes { taken, not_taken }) in edges.0.into_pairs() {
            let branch = branches.entry(from).or_insert(Branch {
                kind,
                not_taken: 0,
                targets: BTreeMap::new(),
            });
            // Patched code can have several kinds of branch at one address.
            branch.kind = branch.kind.min(kind);
            add(&mut branch.not_taken, not_taken);
            if taken > 0 {
                add(branch.targets.entry(to).or_default(), taken);
            }
        }
        Ok(Self(branches))
    }
}
