//! `calls --function`: the spread of a function's calls, and the longest.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::{Answer, Request, Style};
use super::call::{Call, has_calls, scan};
use super::spread::{Spread, Spreads, UNITS, index_of};
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::profile::{Function, Names, Unit};
use crate::report::{Cell, Format, Section, counted, grouped};
use crate::schema::Table;
use crate::spelling::{matching, shortened, suggestion};

const WIDEST_BAR: u64 = 40;
const WIDEST_NAME: usize = 100;
/// Enough of a fingerprint for `--recording`.
const FINGERPRINT_CHARACTERS: usize = 13;

/// `None` if no call is of a function of that name.
pub fn of_function(request: &Request<'_>, typed: &str) -> Result<Option<Answer>> {
    let (dataset, mut names) = (request.dataset, Names::default());
    let functions = functions_in(dataset, &mut names)?;
    let meant = matching(typed, functions.iter().map(|(_, name)| name.as_str()));
    let chosen = functions
        .iter()
        .filter(|(_, name)| meant.contains(&name.as_str()));
    let chosen = FxHashSet::from_iter(chosen.map(|(function, _)| *function));

    let (mut spreads, mut threads) = (Spreads::default(), FxHashMap::default());
    let mut longest = UNITS.map(|unit| Longest::new(unit, request.top));
    scan(
        dataset,
        &mut names,
        |_| !chosen.is_empty(),
        |row| {
            if chosen.contains(&row.function()) {
                let call = row.call();
                let nth = threads
                    .entry((call.recording, call.pid, call.tid))
                    .or_insert(0);
                *nth += 1;
                spreads.add(&call);
                longest.iter_mut().for_each(|list| list.add(&call, *nth));
            }
        },
    )?;
    if spreads.calls == 0 {
        return Ok(None);
    }

    let unit = spreads.unit(request)?;
    let longest = longest[index_of(unit)].finish();
    let listing = Listing {
        request,
        names: &names,
        unit,
        median: spreads.of(unit).percentile(50),
        has_several_functions: chosen.len() > 1,
    };
    let width = match request.style {
        Style::ShortNames => WIDEST_NAME,
        _ => usize::MAX,
    };
    Ok(Some(Answer {
        title: match &meant[..] {
            [only] => shortened(only, width).into_owned(),
            _ => format!("{} functions named {}", meant.len(), typed.trim()),
        },
        summary: summary(&spreads, unit, threads.len()),
        unit,
        sections: vec![
            percentiles(&spreads).optional(),
            histogram(spreads.of(unit), unit).optional(),
            (listing.section(longest)).out_of((spreads.calls - spreads.unmeasured(unit)) as usize),
        ],
        longest: (longest.first()).map(|(call, _)| (call.id, fingerprint(dataset, call))),
    }))
}

/// The error for a name that `of_function` did not find. `dataset` has `stacks` and `lines`.
pub fn why_no_calls(dataset: &Dataset, typed: &str) -> Result<Error> {
    let mut names = Names::default();
    let functions = functions_in(dataset, &mut names)?;
    let mut inlined = BTreeSet::new();
    dataset.scan(Table::Lines, &["symbol", "inlined", "executions"], |row| {
        if let Some(host) = names.cell(row, 0).filter(|_| row.uint(2) > Some(0)) {
            let calls = row.list(1).filter_map(|call| names.cell(&call, 0));
            inlined.extend(calls.map(|callee| (callee, host)));
        }
        Ok(())
    })?;
    let meant = matching(typed, inlined.iter().map(|(callee, _)| names.text(*callee)));
    let hosts = inlined
        .iter()
        .filter(|(callee, _)| meant.contains(&names.text(*callee)));
    let hosts = BTreeSet::from_iter(hosts.map(|(_, host)| names.text(*host)));
    let location = dataset.location().display();
    Ok(Error::usage(if hosts.is_empty() {
        let known = functions.iter().map(|(_, name)| name.as_str());
        let remedy = suggestion(typed, known, "etm2parquet report lists the functions");
        format!("{location}: no call is of a function {typed:?}. {remedy}")
    } else {
        let hosts = hosts
            .iter()
            .take(5)
            .map(|host| format!("{:?}", shortened(host, WIDEST_NAME)));
        let hosts = Vec::from_iter(hosts).join(", ");
        format!(
            "{location}: {typed:?} ran only where it was inlined, so the trace shows no calls of \
             it. Choose a function that it is inlined into: {hosts}"
        )
    }))
}

/// Those that ran, each in any build and with its name.
fn functions_in(dataset: &Dataset, names: &mut Names) -> Result<Vec<(Function, String)>> {
    let mut functions = FxHashSet::default();
    for one in (dataset.chunks(1).iter()).filter(|one| has_calls(&one.recordings()[0])) {
        one.scan(
            Table::Stacks,
            &["dso", "build_id", "symbol", "function"],
            |row| {
                functions.insert(names.function(row, 0).in_any_build());
                Ok(())
            },
        )?;
    }
    let named = |function| (function, names.function_name(function));
    Ok(functions.into_iter().map(named).collect())
}

fn fingerprint(dataset: &Dataset, call: &Call) -> String {
    let whole = &dataset.recordings()[call.recording].recording;
    whole.chars().take(FINGERPRINT_CHARACTERS).collect()
}

fn summary(spreads: &Spreads, unit: Unit, threads: usize) -> Vec<String> {
    let (calls, threads) = (
        counted(spreads.calls, "call"),
        counted(threads as u64, "thread"),
    );
    let mut summary = vec![format!("{calls} in {threads}")];
    if let count @ 1.. = spreads.calls - spreads.of(Unit::Instructions).calls() {
        summary.push(format!(
            "The trace lacks the entry or the exit of {}. Those are left out of the spread, and \
             were at least as long as listed",
            grouped(count)
        ));
    }
    if let count @ 1.. = spreads.unmeasured(unit) {
        summary.push(format!(
            "The trace gives no {} for {}. --by instructions includes those",
            unit.name(),
            grouped(count)
        ));
    }
    summary
}

fn percentiles(spreads: &Spreads) -> Section {
    const COLUMNS: &[(&str, Format)] = &[
        ("unit", Format::Text),
        ("least", Format::Count),
        ("median", Format::Count),
        ("p90", Format::Count),
        ("p99", Format::Count),
        ("most", Format::Count),
        ("mean", Format::Count),
        ("total", Format::Count),
    ];
    let has_time = spreads.of(Unit::Nanoseconds).calls() >= spreads.of(Unit::Ticks).calls();
    let is_shown =
        |&unit: &Unit| spreads.of(unit).calls() > 0 && !(has_time && unit == Unit::Ticks);
    let row = |unit: Unit| {
        let spread = spreads.of(unit);
        let lengths = [0, 50, 90, 99, 100].map(|percent| Cell::from(spread.percentile(percent)));
        let (total, calls) = (spread.total(), i128::from(spread.calls()));
        let sums = [total.saturating_add(calls / 2) / calls, total].map(Cell::Integer);
        Vec::from_iter([unit.name().into()].into_iter().chain(lengths).chain(sums))
    };
    let note = "From entry to exit, with callees. Time includes sleeping and waiting for a CPU.";
    let rows = UNITS.into_iter().filter(is_shown).map(row).collect();
    Section::new("spread", "Spread", note, COLUMNS, rows)
}

/// A row for each power of two that has calls.
fn histogram(spread: &Spread, unit: Unit) -> Section {
    const COLUMNS: &[(&str, Format)] = &[
        ("from", Format::Count),
        ("to", Format::Count),
        ("calls", Format::Count),
        ("bar", Format::Text),
    ];
    let lengths = Vec::from_iter(spread.lengths());
    let bins = lengths.chunk_by(|a, b| a.0.leading_zeros() == b.0.leading_zeros());
    let calls = |bin: &[(u64, u64)]| bin.iter().map(|(_, calls)| calls).sum::<u64>();
    let most = bins.clone().map(calls).max().unwrap_or(1);
    let row = |bin: &[(u64, u64)]| {
        let bar = "#".repeat((calls(bin) * WIDEST_BAR).div_ceil(most) as usize);
        let (first, last) = (bin[0].0, bin[bin.len() - 1].0);
        vec![
            first.into(),
            last.into(),
            calls(bin).into(),
            Cell::Text(bar),
        ]
    };
    let note = format!("Calls by their length in {}.", unit.name());
    Section::new(
        "histogram",
        "Histogram",
        note,
        COLUMNS,
        bins.map(row).collect(),
    )
}

/// The longest calls in one unit, each with its number among its thread's.
struct Longest {
    unit: Unit,
    top: usize,
    calls: Vec<(Call, u64)>,
    /// No shorter call can be among them.
    floor: Option<u64>,
}

impl Longest {
    fn new(unit: Unit, top: usize) -> Self {
        Self {
            unit,
            top,
            calls: Vec::new(),
            floor: Some(0),
        }
    }

    fn add(&mut self, call: &Call, nth: u64) {
        if call.length(self.unit) >= self.floor {
            self.calls.push((*call, nth));
            if self.calls.len() / 2 >= self.top {
                let unit = self.unit;
                self.floor = self.finish().last().and_then(|(call, _)| call.length(unit));
            }
        }
    }

    /// Timestamps are coarse, so instructions decide between equal times.
    fn finish(&mut self) -> &[(Call, u64)] {
        (self.calls).sort_by_key(|(call, _)| Reverse((call.length(self.unit), call.instructions)));
        self.calls.truncate(self.top);
        &self.calls
    }
}

struct Listing<'a> {
    request: &'a Request<'a>,
    names: &'a Names,
    unit: Unit,
    median: Option<u64>,
    has_several_functions: bool,
}

impl Listing<'_> {
    fn section(&self, calls: &[(Call, u64)]) -> Section {
        const COLUMNS: &[(&str, Format)] = &[
            ("call_id", Format::Id),
            ("length", Format::Count),
            ("times median", Format::Mean),
            ("instructions", Format::Count),
            ("tid", Format::Id),
            ("nth", Format::Count),
            ("start", Format::Text),
            ("unseen", Format::Text),
            ("recording", Format::Text),
            ("function", Format::Text),
        ];
        let note = format!(
            "Length is in {}. nth counts the thread's calls from 1, as they end.",
            self.unit.name()
        );
        let rows = calls.iter().map(|(call, nth)| self.row(call, *nth));
        Section::new("longest", "Longest calls", note, COLUMNS, rows.collect())
    }

    fn row(&self, call: &Call, nth: u64) -> Vec<Cell> {
        let (dataset, length) = (self.request.dataset, call.length(self.unit));
        // A program gets every column, and a reader those that differ from row to row.
        let only_if = |differs: bool, cell: Cell| match differs || self.request.style == Style::Json
        {
            true => cell,
            false => Cell::Empty,
        };
        let function = Cell::name(self.names.function_name(call.function), None);
        vec![
            call.id.into(),
            length.into(),
            Cell::ratio(length.unwrap_or(0), self.median.unwrap_or(0)),
            call.instructions.into(),
            call.tid.into(),
            nth.into(),
            call.start().into(),
            call.unseen().map(str::to_owned).into(),
            only_if(
                dataset.recordings().len() > 1,
                Cell::Text(fingerprint(dataset, call)),
            ),
            only_if(self.has_several_functions, function),
        ]
    }
}
