//! What format 1 knew of each recording's file. It kept no lineage, but its manifest has each
//! input's size and warnings.

use std::collections::HashMap;

use serde::Deserialize;

use super::layout::MANIFEST;
use super::marker::Marker;
use super::store::Store;
use crate::error::Result;
use crate::lineage::{Completeness, OldFile};
use crate::parallel;

#[derive(Deserialize)]
struct Entry {
    /// The first begins with the input's size.
    stamps: Vec<String>,
    recordings: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    warnings: Vec<String>,
}

/// By fingerprint.
#[derive(Default)]
pub struct OldFiles(HashMap<String, OldFile>);

impl OldFiles {
    pub(super) fn read(store: &dyn Store) -> Result<Self> {
        let read = |name: &String| store.read(&format!("{MANIFEST}/{name}"));
        let mut files = HashMap::new();
        for text in parallel::map(&store.list(MANIFEST)?, store.requests_at_once(), read) {
            let Ok(entry) = serde_json::from_slice::<Entry>(&text?.unwrap_or_default()) else {
                continue;
            };
            let size = entry.stamps.first().and_then(|stamp| first_number(stamp));
            for Listed { id, warnings } in entry.recordings {
                files.insert(id, old_file(size, &warnings));
            }
        }
        Ok(Self(files))
    }

    /// Fills `old_file` in, if the marker is one of format 1 and of a perf.data.
    pub fn describe(&self, marker: &mut Marker) {
        let Marker { row, contents, .. } = marker;
        if !contents.is_format_1() || row.format == "snapshot" {
            return;
        }
        // The recorder writes these after the records.
        let has_header = row.host.is_some() || row.command_line.is_some();
        let unlisted = OldFile {
            completeness: match has_header {
                true => Completeness::Unknown,
                false => Completeness::Partial,
            },
            bytes: None,
        };
        contents.old_file = Some(self.0.get(&row.recording).copied().unwrap_or(unlisted));
    }
}

fn first_number(text: &str) -> Option<u64> {
    text.split(' ').next()?.parse().ok()
}

/// The texts are those of version 0.1.0.
fn old_file(size: Option<u64>, warnings: &[String]) -> OldFile {
    let after = |start: &str| warnings.iter().find_map(|text| text.strip_prefix(start));
    // Unlike `size`, this counts unpacked bytes.
    let cut_at = after("the file is cut short at ").and_then(first_number);
    let completeness = if after("the recorder was killed").is_some() {
        Completeness::Partial
    } else if cut_at.is_some() {
        Completeness::CutCopy
    } else if after("the sections that follow the records").is_some() {
        Completeness::Partial
    } else {
        Completeness::Whole
    };
    OldFile {
        completeness,
        bytes: cut_at.or(size),
    }
}
