//! The rows of `recordings`, and the choice among them.

use std::path::Path;

use crate::error::{Error, Result};

/// A row of `recordings`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordingRow {
    /// The fingerprint.
    pub recording: String,
    pub path: String,
    pub format: String,
    pub host: Option<String>,
    pub command_line: Option<String>,
    pub options: String,
    pub time_source: String,
    pub instructions: u64,
    pub branches: u64,
    pub gaps: u64,
    pub decoded_bytes: u64,
    pub undecoded_bytes: u64,
}

/// Keeps the recordings that the `--recording` values name; all of them if there is none.
pub(super) fn choose(
    location: &Path,
    all: Vec<RecordingRow>,
    chosen: &[String],
) -> Result<Vec<RecordingRow>> {
    let mut keep = vec![chosen.is_empty(); all.len()];
    for name in chosen {
        let matching = |matches: &dyn Fn(&RecordingRow) -> bool| -> Vec<usize> {
            (0..all.len()).filter(|&i| matches(&all[i])).collect()
        };
        let refuse = |cause: &str| {
            let location = location.display();
            Error::usage(format!("{location}: --recording {name:?} {cause}"))
        };
        // Several recordings may have been made under one path, so a path may name many.
        let mut found = matching(&|row| Path::new(&row.path) == Path::new(name));
        if found.is_empty() {
            found = matching(&|row| row.recording.starts_with(name.as_str()));
            if found.len() > 1 {
                return Err(refuse("begins several fingerprints. Give more of it"));
            }
        }
        if found.is_empty() {
            return Err(refuse(
                "names no recording. Give a fingerprint or a path from the recordings table",
            ));
        }
        found.into_iter().for_each(|i| keep[i] = true);
    }
    let kept = all.into_iter().zip(keep).filter(|&(_, keep)| keep);
    Ok(kept.map(|(row, _)| row).collect())
}
