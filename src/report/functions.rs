//! The hot functions.

use std::cmp::Reverse;

use super::scope::Scope;
use super::section::{Cell, Format, Section};

pub fn hottest(scope: &Scope) -> Section {
    let mut functions = Vec::from_iter(&scope.stacks.functions);
    functions.retain(|(function, _)| scope.part.has_function(**function));
    functions.sort_by_key(|(_, counts)| Reverse((counts.own.weight, counts.total)));
    let all = scope.stacks.all.weight;
    let rows = functions.iter().take(scope.rows);
    let rows = rows.map(|&(&function, counts)| {
        vec![
            counts.own.weight.into(),
            Cell::ratio(counts.own.weight, all),
            counts.total.into(),
            Cell::ratio(counts.total, all),
            counts.own.calls.into(),
            scope.names.binary_name(function.binary).into(),
            scope.function(function),
        ]
    });
    Section::new(
        "functions",
        "Hot functions",
        format!(
            "{} in the function itself, and with its callees.",
            scope.measure()
        ),
        &[
            ("self", Format::Count),
            ("self %", Format::Share),
            ("total", Format::Count),
            ("total %", Format::Share),
            ("calls", Format::Count),
            ("binary", Format::Text),
            ("function", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(functions.len())
}
