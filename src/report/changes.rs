//! How a profile differs from a baseline's: by function, by inlined function and by line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::lines::{Heat, by_inlined_function, by_line};
use super::scope::Scope;
use super::section::{Cell, Format, Link, Section, grouped};
use crate::dataset::read::name::file_name;
use crate::profile::{Binary, Function, add};

/// The index of each side in a pair.
const BEFORE: usize = 0;
const AFTER: usize = 1;

pub struct Comparison<'a> {
    /// The baseline, then the dataset.
    pub sides: [Scope<'a>; 2],
    /// The baseline's counts are multiplied by the first and divided by the second.
    pub scale: (u64, u64),
}

#[derive(Default)]
struct Change {
    weight: [u64; 2],
    calls: [u64; 2],
    instructions: [u64; 2],
    is_in_baseline: bool,
    /// What it is called, in the dataset if it is there.
    names: Vec<Cell>,
}

impl Comparison<'_> {
    pub fn sections(&self) -> [Section; 3] {
        let functions = self.by_function();
        let differs = |change: &Change| self.growth(change.instructions) != 0;
        let changed = functions.iter().filter(|(_, change)| differs(change));
        let lines = self.lines(&changed.map(|(name, _)| name.as_str()).collect());
        [self.functions(functions), self.inlined(), lines]
    }

    fn by_function(&self) -> BTreeMap<String, Change> {
        let builds = |scope: &Scope| -> HashSet<Binary> {
            scope.stacks.functions.keys().map(|it| it.binary).collect()
        };
        let common_builds = &builds(&self.sides[BEFORE]) & &builds(&self.sides[AFTER]);
        let mut changes = BTreeMap::<_, Change>::new();
        for (
            side,
            Scope {
                stacks,
                part,
                names,
                ..
            },
        ) in self.sides.iter().enumerate()
        {
            for (&function, counts) in stacks
                .functions
                .iter()
                .filter(|it| part.has_function(*it.0))
            {
                // An address means nothing in another build, so there the unnamed are one row.
                let (name, link) = match function.symbol {
                    None if !common_builds.contains(&function.binary) => (
                        format!("{} (unnamed)", names.binary_name(function.binary)),
                        None,
                    ),
                    _ => (
                        names.function_name(function),
                        Some(Link::Function(function)),
                    ),
                };
                let change = changes.entry(name.clone()).or_default();
                add(&mut change.weight[side], counts.own.weight);
                add(&mut change.calls[side], counts.own.calls);
                add(&mut change.instructions[side], counts.own.instructions);
                change.is_in_baseline |= side == BEFORE;
                change.names = vec![Cell::name(name, link.filter(|_| side == AFTER))];
            }
        }
        changes
    }

    fn functions(&self, changes: BTreeMap<String, Change>) -> Section {
        let side = |side: usize| changes.values().map(move |change| change.weight[side]);
        let totals = [BEFORE, AFTER].map(|it| crate::profile::sum(side(it)));
        let before = self.scaled(totals[BEFORE]);
        let note = format!(
            "{} in the function itself. In all: {} before, {} after ({}).",
            self.sides[AFTER].measure(),
            grouped(before),
            grouped(totals[AFTER]),
            Cell::ratio(self.growth(totals), before).shown(Format::Growth),
        );
        const COLUMNS: &[(&str, Format)] = &[
            ("change", Format::Change),
            ("change %", Format::Growth),
            ("before", Format::Count),
            ("after", Format::Count),
            ("calls", Format::Change),
            ("function", Format::Text),
        ];
        let with_calls = |mut change: Change| {
            change
                .names
                .insert(0, Cell::Integer(self.growth(change.calls)));
            change
        };
        let (rows, all) = self.rows(changes.into_values().map(with_calls));
        Section::new("changes", "Changes from the baseline", note, COLUMNS, rows).out_of(all)
    }

    fn inlined(&self) -> Section {
        let mut changes = BTreeMap::<_, Change>::new();
        for (side, scope) in self.sides.iter().enumerate() {
            for (symbol, heat) in by_inlined_function(scope) {
                changes.entry(symbol).or_default().count(side, scope, &heat);
            }
        }
        let note = "Instructions of its own and of the library code that is inlined in it.";
        self.by_source(
            "inlined_changes",
            "Inlined functions that changed",
            note,
            changes,
        )
    }

    /// An edit moves the lines below it. Leaving out the functions that ran the same number of
    /// instructions on both sides hides most of that.
    fn lines(&self, changed: &HashSet<&str>) -> Section {
        let mut changes = BTreeMap::<_, (bool, Change)>::new();
        for (side, scope) in self.sides.iter().enumerate() {
            let has_changed = |function: &Function| {
                !scope.part.has_function(*function)
                    || changed.contains(&*scope.names.function_name(*function))
            };
            for (at, heat) in by_line(scope) {
                let line = (file_name(scope.names.text(at.file)), at.line);
                let (is_listed, change) = changes.entry(line).or_default();
                *is_listed |= heat.is_in(has_changed);
                change.count(side, scope, &heat);
            }
        }
        let changes = changes.into_iter().filter(|(_, (is_listed, _))| *is_listed);
        let changes = changes.map(|(line, (_, change))| (line, change)).collect();
        let note = "Instructions, with inlined library code. Lines are matched by file name and \
                    number, which an edit may move.";
        self.by_source("line_changes", "Lines that changed", note, changes)
    }

    fn by_source<K>(
        &self,
        id: &'static str,
        title: &'static str,
        note: &str,
        changes: BTreeMap<K, Change>,
    ) -> Section {
        const COLUMNS: &[(&str, Format)] = &[
            ("change", Format::Change),
            ("change %", Format::Growth),
            ("before", Format::Count),
            ("after", Format::Count),
            ("source", Format::Text),
            ("function", Format::Text),
        ];
        // Without DWARF on one side, everything would look new or gone.
        let has_lines = self.sides.iter().all(|side| !side.code.lines.0.is_empty());
        let (rows, all) = self.rows(changes.into_values().filter(|_| has_lines));
        Section::new(id, title, note, COLUMNS, rows)
            .out_of(all)
            .optional()
    }

    /// The rows of the greatest changes, and the number of all.
    fn rows(&self, changes: impl Iterator<Item = Change>) -> (Vec<Vec<Cell>>, usize) {
        let differs = |it: &Change| self.growth(it.weight) != 0 || self.growth(it.calls) != 0;
        let mut changes = Vec::from_iter(changes.filter(differs));
        changes.sort_by_key(|change| Reverse(self.growth(change.weight).abs()));
        let all = changes.len();
        let rows = changes
            .into_iter()
            .take(self.sides[AFTER].rows)
            .map(|change| {
                let (growth, before) = (
                    self.growth(change.weight),
                    self.scaled(change.weight[BEFORE]),
                );
                let share = match change.is_in_baseline {
                    true => Cell::ratio(growth, before),
                    false => Cell::New,
                };
                let counts = [
                    Cell::Integer(growth),
                    share,
                    before.into(),
                    change.weight[AFTER].into(),
                ];
                counts.into_iter().chain(change.names).collect()
            });
        (rows.collect(), all)
    }

    /// To the nearest whole number.
    fn scaled(&self, before: u64) -> u64 {
        let (times, over) = (u128::from(self.scale.0), u128::from(self.scale.1));
        u64::try_from((u128::from(before) * times + over / 2) / over).unwrap_or(u64::MAX)
    }

    fn growth(&self, [before, after]: [u64; 2]) -> i128 {
        i128::from(after) - i128::from(self.scaled(before))
    }
}

impl Change {
    fn count(&mut self, side: usize, scope: &Scope, heat: &Heat) {
        add(&mut self.weight[side], heat.with_library);
        self.is_in_baseline |= side == BEFORE;
        self.names = vec![heat.line(scope), heat.function(scope)];
        for cell in self.names.iter_mut().filter(|_| side == BEFORE) {
            // The page has only the dataset's code.
            if let Cell::Name(name) = cell {
                name.link = None;
            }
        }
    }
}
