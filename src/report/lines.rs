//! The hot inlined functions and the hot source lines.
//!
//! Optimised C++ spends most of its instructions on lines of the standard library's headers, which
//! say little. So both tables rank by the user's own code together with what is inlined there from
//! a library.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::scope::Scope;
use super::section::{Cell, Format, Section};
use crate::profile::{Function, Place, Range, SourceLine, Text, add};

/// The instructions of an inlined function or of a line.
#[derive(Default)]
pub struct Heat<'a> {
    own: u64,
    pub with_library: u64,
    /// With all that is inlined in it.
    total: u64,
    /// The functions that hold copies of it, in any build.
    hosts: BTreeSet<Function>,
    /// Its hottest range, and the index of its frame there.
    pub hottest: Option<(Place, &'a Range, usize)>,
}

impl<'a> Heat<'a> {
    fn count(&mut self, start: Place, range: &'a Range, frame: usize) {
        let is_innermost = frame + 1 == range.frames.len();
        let part = |counts: bool| range.instructions * u64::from(counts);
        add(&mut self.own, part(is_innermost));
        add(
            &mut self.with_library,
            part(is_innermost || frame == range.own_frame()),
        );
        add(&mut self.total, range.instructions);
        self.hosts.insert(start.function.in_any_build());
        if (self.hottest).is_none_or(|(_, hottest, _)| hottest.instructions < range.instructions) {
            self.hottest = Some((start, range, frame));
        }
    }

    pub fn line(&self, scope: &Scope) -> Cell {
        let line =
            |(start, range, frame): (_, &Range, usize)| scope.line(start, range.frames[frame].at);
        self.hottest.map_or(Cell::Empty, line)
    }

    pub fn function(&self, scope: &Scope) -> Cell {
        (self.hottest).map_or(Cell::Empty, |(start, range, frame)| {
            scope.frame(start, range, frame)
        })
    }

    /// Whether one of the functions that hold it passes the test.
    pub fn is_in(&self, test: impl FnMut(&Function) -> bool) -> bool {
        self.hosts.iter().any(test)
    }
}

pub fn by_inlined_function<'a>(scope: &Scope<'a>) -> BTreeMap<Text, Heat<'a>> {
    let mut functions = BTreeMap::<_, Heat>::new();
    for (start, range) in scope.ranges() {
        let first = scope.part.first_frame(start.function, range).unwrap_or(0);
        for (index, frame) in range.frames.iter().enumerate().skip(first) {
            // A function that is inlined in itself counts once.
            let is_repeated =
                (range.frames[index + 1..].iter()).any(|it| it.inlined == frame.inlined);
            if let Some(symbol) = frame.inlined.filter(|_| !is_repeated) {
                functions
                    .entry(symbol)
                    .or_default()
                    .count(start, range, index);
            }
        }
    }
    functions
}

pub fn by_line<'a>(scope: &Scope<'a>) -> BTreeMap<SourceLine, Heat<'a>> {
    let mut lines = BTreeMap::<_, Heat>::new();
    for (start, range) in scope.ranges() {
        let first = scope.part.first_frame(start.function, range).unwrap_or(0);
        // In a library's function that `--function` names, the lines are the library's.
        let frame = Some(range.own_frame()).filter(|&own| own >= first);
        let frame = frame.unwrap_or(range.frames.len() - 1);
        if let Some(at) = range.frames[frame].at.filter(|at| at.line > 0) {
            lines.entry(at).or_default().count(start, range, frame);
        }
    }
    lines
}

pub fn hottest_inlined(scope: &Scope) -> Section {
    let mut functions = Vec::from_iter(by_inlined_function(scope).into_values());
    functions.sort_by_key(|heat| Reverse((heat.with_library, heat.total)));
    let rows = functions.iter().take(scope.rows).map(|heat| {
        let host = heat
            .hottest
            .map(|(start, ..)| scope.function(start.function));
        let mut host = host.unwrap_or(Cell::Empty);
        if let (Cell::Name(name), others @ 1..) = (&mut host, heat.hosts.len() - 1) {
            name.suffix = format!(" and {others} more");
        }
        vec![
            heat.own.into(),
            heat.with_library.into(),
            Cell::ratio(heat.with_library, scope.stacks.all.instructions),
            heat.total.into(),
            heat.line(scope),
            host,
            heat.function(scope),
        ]
    });
    Section::new(
        "inlined",
        "Hot inlined functions",
        "Instructions of its own, with the library code inlined in it, and with all that is.",
        &[
            ("self", Format::Count),
            ("with library", Format::Count),
            ("share", Format::Share),
            ("total", Format::Count),
            ("source", Format::Text),
            ("inlined in", Format::Text),
            ("function", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(functions.len())
    .optional()
}

pub fn hottest_lines(scope: &Scope) -> Section {
    let mut lines = Vec::from_iter(by_line(scope).into_values());
    lines.sort_by_key(|heat| Reverse(heat.with_library));
    let rows = lines.iter().take(scope.rows).map(|heat| {
        vec![
            heat.own.into(),
            heat.with_library.into(),
            Cell::ratio(heat.with_library, scope.stacks.all.instructions),
            heat.line(scope),
            heat.function(scope),
        ]
    });
    Section::new(
        "lines",
        "Hot lines",
        "Instructions of the line itself, and with the library code that is inlined there.",
        &[
            ("self", Format::Count),
            ("with library", Format::Count),
            ("share", Format::Share),
            ("source", Format::Text),
            ("function", Format::Text),
        ],
        rows.collect(),
    )
    .out_of(lines.len())
    .optional()
}
