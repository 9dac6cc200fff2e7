//! The instructions of the hottest functions, with their counts.

use serde::Serialize;

use super::links::Links;
use super::table::Name;
use crate::annotate::{self, FunctionId, Instruction, Listing, Outcomes};
use crate::binary::SearchPaths;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::profile::{Function, Lines, Place, Range};
use crate::report::scope::Scope;
use crate::report::section::grouped;

/// In all listings. Each takes about 60 bytes of the page.
const MAX_INSTRUCTIONS: usize = 100_000;
/// Of a longer function, only the instructions that ran are listed.
const MAX_WHOLE: usize = 2000;
/// How many of an indirect branch's targets are named, and in how many characters each.
const MAX_TARGETS: usize = 4;
const TARGET_WIDTH: usize = 48;

/// In the order of [`Links::listed`].
#[derive(Serialize)]
pub struct Disassembly(Vec<Code>);

#[derive(Serialize)]
struct Code {
    #[serde(flatten)]
    name: Name,
    binary: String,
    /// Why there are no rows, or why they may not be what ran.
    note: Option<String>,
    rows: Vec<Row>,
}

/// The address in hex, executions, text, a branch's outcomes, the user's own line, and whether
/// instructions are left out before it.
#[derive(Serialize)]
struct Row(String, u64, String, String, Option<(usize, u32)>, u8);

impl Disassembly {
    pub fn read(
        dataset: &Dataset,
        scope: &Scope,
        lines: &Lines,
        search: &SearchPaths,
        links: &mut Links,
    ) -> Result<Self> {
        let (names, functions) = (scope.names, links.listed.clone());
        let text = |text: Option<_>| text.map(|text| names.text(text).to_owned());
        let ids = Vec::from_iter(functions.iter().map(|function| FunctionId {
            dso: text(function.binary.dso).unwrap_or_default(),
            build_id: text(function.binary.build_id),
            start: function.start,
        }));
        let mut room = MAX_INSTRUCTIONS;
        let code = |(function, listing): (Function, Listing)| {
            let rows = listing.instructions.and_then(|instructions| {
                let rows = rows(function, instructions, lines, links);
                let too_long =
                    "The page has no room for this function. See it with etm2parquet annotate";
                room = room.checked_sub(rows.len()).ok_or(too_long)?;
                Ok(rows)
            });
            Code {
                name: Name::new(&names.function_name(function), "", None),
                binary: names.binary_name(function.binary).to_owned(),
                note: rows.as_ref().err().cloned().or(listing.caveat),
                rows: rows.unwrap_or_default(),
            }
        };
        let listings = annotate::listings(dataset, &ids, search)?;
        Ok(Self(
            functions.into_iter().zip(listings).map(code).collect(),
        ))
    }

    pub fn disassembled(&self) -> usize {
        self.0.iter().filter(|code| !code.rows.is_empty()).count()
    }
}

fn rows(
    function: Function,
    mut instructions: Vec<Instruction>,
    lines: &Lines,
    links: &mut Links,
) -> Vec<Row> {
    if instructions.len() > MAX_WHOLE {
        instructions.retain(|instruction| instruction.executions > 0);
    }
    let mut next = None;
    let row = |instruction: Instruction| {
        let address = instruction.address;
        let expected = next.replace(address.wrapping_add(instruction.size.into()));
        let range = lines.at(Place::new(function, address));
        let target = instruction
            .target
            .map(|it| format!(" <{}>", it.spelled(TARGET_WIDTH)));
        Row(
            format!("{address:x}"),
            instruction.executions,
            instruction.text + &target.unwrap_or_default(),
            instruction
                .outcomes
                .as_ref()
                .map(outcomes)
                .unwrap_or_default(),
            links.line(range.and_then(Range::own_line)),
            expected.is_some_and(|expected| expected != address).into(),
        )
    };
    instructions.into_iter().map(row).collect()
}

fn outcomes(outcomes: &Outcomes) -> String {
    let targets = if outcomes.is_return {
        &[]
    } else {
        &outcomes.targets[..]
    };
    let named = targets.iter().take(MAX_TARGETS);
    let named = named.map(|it| {
        format!(
            "{} to {}",
            grouped(it.taken),
            it.place.spelled(TARGET_WIDTH)
        )
    });
    let others = targets
        .len()
        .checked_sub(MAX_TARGETS)
        .filter(|&more| more > 0);
    let parts = [outcomes.to_string()].into_iter().chain(named);
    let parts = parts.chain(others.map(|more| format!("and {more} more")));
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(", ")
}
