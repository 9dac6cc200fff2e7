//! The hot functions, and how they differ from a baseline's.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::names::{Binary, Function, Names};
use super::profile::Profile;
use super::section::{Cell, Format, Section, add, grouped};

pub fn hottest(profile: &Profile, names: &Names, top: usize) -> Section {
    let mut functions = Vec::from_iter(&profile.functions);
    functions.sort_by_key(|counts| (Reverse((counts.own, counts.total)), counts.function));
    let rows = functions.iter().take(top).map(|counts| {
        vec![
            counts.own.into(),
            Cell::ratio(counts.own, profile.instructions()),
            counts.total.into(),
            Cell::ratio(counts.total, profile.instructions()),
            counts.calls.into(),
            names.binary_name(counts.function.binary).into(),
            Cell::Text(names.function_name(counts.function)),
        ]
    });
    Section {
        id: "functions",
        title: "Hot functions",
        note: "Instructions run in the function itself, and with its callees.".into(),
        columns: &[
            ("self", Format::Count),
            ("self %", Format::Share),
            ("total", Format::Count),
            ("total %", Format::Share),
            ("calls", Format::Count),
            ("binary", Format::Text),
            ("function", Format::Text),
        ],
        rows: rows.collect(),
        left_out: functions.len().saturating_sub(top),
    }
}

/// A function's counts in the baseline, then in the dataset.
#[derive(Default)]
struct Change {
    own: [u64; 2],
    calls: [u64; 2],
}

pub fn changes(baseline: &Profile, profile: &Profile, names: &Names, top: usize) -> Section {
    let builds = |profile: &Profile| -> HashSet<Binary> {
        let functions = profile.functions.iter().map(|counts| counts.function);
        functions.map(|function| function.binary).collect()
    };
    let common_builds = &builds(baseline) & &builds(profile);
    // An address means nothing in another build, so there the unnamed can only be compared as one.
    let matching_name = |function: Function| {
        if function.symbol.is_some() || common_builds.contains(&function.binary) {
            names.function_name(function)
        } else {
            format!("{} (unnamed)", names.binary_name(function.binary))
        }
    };
    let mut changes = BTreeMap::<_, Change>::new();
    for (side, profile) in [baseline, profile].into_iter().enumerate() {
        for counts in &profile.functions {
            let change = changes.entry(matching_name(counts.function)).or_default();
            add(&mut change.own[side], counts.own);
            add(&mut change.calls[side], counts.calls);
        }
    }
    let mut changes = Vec::from_iter(changes);
    changes.retain(|(_, Change { own, calls })| own[0] != own[1] || calls[0] != calls[1]);
    changes.sort_by_key(|(_, change)| Reverse(change.own[0].abs_diff(change.own[1])));

    let growth = |[before, after]: [u64; 2]| i128::from(after) - i128::from(before);
    let rows = changes.iter().take(top).map(|(name, change)| {
        vec![
            Cell::Integer(growth(change.own)),
            Cell::ratio(growth(change.own), change.own[0]),
            change.own[0].into(),
            change.own[1].into(),
            Cell::Integer(growth(change.calls)),
            name.as_str().into(),
        ]
    });
    let totals = [baseline.instructions(), profile.instructions()];
    let overall = Cell::ratio(growth(totals), totals[0]).shown(Format::Growth);
    Section {
        id: "changes",
        title: "Changes from the baseline",
        note: format!(
            "Instructions run in the function itself. In all: {} before, {} after ({overall}).",
            grouped(totals[0]),
            grouped(totals[1]),
        ),
        columns: &[
            ("change", Format::Change),
            ("change %", Format::Growth),
            ("before", Format::Count),
            ("after", Format::Count),
            ("calls", Format::Change),
            ("function", Format::Text),
        ],
        rows: rows.collect(),
        left_out: changes.len().saturating_sub(top),
    }
}
