//! The branch instructions: which are unpredictable, and where the indirect calls go.

use std::cmp::Reverse;

use super::scope::Scope;
use super::section::{Cell, Format, Section};
use crate::profile::{Kind, sum};

/// A branch is biased if it goes its rarer way less often than once in this many times.
const BIASED: u64 = 5;

pub fn least_biased(scope: &Scope) -> Section {
    let mut unbiased = Vec::new();
    for (&place, branch) in &scope.code.branches.0 {
        let taken = branch.taken();
        let (rarer, executions) = (taken.min(branch.not_taken), sum([taken, branch.not_taken]));
        if rarer > 0 && rarer >= executions.div_ceil(BIASED) && scope.has_place(place) {
            unbiased.push((Reverse(rarer), place, taken, branch.not_taken));
        }
    }
    unbiased.sort();
    let rows = unbiased.iter().take(scope.rows);
    let rows = rows.map(|&(_, place, taken, not_taken)| {
        vec![
            taken.into(),
            not_taken.into(),
            Cell::ratio(taken, sum([taken, not_taken])),
            scope.source(place),
            scope.place(place),
        ]
    });
    Section::new(
        "branches",
        "Least biased branches",
        "Those taken 20% to 80% of the time, by how often they went the rarer way.",
        &[
            ("taken", Format::Count),
            ("not taken", Format::Count),
            ("taken %", Format::Share),
            ("source", Format::Text),
            ("branch", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(unbiased.len())
}

pub fn indirect_calls(scope: &Scope) -> Section {
    let mut calls = Vec::new();
    for (&site, branch) in &scope.code.branches.0 {
        if branch.kind == Kind::IndirectCall && scope.has_place(site) {
            let (all, targets) = (branch.taken(), branch.targets.len() as u64);
            let call = |(&target, &count)| (Reverse(count), site, target, all, targets);
            calls.extend(branch.targets.iter().map(call));
        }
    }
    calls.sort();
    let rows = calls.iter().take(scope.rows);
    let rows = rows.map(|&(Reverse(count), site, target, all, targets)| {
        vec![
            count.into(),
            Cell::ratio(count, all),
            targets.into(),
            scope.source(site),
            scope.place(site),
            scope.place(target),
        ]
    });
    Section::new(
        "indirect_calls",
        "Indirect-call targets",
        "Each target's share of its call site, and how many targets the site has.",
        &[
            ("calls", Format::Count),
            ("share", Format::Share),
            ("targets", Format::Count),
            ("source", Format::Text),
            ("site", Format::Text),
            ("target", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(calls.len())
}
