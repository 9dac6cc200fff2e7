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
mod text;

use branches::Branches;
use lines::Lines;
use loops::Blocks;
use names::Names;
use profile::Profile;
use section::{Section, grouped, sum};

use crate::dataset::read::{Dataset, RecordingRow};
use crate::error::Result;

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
    pub fn read(dataset: &Dataset, baseline: Option<&Dataset>, top: usize) -> Result<Self> {
        let mut names = Names::default();
        let profile = Profile::read(dataset, &mut names)?;
        let branches = Branches::read(dataset, &mut names)?;
        let blocks = Blocks::read(dataset, &mut names)?;
        let lines = Lines::read(dataset, &mut names)?;

        let rows = top.max(PAGE_ROWS);
        let mut sections = Vec::new();
        if let Some(baseline) = baseline {
            let before = Profile::read(baseline, &mut names)?;
            let mut changes = functions::changes(&before, &profile, &names, rows);
            if baseline.recordings().iter().any(|row| row.gaps > 0) {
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
        if recordings.iter().any(|row| row.gaps > 0) {
            sections.push(gaps::by_cause(dataset, &mut names, rows)?);
        }
        Ok(Self {
            title: match recordings {
                [only] => only.path.clone(),
                _ => counted(recordings.len() as u64, "recording"),
            },
            summary: summary(recordings),
            sections,
            top,
            names,
            profile,
        })
    }
}

fn summary(recordings: &[RecordingRow]) -> String {
    let total = |count: fn(&RecordingRow) -> u64| sum(recordings.iter().map(count));
    let decoded = total(|row| row.decoded_bytes);
    let bytes = sum([decoded, total(|row| row.undecoded_bytes)]);
    // Rounded down, so that 100% means all of it.
    let permille = (u128::from(decoded) * 1000).checked_div(bytes.into());
    let share = permille.map_or("no trace".to_owned(), |permille| {
        let (whole, tenth, bytes) = (permille / 10, permille % 10, counted(bytes, "byte"));
        format!("{whole}.{tenth}% of {bytes} of trace decoded")
    });
    format!(
        "{}, {} branches, {share}, {}",
        counted(total(|row| row.instructions), "instruction"),
        grouped(total(|row| row.branches)),
        counted(total(|row| row.gaps), "gap"),
    )
}

fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}
