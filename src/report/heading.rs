//! The sentences above the tables, which say what they cover.

use super::scope::Scope;
use super::section::{Cell, Format, counted, grouped};
use crate::dataset::Totals;
use crate::dataset::read::{Dataset, RecordingRow};
use crate::profile::{Threads, Unit, sum};
use crate::settings::Spelled;
use crate::spelling::shortened;

/// A recording is poorly decoded if more than one byte in this many is not.
const POOR: u64 = 20;
const MAX_NAMED: usize = 5;
const NAME_WIDTH: usize = 80;

pub fn title(recordings: &[RecordingRow]) -> String {
    match recordings {
        [only] => only.path.clone(),
        _ => counted(recordings.len() as u64, "recording"),
    }
}

fn is_filtered(row: &RecordingRow) -> bool {
    !Spelled(&row.options).filters().is_empty()
}

pub fn totals(recordings: &[RecordingRow]) -> String {
    let totals = Totals::sum(recordings.iter().map(|row| row.totals));
    let bytes = counted(
        totals.decoded_bytes.saturating_add(totals.undecoded_bytes),
        "byte",
    );
    let share = (totals.share_decoded()).map_or("no trace".to_owned(), |share| {
        format!("{share} of {bytes} of trace decoded")
    });
    let filtered = match (
        recordings,
        recordings.iter().filter(|row| is_filtered(row)).count(),
    ) {
        (_, 0) => String::new(),
        ([only], _) => format!(", filtered with {}", Spelled(&only.options).filters()),
        (_, count) => format!(", {} filtered", counted(count as u64, "recording")),
    };
    let unverified = match sum(recordings
        .iter()
        .filter_map(|row| row.unverified_instructions))
    {
        0 => String::new(),
        count => format!(", {} in unverified binaries", counted(count, "instruction")),
    };
    format!(
        "{}, {} branches, {share}, {}{filtered}{unverified}",
        counted(totals.instructions, "instruction"),
        grouped(totals.branches),
        counted(totals.gaps, "gap"),
    )
}

/// `None` unless a recording is poorly decoded.
pub fn poor_decoding(recordings: &[RecordingRow]) -> Option<String> {
    let is_poor =
        |row: &&RecordingRow| row.totals.undecoded_bytes > row.totals.decoded_bytes / (POOR - 1);
    let poor = Vec::from_iter(recordings.iter().filter(is_poor));
    let share = Totals::sum(poor.iter().map(|row| row.totals)).share_decoded()?;
    let which = match (&poor[..], recordings.len()) {
        (_, 1) => String::new(),
        ([only], _) => format!(" of {}", only.path),
        _ => format!(" of {}", counted(poor.len() as u64, "recording")),
    };
    Some(format!(
        "Only {share} of the trace{which} was decoded, so much of what ran is missing here."
    ))
}

/// What the options choose, and what of that the tables cannot show.
pub fn part(scope: &Scope, options: &[String], threads: Option<&Threads>) -> Vec<String> {
    let Scope {
        stacks, part, code, ..
    } = scope;
    let share = |part: u64, whole: u64| Cell::ratio(part, whole).shown(Format::Share);
    let chosen = stacks
        .functions
        .iter()
        .filter(|it| part.has_function(*it.0));
    let mut weight = sum(chosen.map(|(_, counts)| counts.own.weight));
    if scope.unit == Unit::Instructions {
        let inlined = scope
            .ranges()
            .filter(|(start, _)| !part.has_function(start.function));
        weight = sum(inlined.map(|(_, range)| range.instructions).chain([weight]));
    }
    let all = sum([stacks.all.weight, stacks.left_out.weight]);
    let amount = format!("{} {}", grouped(weight), scope.unit.name());
    let mut lines = Vec::from_iter(match &options.join(" ")[..] {
        "" if scope.unit == Unit::Instructions => None,
        "" => Some(format!("{amount} in all")),
        options => Some(format!(
            "Only {options}: {amount}, {} of all",
            share(weight, all)
        )),
    });
    if scope.unit != Unit::Instructions {
        lines.push("Inlined functions, lines and loops are in instructions all the same".into());
    }
    if let Some(names) = part.function_names().filter(|names| names.len() > 1) {
        lines.push(format!(
            "{} functions have that name: {}",
            names.len(),
            listed(names.iter())
        ));
    }
    if let Some(names) = threads
        .map(|it| &it.other_names)
        .filter(|it| !it.is_empty())
    {
        lines.push(format!(
            "That includes what those threads ran as {}",
            listed(names.iter())
        ));
    }
    let unproved = stacks
        .functions
        .iter()
        .filter(|it| code.unproved.contains(it.0));
    if let unproved @ 1.. = sum(unproved.map(|(_, counts)| counts.own.instructions)) {
        lines.push(format!(
            "Inlined functions, lines, loops and branches lack {} of these threads' instructions, in \
             functions that other threads ran too. Convert with --tid to see those",
            share(unproved, stacks.all.instructions)
        ));
    }
    lines
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = if names.len() > MAX_NAMED { "; …" } else { "" };
    let names = names
        .take(MAX_NAMED)
        .map(|name| shortened(name, NAME_WIDTH));
    Vec::from_iter(names).join("; ") + more
}

/// `recordings` are how many the dataset and the baseline have.
pub fn baseline(baseline: &Dataset, recordings: (u64, u64), is_scaled: bool) -> String {
    let (location, rows) = (baseline.location().display(), baseline.recordings());
    let scaling = match recordings {
        (after, before) if after == before => String::new(),
        (after, before) if is_scaled => format!("; its counts are scaled by {after}/{before}"),
        _ => "; it has another number of recordings, which --scale-baseline allows for".into(),
    };
    format!(
        "Baseline: {location} ({}): {}{scaling}",
        title(rows),
        totals(rows)
    )
}
