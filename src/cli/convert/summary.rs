//! The few lines that end a conversion.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use indicatif::{HumanBytes, HumanCount};

use super::run::{Counts, Run};
use crate::batch::{Outcome, Totals};
use crate::cli::output::{FRAGMENT_TIME, counted};
use crate::pipeline::{Converted, Timings};
use crate::text::printable;

const MAX_BINARIES_NAMED: usize = 5;

pub(super) fn render(run: &Run<'_>) -> String {
    let reports = &run.summary.reports;
    let converted = reports.iter().filter_map(|report| match &report.outcome {
        Outcome::Converted { converted, .. } => Some(converted),
        _ => None,
    });
    let converted: Vec<_> = converted.collect();
    let totals: Vec<_> = reports
        .iter()
        .filter_map(|report| report.outcome.totals())
        .collect();

    let mut lines = vec![outcomes(run)];
    if !converted.is_empty() {
        lines.push(rows(run, &converted));
    }
    lines.extend(fragment_times(&converted));
    lines.extend(unverified(&converted));
    lines.extend(undecoded(&totals));
    lines.extend(missing_binaries(&converted));
    lines.extend(reports.iter().filter_map(|report| match &report.outcome {
        Outcome::Converted {
            replaced: Some(reason),
            ..
        } => Some(format!("Replaced: {} ({reason})", report.path.display())),
        _ => None,
    }));
    let failed = reports
        .iter()
        .filter(|report| matches!(report.outcome, Outcome::Failed(_)));
    lines.extend(failed.map(|report| format!("Failed: {}", report.path.display())));
    if run.timings {
        lines.extend(timings(&run.engine.timings));
    }
    if !converted.is_empty() {
        lines.extend(next_steps(run.dataset));
    }
    lines
        .iter()
        .map(|line| format!("{}\n", printable(line)))
        .collect()
}

fn outcomes(run: &Run<'_>) -> String {
    let Counts {
        converted,
        skipped,
        duplicate,
        failed,
    } = Counts::of(run.summary);
    let mut first = format!(
        "Converted {} into {} in {:.2} s",
        counted(converted as u64, "recording"),
        run.dataset.display(),
        run.seconds
    );
    let others = [
        (
            skipped,
            format!("{skipped} skipped as already there (see --force)"),
        ),
        (duplicate, counted(duplicate as u64, "duplicate")),
        (failed, format!("{failed} failed")),
    ];
    for (_, phrase) in others.iter().filter(|(count, _)| *count > 0) {
        first = format!("{first}; {phrase}");
    }
    first + "."
}

fn rows(run: &Run<'_>, converted: &[&Converted]) -> String {
    let sum = |count: fn(&Converted) -> u64| converted.iter().map(|one| count(one)).sum::<u64>();
    let branches = sum(|one| one.branches);
    let is_written = run.engine.settings.writes_branches();
    format!(
        "{}: {}{} and {}, at {} branches a second.",
        counted(sum(|one| one.instructions), "instruction"),
        counted(branches, "branch row"),
        if is_written {
            ""
        } else {
            " (counted, not written)"
        },
        counted(sum(|one| one.samples), "instruction sample"),
        HumanCount((branches as f64 / run.seconds) as u64)
    )
}

fn unverified(converted: &[&Converted]) -> Option<String> {
    let binaries = converted.iter().flat_map(|one| &one.unverified);
    let instructions = binaries.clone().map(|(_, count)| count).sum();
    let names = BTreeSet::from_iter(binaries.map(|(dso, _)| dso.as_str()));
    let more = if names.len() > MAX_BINARIES_NAMED {
        " and more"
    } else {
        ""
    };
    let names = Vec::from_iter(names.into_iter().take(MAX_BINARIES_NAMED)).join(", ");
    (instructions > 0).then(|| {
        let instructions = counted(instructions, "instruction");
        format!(
            "{instructions} in unverified binaries, which no build ID vouches for: {names}{more}."
        )
    })
}

fn fragment_times(converted: &[&Converted]) -> Option<String> {
    let count = converted
        .iter()
        .filter(|one| one.has_fragment_times)
        .count();
    let recordings = counted(count as u64, "recording");
    (count > 0).then(|| format!("In {recordings}, a row's time is {FRAGMENT_TIME}."))
}

fn undecoded(totals: &[Totals]) -> Option<String> {
    let sum = |count: fn(&Totals) -> u64| totals.iter().map(count).sum::<u64>();
    let (gaps, lost) = (sum(|one| one.gaps), sum(|one| one.undecoded_bytes));
    let all = lost + sum(|one| one.decoded_bytes);
    (!totals.is_empty()).then(|| match gaps {
        0 => format!("Decoded {} of trace, with no gap.", HumanBytes(all)),
        _ => format!(
            "Not decoded: {} of {} of trace ({:.1}%), in {}. The gaps table says where and why.",
            HumanBytes(lost),
            HumanBytes(all),
            100.0 * lost as f64 / all.max(1) as f64,
            counted(gaps, "gap")
        ),
    })
}

fn missing_binaries(converted: &[&Converted]) -> Vec<String> {
    let mut by_binary = BTreeMap::new();
    for mend in converted.iter().flat_map(|one| &one.missing_binaries) {
        let entry = by_binary.entry((&mend.dso, &mend.build_id));
        let (bytes, gaps, _) = entry.or_insert((0, 0, &mend.problem));
        (*bytes, *gaps) = (*bytes + mend.bytes, *gaps + mend.gaps);
    }
    let mut binaries: Vec<_> = by_binary.into_iter().collect();
    binaries.sort_by_key(|&(_, cost)| std::cmp::Reverse(cost));
    if binaries.is_empty() {
        return Vec::new();
    }
    let mut lines = vec!["These binaries would mend that:".to_owned()];
    for ((dso, build_id), (bytes, gaps, problem)) in binaries.iter().take(MAX_BINARIES_NAMED) {
        let build = build_id
            .as_ref()
            .map(|id| format!(" (build ID {id})"))
            .unwrap_or_default();
        lines.push(format!(
            "  {dso}{build}: {} in {}",
            HumanBytes(*bytes),
            counted(*gaps, "gap")
        ));
        lines.push(format!("    {problem}."));
    }
    if let more @ 1.. = binaries.len().saturating_sub(MAX_BINARIES_NAMED) {
        lines.push(format!("  and {more} more, which the binaries table lists"));
    }
    lines
}

fn timings(timings: &Timings) -> Vec<String> {
    let stages: Vec<_> = timings
        .stages()
        .map(|(name, serial, time)| (name, serial, time.as_secs_f64()))
        .collect();
    let all: f64 = stages.iter().map(|stage| stage.2).sum();
    let serial: f64 = stages
        .iter()
        .filter(|stage| stage.1)
        .map(|stage| stage.2)
        .sum();
    let line = |name: &str, seconds: f64, remark: &str| {
        let share = if all > 0.0 {
            100.0 * seconds / all
        } else {
            0.0
        };
        format!("  {name:<24} {seconds:>8.3} s {share:>5.1}%{remark}")
    };
    let mut lines = vec!["Processor time:".to_owned()];
    lines.extend(
        stages.iter().map(|&(name, serial, seconds)| {
            line(name, seconds, if serial { "  serial" } else { "" })
        }),
    );
    lines.extend([
        line("all stages", all, ""),
        line("serial share", serial, ""),
        line("longest chain", timings.longest_chain().as_secs_f64(), ""),
        format!("The work could use {:.1} cores.", timings.usable_cores()),
    ]);
    lines
}

/// Commands to paste into a shell, whatever the dataset is called.
fn next_steps(dataset: &Path) -> Vec<String> {
    let dataset = dataset.to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:+,@%=".contains(c);
    let word = match &*dataset {
        path if path.starts_with('-') => format!("./{path}"),
        path => path.to_owned(),
    };
    let word = if word.chars().all(is_plain) {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    };

    let mut files = String::new();
    for c in dataset.trim_end_matches('/').chars() {
        match c {
            '\'' => files += "''",
            '*' | '?' | '[' => files.extend(['[', c, ']']),
            '"' | '$' | '`' | '\\' => files.extend(['\\', c]),
            // Between double quotes, an interactive shell would look in its history.
            '!' => files += "\"'!'\"",
            c => files.push(c),
        }
    }
    let query = format!(
        "SELECT dso, hex(address) AS function, symbol, sum(instructions) AS n \
         FROM '{files}/symbols/*.parquet' GROUP BY dso, build_id, address, symbol ORDER BY n DESC LIMIT 10"
    );
    vec![
        "Try next:".into(),
        format!("  etm2parquet report {word}"),
        format!("  python3 -c 'import duckdb, sys; duckdb.sql(sys.argv[1]).show()' \"{query}\""),
    ]
}
