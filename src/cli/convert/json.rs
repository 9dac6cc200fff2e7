//! The object that `--json` prints. Programs parse it: add fields, but change none.

use std::borrow::Cow;

use serde::Serialize;

use super::run::{Counts, Run};
use crate::batch::{Outcome, Report};
use crate::error::ErrorKind;

#[derive(Serialize)]
struct Batch<'a> {
    dataset: Cow<'a, str>,
    options: String,
    seconds: f64,
    interrupted: bool,
    #[serde(flatten)]
    counts: Counts,
    passed_over: usize,
    inputs: Vec<Input<'a>>,
    timings: Option<Vec<Timing>>,
    longest_chain_seconds: Option<f64>,
    usable_cores: Option<f64>,
}

/// Every field is always there, so that the list fits one schema.
#[derive(Default, Serialize)]
struct Input<'a> {
    path: Cow<'a, str>,
    outcome: &'static str,
    recording: Option<&'a str>,
    replaced: bool,
    replaced_because: Option<&'a str>,
    duplicate_of: Option<Cow<'a, str>>,
    error: Option<String>,
    error_kind: Option<&'static str>,
    warnings: &'a [String],
    instructions: Option<u64>,
    branches: Option<u64>,
    gaps: Option<u64>,
    decoded_bytes: Option<u64>,
    undecoded_bytes: Option<u64>,
    missing_binaries: Option<Vec<MissingBinary<'a>>>,
}

#[derive(Serialize)]
struct MissingBinary<'a> {
    dso: &'a str,
    build_id: Option<&'a str>,
    gaps: u64,
    bytes: u64,
}

#[derive(Serialize)]
struct Timing {
    stage: &'static str,
    serial: bool,
    cpu_seconds: f64,
}

fn input(report: &Report) -> Input<'_> {
    let totals = report.outcome.totals();
    let common = Input {
        path: report.path.to_string_lossy(),
        recording: report.recording.as_deref(),
        warnings: &report.warnings,
        instructions: totals.map(|totals| totals.instructions),
        branches: totals.map(|totals| totals.branches),
        gaps: totals.map(|totals| totals.gaps),
        decoded_bytes: totals.map(|totals| totals.decoded_bytes),
        undecoded_bytes: totals.map(|totals| totals.undecoded_bytes),
        ..Input::default()
    };
    match &report.outcome {
        Outcome::Converted {
            converted,
            replaced,
        } => {
            let missing = converted.missing_binaries.iter().map(|mend| MissingBinary {
                dso: &mend.dso,
                build_id: mend.build_id.as_deref(),
                gaps: mend.gaps,
                bytes: mend.bytes,
            });
            Input {
                outcome: "converted",
                replaced: replaced.is_some(),
                replaced_because: replaced.as_deref(),
                missing_binaries: Some(missing.collect()),
                ..common
            }
        }
        Outcome::Skipped(_) => Input {
            outcome: "skipped",
            ..common
        },
        Outcome::Duplicate { of } => Input {
            outcome: "duplicate",
            duplicate_of: Some(of.to_string_lossy()),
            ..common
        },
        Outcome::Failed(error) => Input {
            outcome: "failed",
            error: Some(error.to_string()),
            error_kind: Some(if error.kind() == ErrorKind::Output {
                "output"
            } else {
                "input"
            }),
            ..common
        },
    }
}

pub(super) fn render(run: &Run<'_>) -> String {
    let timings = run.engine.timings.stages();
    let timings = timings.map(|(stage, serial, time)| Timing {
        stage,
        serial,
        cpu_seconds: time.as_secs_f64(),
    });
    let batch = Batch {
        dataset: run.dataset.to_string_lossy(),
        options: run.engine.settings.spelled(),
        seconds: run.seconds,
        interrupted: run.summary.interrupted,
        counts: Counts::of(run.summary),
        passed_over: run.summary.passed_over,
        inputs: run.summary.reports.iter().map(input).collect(),
        timings: run.timings.then(|| timings.collect()),
        longest_chain_seconds: (run.timings)
            .then(|| run.engine.timings.longest_chain().as_secs_f64()),
        usable_cores: run.timings.then(|| run.engine.timings.usable_cores()),
    };
    serde_json::to_string_pretty(&batch).expect("all keys are strings") + "\n"
}
