//! `calls --id`: one call's tree, beside that of a typical call of its function.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::answer::{Answer, Request, Style};
use super::call::{Call, scan};
use super::spread::Spreads;
use super::tree::{Node, TreeBuilder};
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::profile::{Function, Names, Unit};
use crate::report::{Cell, Format, Section, counted, grouped};
use crate::schema::Table;
use crate::spelling::shortened;

const WIDEST_NAME: usize = 72;
const MAX_CALLERS: usize = 8;

pub fn of_one(request: &Request<'_>, id: u64) -> Result<Answer> {
    let (dataset, mut names) = (request.dataset, Names::default());
    let call = find(dataset, &mut names, id)?;

    let (mut all, mut others) = (Spreads::default(), Spreads::default());
    let is_other = |other: &Call| (other.recording, other.id) != (call.recording, call.id);
    all.add(&call);
    let unit = all.unit(request)?;
    scan(
        dataset,
        &mut names,
        |_| true,
        |row| {
            if row.function() == call.function {
                let other = Some(row.call()).filter(is_other);
                other.iter().for_each(|other| others.add(other));
            }
        },
    )?;
    let (median, mut typical) = (others.of(unit).percentile(50), None::<Call>);
    // Many calls can have the median time, since timestamps are coarse.
    let instructions = others.of(Unit::Instructions).percentile(50).unwrap_or(0);
    let distance = |call: &Call| call.instructions.abs_diff(instructions);
    scan(
        dataset,
        &mut names,
        |_| median.is_some(),
        |row| {
            if row.function() == call.function {
                let other = row.call();
                let is_median =
                    is_other(&other) && other.is_complete && other.length(unit) == median;
                if is_median && typical.is_none_or(|best| distance(&other) < distance(&best)) {
                    typical = Some(other);
                }
            }
        },
    )?;

    let roots = [Some(call), typical];
    let mut builders = roots.map(|root| root.map(|root| TreeBuilder::new(root, unit)));
    let is_wanted = |recording| {
        roots
            .iter()
            .flatten()
            .any(|root| root.recording == recording)
    };
    scan(dataset, &mut names, is_wanted, |row| {
        for builder in builders.iter_mut().flatten() {
            if builder.may_hold(row.id()) {
                builder.add(&row.call());
            }
        }
    })?;
    let trees = builders.map(|builder| builder?.tree);

    let callers = callers(dataset, &mut names, &call)?;
    let name = |function| match (request.style, names.function_name(function)) {
        (Style::ShortNames, name) => shortened(&name, WIDEST_NAME).into_owned(),
        (_, name) => name,
    };
    let mut summary = vec![place(dataset, &call)];
    if !callers.is_empty() {
        let named = Vec::from_iter(callers.iter().take(MAX_CALLERS).map(|&it| name(it)));
        let more = if callers.len() > MAX_CALLERS {
            " < …"
        } else {
            ""
        };
        summary.push(format!("Called from {}{more}", named.join(" < ")));
    }
    summary
        .extend(call.unseen().map(|ends| {
            format!("The trace lacks its {ends}, so it was at least as long as shown")
        }));
    summary.push(match typical {
        Some(typical) => format!(
            "The typical call is {}{}, whose length is the median of the function's {}",
            typical.id,
            match typical.recording == call.recording {
                true => String::new(),
                false => format!(" of {}", dataset.recordings()[typical.recording].path),
            },
            counted(others.of(unit).calls(), "other complete call")
        ),
        None => "The function has no other complete call to compare it with".to_owned(),
    });
    let roots = trees.each_ref().map(Option::as_ref);
    Ok(Answer {
        title: format!("Call {id} of {}", name(call.function)),
        summary,
        unit,
        sections: vec![section(request, unit, Pair(roots), call.function, name)],
        longest: None,
    })
}

fn find(dataset: &Dataset, names: &mut Names, id: u64) -> Result<Call> {
    let mut found = Vec::new();
    scan(
        dataset,
        names,
        |_| true,
        |row| {
            found.extend((row.id() == id).then(|| row.call()));
        },
    )?;
    let location = dataset.location().display();
    match &found[..] {
        [only] => Ok(*only),
        [] => Err(Error::usage(format!(
            "{location}: no call has the call_id {id}. --function lists a function's longest calls"
        ))),
        [first, ..] => Err(Error::usage(format!(
            "{location}: {} recordings have a call {id}. Choose one, as with --recording {}",
            grouped(found.len() as u64),
            dataset.recordings()[first.recording].recording
        ))),
    }
}

/// Such as `In perf.data, thread 7, at 12.000000345 s`.
fn place(dataset: &Dataset, call: &Call) -> String {
    let parts = [
        Some(format!("In {}", dataset.recordings()[call.recording].path)),
        call.tid.map(|tid| format!("thread {tid}")),
        call.start().map(|start| format!("at {start} s")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Innermost first.
fn callers(dataset: &Dataset, names: &mut Names, call: &Call) -> Result<Vec<Function>> {
    const COLUMNS: &[&str] = &[
        "dso",
        "build_id",
        "symbol",
        "function",
        "pid",
        "tid",
        "stack_id",
        "parent_id",
    ];
    let mut contexts = FxHashMap::default();
    dataset.chunks(1)[call.recording].scan(Table::Stacks, COLUMNS, |row| {
        if (row.int("pid"), row.int("tid")) == (call.pid, call.tid) {
            let context = (names.function(row, 0), row.int("parent_id"));
            contexts.insert(row.int("stack_id"), context);
        }
        Ok(())
    })?;
    let mut id = call.stack_id;
    let path = std::iter::from_fn(|| {
        let function;
        (function, id) = contexts.remove(&id)?;
        Some(function)
    });
    Ok(path.skip(1).collect())
}

/// One calling context, in the call and in the typical call.
#[derive(Clone, Copy)]
struct Pair<'a>([Option<&'a Node>; 2]);

impl<'a> Pair<'a> {
    fn callees(self) -> impl Iterator<Item = (Function, Self)> {
        let functions = self
            .0
            .into_iter()
            .flatten()
            .flat_map(|node| node.callees.keys());
        let pair = move |function| Self(self.0.map(|node| node?.callees.get(function)));
        (BTreeSet::from_iter(functions).into_iter())
            .map(move |function| (*function, pair(function)))
    }

    /// No callee's is greater.
    fn weight(self) -> (u64, u64) {
        let nodes = self.0.into_iter().flatten();
        (nodes.map(|node| (node.length, node.instructions)).max()).unwrap_or_default()
    }

    fn size(self) -> usize {
        1 + self.callees().map(|(_, pair)| pair.size()).sum::<usize>()
    }
}

/// The `top` heaviest contexts with their depths, each followed by its callees, heaviest first.
fn heaviest(root: Pair<'_>, function: Function, top: usize) -> Vec<(usize, Function, Pair<'_>)> {
    // A context's path has the rank of each of its frames, so paths sort into the order of the tree.
    let (mut met, mut taken) = (vec![(Vec::new(), function, root)], Vec::new());
    let mut next = BinaryHeap::from([(root.weight(), Reverse(0))]);
    while taken.len() < top
        && let Some((_, Reverse(index))) = next.pop()
    {
        let (path, function, pair) = met[index].clone();
        for (callee, pair) in pair.callees() {
            next.push((pair.weight(), Reverse(met.len())));
            met.push(([&path[..], &[taken.len()]].concat(), callee, pair));
        }
        taken.push(([&path[..], &[taken.len()]].concat(), function, pair));
    }
    taken.sort_by(|a, b| a.0.cmp(&b.0));
    let with_depth = |(path, function, pair): (Vec<_>, _, _)| (path.len() - 1, function, pair);
    taken.into_iter().map(with_depth).collect()
}

fn section(
    request: &Request<'_>,
    unit: Unit,
    root: Pair<'_>,
    function: Function,
    name: impl Fn(Function) -> String,
) -> Section {
    const COLUMNS: &[(&str, Format)] = &[
        ("length", Format::Count),
        ("typical length", Format::Count),
        ("calls", Format::Count),
        ("typical calls", Format::Count),
        ("instructions", Format::Count),
        ("typical instructions", Format::Count),
        ("depth", Format::Count),
        ("function", Format::Text),
    ];
    let row = |(depth, function, Pair(nodes)): (usize, Function, Pair<'_>)| {
        let fields: [fn(&Node) -> u64; 3] = [|it| it.length, |it| it.calls, |it| it.instructions];
        let counts = fields.map(|field| nodes.map(|node| Cell::from(node.map(field))));
        let indent = if request.style == Style::Json {
            0
        } else {
            2 * depth
        };
        let name = Cell::Text(" ".repeat(indent) + &name(function));
        Vec::from_iter(
            counts
                .into_iter()
                .flatten()
                .chain([(depth as u64).into(), name]),
        )
    };
    let note = format!(
        "Length is in {}. A row sums a function's calls from one caller, with their callees.",
        unit.name()
    );
    let rows = heaviest(root, function, request.top).into_iter().map(row);
    Section::new("tree", "Tree", note, COLUMNS, rows.collect()).out_of(root.size())
}
