//! The branch instructions: which are unpredictable, and where the indirect calls go.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lines::Lines;
use super::names::{Names, Place, Renamed};
use super::section::{Cell, Format, Section, add, sum};
use super::sums::{Sum, Tally};
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// A branch is biased if it goes its rarer way less often than once in this many times.
const BIASED: u64 = 5;

/// Every branch instruction that ran, summed over processes and recordings.
pub struct Branches(pub BTreeMap<Place, Branch>);

pub struct Branch {
    pub kind: Kind,
    pub not_taken: u64,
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
pub struct Edges(Tally<(Place, Kind, Place), Outcomes>);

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

impl Sum for Edges {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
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
        ];
        let [from, to, kind, taken, not_taken]: [usize; 5] = [0, 5, 10, 11, 12];
        let mut edges = Self::default();
        dataset.scan(Table::Edges, &columns, |row| {
            let kind = row.numbered(kind, |name| Kind::named(name) as u32);
            let kind = kind.map_or(Kind::Return, |number| Kind::ALL[number as usize]);
            let [taken, not_taken] = [taken, not_taken].map(|column| row.uint(column).unwrap_or(0));
            let edge = (names.place(row, from), kind, names.place(row, to));
            edges.count(edge, Outcomes { taken, not_taken });
            Ok(())
        })?;
        Ok(edges)
    }

    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((from, kind, to), more) in other.0.iter() {
            self.count((renamed.place(from), kind, renamed.place(to)), more);
        }
    }
}

impl Branches {
    pub fn new(edges: Edges) -> Self {
        let mut branches = BTreeMap::new();
        for ((from, kind, to), Outcomes { taken, not_taken }) in edges.0.iter() {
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
        Self(branches)
    }

    pub fn least_biased(&self, names: &Names, lines: &Lines, top: usize) -> Section {
        let mut unbiased = Vec::new();
        for (&place, branch) in &self.0 {
            let taken = branch.taken();
            let (rarer, executions) = (taken.min(branch.not_taken), sum([taken, branch.not_taken]));
            if rarer > 0 && rarer >= executions.div_ceil(BIASED) {
                unbiased.push((Reverse(rarer), place, taken, branch.not_taken));
            }
        }
        unbiased.sort();
        let rows = unbiased.iter().take(top);
        let rows = rows.map(|&(_, place, taken, not_taken)| {
            vec![
                taken.into(),
                not_taken.into(),
                Cell::ratio(taken, sum([taken, not_taken])),
                lines.source(names, place).into(),
                Cell::Text(names.place_name(place)),
            ]
        });
        Section {
            id: "branches",
            title: "Least biased branches",
            note: "Those taken 20% to 80% of the time, by how often they went the rarer way."
                .into(),
            columns: &[
                ("taken", Format::Count),
                ("not taken", Format::Count),
                ("taken %", Format::Share),
                ("source", Format::Text),
                ("branch", Format::Text),
            ],
            rows: rows.collect(),
            left_out: unbiased.len().saturating_sub(top),
        }
    }

    pub fn indirect_calls(&self, names: &Names, lines: &Lines, top: usize) -> Section {
        let mut calls = Vec::new();
        for (&site, branch) in &self.0 {
            if branch.kind == Kind::IndirectCall {
                let (all, targets) = (branch.taken(), branch.targets.len() as u64);
                let call = |(&target, &count)| (Reverse(count), site, target, all, targets);
                calls.extend(branch.targets.iter().map(call));
            }
        }
        calls.sort();
        let rows = calls.iter().take(top);
        let rows = rows.map(|&(Reverse(count), site, target, all, targets)| {
            vec![
                count.into(),
                Cell::ratio(count, all),
                targets.into(),
                lines.source(names, site).into(),
                Cell::Text(names.place_name(site)),
                Cell::Text(names.place_name(target)),
            ]
        });
        Section {
            id: "indirect-calls",
            title: "Indirect-call targets",
            note: "Each target's share of its call site, and how many targets the site has.".into(),
            columns: &[
                ("calls", Format::Count),
                ("share", Format::Share),
                ("targets", Format::Count),
                ("source", Format::Text),
                ("site", Format::Text),
                ("target", Format::Text),
            ],
            rows: rows.collect(),
            left_out: calls.len().saturating_sub(top),
        }
    }
}
