//! The callers and callees of the functions that `--function` names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::scope::Scope;
use super::section::{Cell, Format, Section};
use crate::profile::{Caller, Kind, Unit, add};

const COLUMNS: &[(&str, Format)] = &[
    ("total", Format::Count),
    ("total %", Format::Share),
    ("calls", Format::Count),
    ("kind", Format::Text),
    ("caller", Format::Text),
    ("callee", Format::Text),
];

/// A count is `None` where the dataset does not have it.
struct Call {
    total: Option<u64>,
    calls: Option<u64>,
    is_inlined: bool,
    ends: [Cell; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Callers,
    Callees,
}

pub fn callers(scope: &Scope) -> Section {
    section(scope, Side::Callers, "callers", "Callers")
}

pub fn callees(scope: &Scope) -> Section {
    section(scope, Side::Callees, "callees", "Callees")
}

fn section(scope: &Scope, side: Side, id: &'static str, title: &'static str) -> Section {
    let mut calls = real_calls(scope, side);
    calls.extend(inlined_calls(scope, side));
    if side == Side::Callees {
        calls.extend(calls_from_inlined_code(scope));
    }
    calls.sort_by_key(|call| Reverse((call.total, call.calls)));
    let count = |count: Option<u64>| count.map_or(Cell::Empty, Cell::from);
    let all = calls.len();
    let rows = calls.into_iter().take(scope.rows).map(|call| {
        let share = |total| Cell::ratio(total, scope.stacks.all.weight);
        let [caller, callee] = call.ends;
        vec![
            count(call.total),
            call.total.map_or(Cell::Empty, share),
            count(call.calls),
            call.is_inlined.then(|| "inlined".to_owned()).into(),
            caller,
            callee,
        ]
    });
    let note = format!(
        "{} in these calls and below; for an inlined call, only in the inlined code.",
        scope.measure()
    );
    Section::new(id, title, note, COLUMNS, rows.collect()).out_of(all)
}

fn real_calls(scope: &Scope, side: Side) -> Vec<Call> {
    let mut calls = Vec::from_iter(&scope.stacks.calls);
    calls.retain(|&(&(caller, callee), _)| match (side, caller) {
        (_, Caller::Nobody) | (Side::Callees, Caller::Unknown) => false,
        (Side::Callers, _) => scope.part.has_function(callee),
        (Side::Callees, Caller::Function(caller)) => scope.part.has_function(caller),
    });
    calls.sort_unstable_by_key(|call| call.0);
    let calls = calls.into_iter().map(|(&(caller, callee), counts)| {
        let caller = match caller {
            Caller::Function(function) => scope.function(function),
            _ => "[unknown callers]".into(),
        };
        Call {
            total: Some(counts.total),
            calls: Some(counts.calls),
            is_inlined: false,
            ends: [caller, scope.function(callee)],
        }
    });
    calls.collect()
}

/// The trace does not show how often an inlined function is entered, nor how long it takes.
fn inlined_calls(scope: &Scope, side: Side) -> impl Iterator<Item = Call> {
    let mut calls = BTreeMap::new();
    for (start, range) in scope.ranges() {
        let is_named = |frame: usize| match frame {
            0 => scope.part.has_function(start.function),
            _ => scope
                .part
                .names_inlined(start.function, range.frames[frame].inlined),
        };
        let mut counted = Vec::new();
        for callee in 1..range.frames.len() {
            let frames = [callee - 1, callee];
            if !is_named(frames[usize::from(side == Side::Callers)]) {
                continue;
            }
            let names = frames.map(|frame| scope.frame_name(start, range, frame));
            if !counted.contains(&names) {
                counted.push(names.clone());
                let ends = || frames.map(|frame| scope.frame(start, range, frame));
                let (total, _) = calls.entry(names).or_insert_with(|| (0, ends()));
                add(total, range.instructions);
            }
        }
    }
    calls.into_values().map(|(total, ends)| Call {
        total: Some(total).filter(|_| scope.unit == Unit::Instructions),
        calls: None,
        is_inlined: true,
        ends,
    })
}

/// A stack does not say from which site a call came, so these have no total.
fn calls_from_inlined_code(scope: &Scope) -> impl Iterator<Item = Call> {
    let mut calls = BTreeMap::new();
    for (&site, branch) in &scope.code.branches.0 {
        let Some(range) = scope.code.lines.at(site) else {
            continue;
        };
        let Some(frame @ 1..) = scope.part.first_frame(site.function, range) else {
            continue;
        };
        for (target, &taken) in &branch.targets {
            let is_tail_call = branch.kind == Kind::Jump && target.function != site.function;
            if is_tail_call || matches!(branch.kind, Kind::Call | Kind::IndirectCall) {
                let callee = target.function.in_any_build();
                let ends = || [scope.frame(site, range, frame), scope.function(callee)];
                let call = calls.entry((range.frames[frame].inlined, callee));
                add(&mut call.or_insert_with(|| (0, ends())).0, taken);
            }
        }
    }
    calls.into_values().map(|(calls, ends)| Call {
        total: None,
        calls: Some(calls),
        is_inlined: false,
        ends,
    })
}
