//! Finds other files of a recording's run, where one of the two was converted in format 1 and so
//! has no lineage.
//!
//! Two recordings are *suspects* if either may be partial, and a thread ran in both at the same
//! time. The old file's fingerprint then settles the matter if it can. If it cannot, the new one is
//! refused, since it might count twice.

use std::sync::OnceLock;

use crate::dataset::write::Writer;
use crate::dataset::{Files, Marker, RecordingRow};
use crate::error::{Error, ErrorKind, Result};
use crate::lineage::{Completeness, OldFile};
use crate::perfdata::FileLayout;
use crate::pipeline::has_prefix;
use crate::recording::Recording;
use crate::schema::Table;

/// The dataset's recordings, each group as it was when it was first needed.
pub struct SameRun<'a> {
    writer: &'a Writer,
    old_partial: OnceLock<Result<Vec<Held>>>,
    old_whole: OnceLock<Result<Vec<Held>>>,
    all: OnceLock<Result<Vec<Held>>>,
}

struct Held {
    marker: Marker,
    threads: OnceLock<Result<Vec<Thread>>>,
}

/// A row of `threads`.
struct Thread {
    tid: Option<i64>,
    times: Option<(i64, i64)>,
}

/// What a recording in the dataset is to a new one.
enum Relation {
    Unrelated,
    Prefix,
    Doubtful,
}

impl<'a> SameRun<'a> {
    pub fn new(writer: &'a Writer) -> Self {
        Self {
            writer,
            old_partial: OnceLock::new(),
            old_whole: OnceLock::new(),
            all: OnceLock::new(),
        }
    }

    /// The recordings whose files `input` begins with, and one that may be of the same run.
    /// `new` has its rows. A merge has no `input`.
    pub fn find(
        &self,
        new: &Files,
        input: Option<&Recording>,
    ) -> Result<(Vec<Marker>, Option<&RecordingRow>)> {
        let (mut prefixes, mut doubtful) = (Vec::new(), None);
        let new_threads = OnceLock::new();
        for held in self.candidates(&new.marker)? {
            let old = &held.marker;
            if old.row.recording == new.marker.row.recording || !may_match(old, &new.marker, input)
            {
                continue;
            }
            let read_old = || threads(&self.writer.files(old, &[Table::Threads])?);
            let old_threads = match held.threads.get_or_init(read_old) {
                // It has been removed meanwhile, or is damaged.
                Err(error) if error.kind() == ErrorKind::Input => &[][..],
                threads => cached(threads)?,
            };
            let new_threads = cached(new_threads.get_or_init(|| threads(new)))?;
            let overlaps = |old: &Thread| new_threads.iter().any(|new| new.overlaps(old));
            let overlap = old_threads.iter().any(overlaps);
            if !overlap && !old_threads.is_empty() && !new_threads.is_empty() {
                continue;
            }
            match relation(old, &new.marker, input) {
                Relation::Prefix => prefixes.extend(self.writer.marker(&old.row.recording)?),
                Relation::Doubtful if overlap && self.writer.has(&old.row.recording)? => {
                    doubtful = Some(&old.row);
                }
                _ => {}
            }
        }
        Ok((prefixes, doubtful))
    }

    fn candidates(&self, new: &Marker) -> Result<Vec<&Held>> {
        let hold = |markers: Result<Vec<Marker>>| {
            let held = |marker| Held {
                marker,
                threads: OnceLock::new(),
            };
            markers.map(|markers| markers.into_iter().map(held).collect())
        };
        let mut found = Vec::new();
        if new.contents.old_file.is_some() {
            found.extend(cached(
                self.all.get_or_init(|| hold(self.writer.markers())),
            )?);
        } else if new.contents.lineage.is_some() {
            let read = |whole| move || hold(self.writer.markers_of_format_1(whole));
            found.extend(cached(self.old_partial.get_or_init(read(false)))?);
            if new.contents.is_partial() {
                found.extend(cached(self.old_whole.get_or_init(read(true)))?);
            }
        }
        Ok(found)
    }
}

/// The message for a recording that may be of the same run as `old`.
pub fn doubt(old: &RecordingRow) -> String {
    let RecordingRow {
        path, recording, ..
    } = old;
    format!(
        "may be a longer or shorter file of the same run as {path}, which is in the dataset: a \
         thread ran in both at the same time, and format 1 kept too little to tell. If it is, keep \
         the longer one, and take the other out with: etm2parquet remove DIR --recording \
         {recording}. If it is not, give --force to keep both"
    )
}

fn cached<T>(result: &Result<Vec<T>>) -> Result<&[T]> {
    result.as_deref().map_err(Error::clone)
}

/// As far as the markers tell.
fn may_match(old: &Marker, new: &Marker, input: Option<&Recording>) -> bool {
    let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
    let can_be_compared = old.contents.old_file.is_some() && input.is_some();
    (can_be_compared || old.contents.is_partial() || new.contents.is_partial())
        && (old.contents.old_file.is_some() || old.contents.lineage.is_some())
        && agree(&old.row.host, &new.row.host)
        && agree(&old.row.command_line, &new.row.command_line)
}

fn relation(old: &Marker, new: &Marker, input: Option<&Recording>) -> Relation {
    if let (Some(file), Some(input)) = (old.contents.old_file, input) {
        let size = input.content()[0].end;
        if begins_with(input, size, file, &old.row.recording) {
            return Relation::Prefix;
        }
        if file.completeness == Completeness::CutCopy && file.bytes <= Some(size) {
            return Relation::Unrelated;
        }
    }
    match old.contents.is_partial() || new.contents.is_partial() {
        true => Relation::Doubtful,
        false => Relation::Unrelated,
    }
}

/// Whether `input`, of `size` bytes, begins with the old file of fingerprint `id`.
fn begins_with(input: &Recording, size: u64, old: OldFile, id: &str) -> bool {
    let layout = FileLayout::of(input.bytes(0..size));
    let lengths = match (old.bytes, &layout) {
        (Some(bytes), _) if bytes <= size => bytes..bytes + 1,
        // It had all of the records, and may have lacked some of the sections after them.
        (None, Some(layout)) if old.completeness == Completeness::Unknown => layout.data_end..size,
        _ => return false,
    };
    let as_recorded = |layout: FileLayout| {
        old.completeness == Completeness::Partial
            && has_prefix(input, &layout.unfinished_header, lengths.clone(), id)
    };
    has_prefix(input, &[], lengths.clone(), id) || layout.is_some_and(as_recorded)
}

fn threads(files: &Files) -> Result<Vec<Thread>> {
    let mut threads = Vec::new();
    files.scan(Table::Threads, &["tid", "first_time", "last_time"], |row| {
        threads.push(Thread {
            tid: row.int("tid"),
            times: row.int("first_time").zip(row.int("last_time")),
        });
        Ok(())
    })?;
    Ok(threads)
}

impl Thread {
    /// What is unknown may be the same.
    fn overlaps(&self, other: &Self) -> bool {
        self.tid.zip(other.tid).is_none_or(|(a, b)| a == b)
            && (self.times.zip(other.times)).is_none_or(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
    }
}
