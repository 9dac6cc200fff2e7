//! `list`.

use std::path::PathBuf;

use indicatif::HumanCount;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::choice::ChoiceOptions;
use super::output::{print, say};
use super::status::Status;
use crate::dataset::read::Choice;
use crate::dataset::{Catalog, Labels, RecordingRow, Totals};
use crate::error::Result;
use crate::settings::Spelled;
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  etm2parquet list out
  etm2parquet list out --since 7d --label build=nightly --json";

const HEADINGS: [&str; 10] = [
    "recording",
    "date",
    "host",
    "instructions",
    "branches",
    "gaps",
    "decoded",
    "labels",
    "filters",
    "path",
];
/// The columns that hold numbers.
const RIGHT_ALIGNED: std::ops::Range<usize> = 3..7;
/// Of a fingerprint: enough to choose it by.
const SHOWN_CHARACTERS: usize = 13;

/// Print a line for each recording of a dataset, oldest first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset's folder or s3:// URL
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// Print a JSON list, with an object for each recording
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: ChoiceOptions,
}

/// Programs parse it: add fields, but change none.
#[derive(Serialize)]
struct Listed<'a> {
    recording: &'a str,
    path: &'a str,
    recorded_at: Option<String>,
    host: Option<&'a str>,
    cpu_model: Option<&'a str>,
    duration: Option<u64>,
    labels: &'a Labels,
    #[serde(flatten)]
    totals: Totals,
    unverified_instructions: Option<u64>,
    options: &'a str,
    filters: String,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let mut catalog = [Catalog::open(&self.dataset)?];
        let damage = catalog[0]
            .entries
            .iter()
            .filter_map(|entry| entry.damage.as_ref());
        let damaged = damage
            .inspect(|error| say("error", &error.to_string()))
            .count();
        if let Some(warning) = Choice::from(self.choice).apply(&mut catalog)? {
            say("warning", &warning);
        }
        let sound = catalog[0]
            .entries
            .iter()
            .filter(|entry| entry.damage.is_none());
        let mut rows = Vec::from_iter(sound.map(|entry| &entry.marker.row));
        rows.sort_by_key(|row| (row.recorded_at, &row.path));
        print(&if self.json { json(&rows) } else { table(&rows) })?;
        Ok(if damaged > 0 {
            Status::Failed
        } else {
            Status::Done
        })
    }
}

fn recorded_at(row: &RecordingRow) -> Option<Timestamp> {
    Timestamp::from_microsecond(row.recorded_at?).ok()
}

fn json(rows: &[&RecordingRow]) -> String {
    let listed = rows.iter().map(|row| Listed {
        recording: &row.recording,
        path: &row.path,
        recorded_at: recorded_at(row).map(|time| time.to_string()),
        host: row.host.as_deref(),
        cpu_model: row.cpu_model.as_deref(),
        duration: row.duration,
        labels: &row.labels,
        totals: row.totals,
        unverified_instructions: row.unverified_instructions,
        options: &row.options,
        filters: Spelled(&row.options).filters(),
    });
    serde_json::to_string_pretty(&Vec::from_iter(listed)).expect("all keys are strings") + "\n"
}

fn cells(row: &RecordingRow, zone: &TimeZone) -> [String; HEADINGS.len()] {
    let date = recorded_at(row).map(|time| zone.to_datetime(time).strftime("%F %T").to_string());
    let labels = row
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let cells = [
        row.recording[..SHOWN_CHARACTERS].to_owned(),
        date.unwrap_or_default(),
        row.host.clone().unwrap_or_default(),
        HumanCount(row.totals.instructions).to_string(),
        HumanCount(row.totals.branches).to_string(),
        HumanCount(row.totals.gaps).to_string(),
        row.totals.share_decoded().unwrap_or_default(),
        Vec::from_iter(labels).join(" "),
        Spelled(&row.options).filters(),
        row.path.clone(),
    ];
    cells.map(|cell| {
        if cell.is_empty() {
            "-".into()
        } else {
            printable(&cell).to_string()
        }
    })
}

fn table(rows: &[&RecordingRow]) -> String {
    let zone = TimeZone::system();
    let mut lines = vec![HEADINGS.map(str::to_owned)];
    lines.extend(rows.iter().map(|row| cells(row, &zone)));
    let widths: [_; HEADINGS.len()] = std::array::from_fn(|column| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let mut text = String::new();
    for line in &lines {
        let pad = |(column, cell): (usize, &String)| {
            let room = " ".repeat(widths[column] - cell.chars().count());
            if RIGHT_ALIGNED.contains(&column) {
                room + cell
            } else {
                format!("{cell}{room}")
            }
        };
        text += Vec::from_iter(line.iter().enumerate().map(pad))
            .join("  ")
            .trim_end();
        text.push('\n');
    }
    text
}
