//! Finds the code that a function's name stands for: its own, and its inlined copies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::listing::{FunctionId, Instruction, Listing};
use crate::dataset::read::name::function_name;
use crate::dataset::read::{Dataset, Row};
use crate::error::{Error, Result};
use crate::schema::Table;
use crate::spelling::{matching, suggestion};

/// How a function's cold part is named after it, in C and in C++.
const COLD_SUFFIXES: [&str; 2] = [".cold", " [clone .cold"];

pub struct Chosen {
    /// The whole names that were meant.
    names: BTreeSet<String>,
    /// The functions to list, and for each whether it only holds inlined copies.
    functions: BTreeMap<FunctionId, bool>,
    /// How many more there are, in which the code never ran.
    pub never_ran: usize,
}

/// A function with code of some name.
#[derive(Clone, Copy)]
struct Holder {
    is_inlined: bool,
    ran: bool,
}

impl Chosen {
    /// Code that never ran is chosen only if there is no other.
    pub fn find(dataset: &Dataset, typed: &str) -> Result<Self> {
        let mut known = BTreeSet::new();
        visit_names(dataset, |name, _, _| {
            if !known.contains(name) {
                known.insert(name.to_owned());
            }
        })?;
        let known = || known.iter().map(String::as_str);
        let meant = matching(typed, known());
        if meant.is_empty() {
            let nearest = suggestion(typed, known(), "etm2parquet report lists the hottest");
            let location = dataset.location().display();
            return Err(Error::usage(format!(
                "{location}: --function {typed:?} names no function. {nearest}"
            )));
        }
        let is_cold_part = |name: &&str| {
            let mut wholes = COLD_SUFFIXES
                .iter()
                .filter_map(|it| Some(&name[..name.find(it)?]));
            wholes.any(|whole| meant.binary_search(&whole).is_ok())
        };
        let names = meant.iter().copied().chain(known().filter(is_cold_part));
        let names = BTreeSet::from_iter(names.map(str::to_owned));

        let mut holders = BTreeMap::<FunctionId, Holder>::new();
        visit_names(dataset, |name, row, holder| {
            if names.contains(name) {
                let function = FunctionId {
                    dso: row.text(0).unwrap_or_default().to_owned(),
                    build_id: row.text(1).map(str::to_owned),
                    start: row.uint(2),
                };
                let known = holders.entry(function).or_insert(holder);
                known.is_inlined &= holder.is_inlined;
                known.ran |= holder.ran;
            }
        })?;
        let (all, any_ran) = (holders.len(), holders.values().any(|holder| holder.ran));
        holders.retain(|_, holder| holder.ran || !any_ran);
        Ok(Self {
            names,
            never_ran: all - holders.len(),
            functions: (holders.into_iter())
                .map(|(function, holder)| (function, holder.is_inlined))
                .collect(),
        })
    }

    pub fn functions(&self) -> Vec<FunctionId> {
        self.functions.keys().cloned().collect()
    }

    /// Leaves only the chosen code in the listings of `functions`, and puts the hottest first.
    pub fn narrow(&self, listings: &mut [Listing]) {
        for listing in listings.iter_mut() {
            if let (true, Ok(all)) = (self.functions[&listing.function], &mut listing.instructions)
            {
                all.retain(|instruction| self.inlined_names(instruction).next().is_some());
            }
        }
        listings.sort_by_cached_key(|listing| Reverse(listing.executions()));
    }

    /// The names of the inlined functions that a listing was narrowed to; none if it is whole.
    pub fn inlined_in<'a>(&'a self, listing: &'a Listing) -> BTreeSet<&'a str> {
        (listing.instructions.iter().flatten())
            .filter(|_| self.functions[&listing.function])
            .flat_map(|instruction| self.inlined_names(instruction))
            .collect()
    }

    fn inlined_names<'a>(&'a self, instruction: &'a Instruction) -> impl Iterator<Item = &'a str> {
        let calls = instruction.source.iter().flat_map(|source| &source.inlined);
        (calls.filter_map(|call| call.symbol.as_deref())).filter(|name| self.names.contains(*name))
    }
}

/// Visits every name with a row whose first columns are `dso`, `build_id` and a function's start.
fn visit_names(dataset: &Dataset, mut visit: impl FnMut(&str, &Row, Holder)) -> Result<()> {
    let holder = |is_inlined, row: &Row| Holder {
        is_inlined,
        ran: row.uint(3) > Some(0),
    };
    let columns = ["dso", "build_id", "address", "instructions", "symbol"];
    dataset.scan(Table::Symbols, &columns, |row| {
        let name = function_name(row.text(4), row.text(0), row.uint(2));
        visit(&name, row, holder(false, row));
        Ok(())
    })?;
    dataset.scan(
        Table::Blocks,
        &["dso", "build_id", "function", "executions"],
        |row| {
            if row.uint(2).is_none() {
                visit(
                    &function_name(None, row.text(0), None),
                    row,
                    holder(false, row),
                );
            }
            Ok(())
        },
    )?;
    let columns = ["dso", "build_id", "function", "executions", "inlined"];
    dataset.scan(Table::Lines, &columns, |row| {
        let names = row.list(4).filter_map(|call| call.text(0));
        names.for_each(|name| visit(name, row, holder(true, row)));
        Ok(())
    })
}
