//! The choice among a dataset's recordings.

use std::path::Path;

use glob::Pattern;

use crate::dataset::catalog::Catalog;
use crate::dataset::recording_row::{Label, RecordingRow};
use crate::error::{Error, Result};

/// A recording is chosen if it meets every kind of condition that is given.
#[derive(Default)]
pub struct Choice {
    /// Paths, globs, fingerprints or their starts, of which it must match one.
    pub names: Vec<String>,
    /// For each key among them, it must have one of the values.
    pub labels: Vec<Label>,
    /// The first and the last `recorded_at`.
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl Choice {
    pub fn is_everything(&self) -> bool {
        self.names.is_empty() && self.labels.is_empty() && !self.has_dates()
    }

    fn has_dates(&self) -> bool {
        self.since.or(self.until).is_some()
    }

    /// The error for a choice that leaves nothing to work on.
    pub fn of_none(location: &Path) -> Error {
        let remedy = "See what it has with etm2parquet list";
        Error::usage(format!(
            "{}: the options choose no recording. {remedy}",
            location.display()
        ))
    }

    /// Keeps the chosen entries. Gives a warning if some could not be judged.
    pub fn apply(&self, catalogs: &mut [Catalog]) -> Result<Option<String>> {
        let entries = catalogs.iter().flat_map(|catalog| &catalog.entries);
        let rows = Vec::from_iter(entries.map(|entry| &entry.marker.row));
        let mut is_named = vec![self.names.is_empty(); rows.len()];
        for name in &self.names {
            let refuse = |cause| {
                let locations = catalogs
                    .iter()
                    .map(|catalog| catalog.location().display().to_string());
                Error::usage(format!(
                    "{}: --recording {name:?} {cause}",
                    Vec::from_iter(locations).join(", ")
                ))
            };
            for index in named(name, &rows).map_err(refuse)? {
                is_named[index] = true;
            }
        }
        let (mut is_named, mut undated) = (is_named.into_iter(), 0);
        for catalog in catalogs {
            catalog.entries.retain(|entry| {
                let row = &entry.marker.row;
                // Of a damaged marker, only the fingerprint is known.
                let can_tell = entry.damage.is_none() || self.labels.is_empty();
                let fits = is_named.next() == Some(true) && can_tell && self.has_labels(row);
                undated += usize::from(fits && self.has_dates() && row.recorded_at.is_none());
                fits && self.is_in_time(row)
            });
        }
        Ok((undated > 0).then(|| {
            format!(
                "--since and --until leave out {undated} of the recordings, which have no date. \
                 Convert them again with --force to date them"
            )
        }))
    }

    fn has_labels(&self, row: &RecordingRow) -> bool {
        self.labels.iter().all(|label| {
            let mut same_key = self.labels.iter().filter(|other| other.key == label.key);
            same_key.any(|other| other.holds_in(&row.labels))
        })
    }

    fn is_in_time(&self, row: &RecordingRow) -> bool {
        let span = self.since.unwrap_or(i64::MIN)..=self.until.unwrap_or(i64::MAX);
        !self.has_dates() || row.recorded_at.is_some_and(|time| span.contains(&time))
    }
}

/// The indices of the rows that one `--recording` names.
fn named(name: &str, rows: &[&RecordingRow]) -> Result<Vec<usize>, &'static str> {
    let matching = |matches: &dyn Fn(&RecordingRow) -> bool| {
        let found = (0..rows.len()).filter(|&index| matches(rows[index]));
        Some(Vec::from_iter(found)).filter(|found| !found.is_empty())
    };
    if name.is_empty() {
        return Err("is empty, which could mean several recordings. Give a path or a fingerprint");
    }
    // Several recordings may have been made under one path, so a path may name many.
    if let Some(found) = matching(&|row| Path::new(&row.path) == Path::new(name)) {
        return Ok(found);
    }
    match matching(&|row| row.recording.starts_with(name)) {
        Some(found)
            if found
                .iter()
                .any(|&index| rows[index].recording != rows[found[0]].recording) =>
        {
            Err("begins several fingerprints. Give more of it")
        }
        Some(found) => Ok(found),
        None => (Pattern::new(name).ok())
            .and_then(|glob| {
                matching(&|row| glob.matches(&row.path) || glob.matches(&row.recording))
            })
            .ok_or(
                "names no recording. Give a fingerprint, a path or a glob of paths, as \
                 etm2parquet list shows them",
            ),
    }
}
