//! A profile of a dataset, as text or as a page.
//!
//! It never reads `branches`, `instructions` or `calls`, so its cost follows the size of the
//! program and not the length of the trace.

mod branches;
mod flow_graph;
mod functions;
mod gaps;
mod lines;
mod loops;
mod names;
mod page;
mod profile;
mod section;
mod sums;
mod text;

use branches::Branches;
use gaps::Losses;
use lines::Lines;
use loops::Blocks;
use names::Names;
pub use page::Page;
use profile::Profile;
use section::{Section, grouped, sum};
use sums::{Progress, sum_up};

use crate::dataset::Totals;
use crate::dataset::read::call_tree::CallTree;
use crate::dataset::read::{Dataset, RecordingRow};
use crate::error::Result;
use crate::schema::Table;
use crate::settings::Spelled;

/// The rows that a table of the page holds, unless more are asked for.
const PAGE_ROWS: usize = 2000;

/// Its `Display` is the report for a terminal.
pub struct Report {
    title: String,
    summary: String,
    sections: Vec<Section>,
    /// The rows of each section that a terminal shows.
    top: usize,
    names: Names,
    profile: Profile,
}

impl Report {
    /// The tables that it reads of a baseline.
    pub const BASELINE_TABLES: &[Table] = &[Table::Stacks];

    /// The tables that it reads, with or without a page.
    pub fn tables(with_page: bool) -> Vec<Table> {
        use Table::*;
        let page: &[_] = if with_page {
            &[Streams, Slices, Threads]
        } else {
            &[]
        };
        [&[Stacks, Edges, Blocks, Lines, Gaps], page].concat()
    }

    /// How many recordings `read` will tell its `progress` of.
    pub fn work(dataset: &Dataset, baseline: Option<&Dataset>) -> u64 {
        let has_gaps = dataset.recordings().iter().any(|row| row.totals.gaps > 0);
        let before = baseline.map_or(0, |baseline| baseline.recordings().len());
        (dataset.recordings().len() * (4 + usize::from(has_gaps)) + before) as u64
    }

    pub fn read(
        dataset: &Dataset,
        baseline: Option<&Dataset>,
        top: usize,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let mut names = Names::default();
        let tree: CallTree<_> = sum_up(dataset, &mut names, progress)?;
        let (shares, profile) = (tree.shares, Profile::new(tree));
        let branches = Branches::new(sum_up(dataset, &mut names, progress)?);
        let blocks = Blocks::new(sum_up(dataset, &mut names, progress)?);
        let lines: Lines = sum_up(dataset, &mut names, progress)?;

        let rows = top.max(PAGE_ROWS);
        let mut sections = Vec::new();
        if let Some(baseline) = baseline {
            let before = Profile::new(sum_up(baseline, &mut names, progress)?);
            let mut changes = functions::changes(&before, &profile, &names, rows);
            if baseline
                .recordings()
                .iter()
                .any(|row| row.totals.gaps > 0 || is_filtered(row))
            {
                changes.note += &format!(" The baseline has {}.", summary(baseline.recordings()));
            }
            sections.push(changes);
        }
        sections.extend([
            functions::hottest(&profile, &names, rows),
            blocks.hottest_loops(&branches, &names, &lines, rows),
            branches.least_biased(&names, &lines, rows),
            branches.indirect_calls(&names, &lines, rows),
        ]);
        let recordings = dataset.recordings();
        if recordings.iter().any(|row| row.totals.gaps > 0) {
            let losses: Losses = sum_up(dataset, &mut names, progress)?;
            sections.push(losses.by_cause(&names, rows));
        }
        Ok(Self {
            title: match recordings {
                [only] => only.path.clone(),
                _ => counted(recordings.len() as u64, "recording"),
            },
            summary: summary(recordings)
                + &(shares.sentence()).map_or(String::new(), |text| format!("\n{text}")),
            sections,
            top,
            names,
            profile,
        })
    }
}

fn is_filtered(row: &RecordingRow) -> bool {
    !Spelled(&row.options).filters().is_empty()
}

fn summary(recordings: &[RecordingRow]) -> String {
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

fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}
