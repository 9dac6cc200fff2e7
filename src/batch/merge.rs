//! Adds the recordings of other datasets to one.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::committer::Committer;
use super::holdings::{Holdings, TABLES};
use super::outcome::{Observer, guarded};
use super::same_run::{SameRun, doubt};
use crate::dataset::write::{Change, Committed, Writer};
use crate::dataset::{Catalog, Entry, Files, Labels, Marker, OldFiles, part_tables};
use crate::error::{Error, Result};
use crate::parallel;

/// What became of one recording of a source.
pub struct Merged {
    /// The `recording` and `path` columns.
    pub recording: String,
    pub path: String,
    pub outcome: Result<MergeOutcome>,
}

pub enum MergeOutcome {
    Added,
    /// With the reason.
    Replaced(String),
    /// The dataset holds as much of it already.
    Kept,
}

struct Merger<'a> {
    writer: &'a Writer,
    force: bool,
    /// Of the source.
    old_files: &'a OldFiles,
    same_run: SameRun<'a>,
}

/// Takes the sources in order. With `force`, their version of a recording always wins.
pub fn merge(
    sources: &[Catalog],
    dataset: &Path,
    force: bool,
    observer: &dyn Observer,
) -> Result<Vec<Merged>> {
    let writer = Writer::open(dataset)?;
    observer.planned(
        sources
            .iter()
            .map(|source| source.entries.len() as u64)
            .sum(),
    );
    let mut all = Vec::new();
    for source in sources {
        let done = Mutex::new(Vec::new());
        let finish = |entry: &Entry, outcome| {
            observer.advanced(1);
            done.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(Merged {
                    recording: entry.marker.row.recording.clone(),
                    path: entry.marker.row.path.clone(),
                    outcome,
                });
        };
        let threads = parallel::cores().max(writer.requests_at_once());
        let old_files = &source.old_files()?;
        // Partial files go last, so that they meet the whole ones of their own source.
        let (partial, whole): (Vec<_>, Vec<_>) = source.entries.iter().partition(|entry| {
            let mut marker = entry.marker.clone();
            old_files.describe(&mut marker);
            marker.contents.is_partial()
        });
        for entries in [whole, partial] {
            let merger = Merger {
                writer: &writer,
                force,
                old_files,
                same_run: SameRun::new(&writer),
            };
            Committer::run(&writer, dataset, |committer| {
                parallel::map(&entries, threads, |&entry| {
                    if !observer.keep_going() {
                        return;
                    }
                    match guarded(&source.location(), || merger.prepare(source, entry)) {
                        Ok((Some(change), outcome)) => committer.submit(change, move |committed| {
                            finish(
                                entry,
                                committed.map(|committed| match committed {
                                    Committed::Published(_) => outcome,
                                    Committed::Superseded(_) => MergeOutcome::Kept,
                                }),
                            );
                        }),
                        unchanged => finish(entry, unchanged.map(|(_, outcome)| outcome)),
                    }
                })
            })?;
        }
        let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
        done.sort_by(|a, b| a.recording.cmp(&b.recording));
        all.append(&mut done);
    }
    Ok(all)
}

impl Merger<'_> {
    fn prepare(&self, source: &Catalog, entry: &Entry) -> Result<(Option<Change>, MergeOutcome)> {
        if let Some(damage) = &entry.damage {
            return Err(damage.clone());
        }
        let id = &entry.marker.row.recording;
        let draft = self.writer.begin(id)?;
        let old = self.writer.marker(id)?;
        let labels = |new: &Marker| {
            let old = old.iter().flat_map(|old| old.row.labels.clone());
            Labels::from_iter(old.chain(new.row.labels.clone()))
        };
        let keep = |draft, mut old: Marker| {
            let labels = labels(&entry.marker);
            let is_new = std::mem::replace(&mut old.row.labels, labels) != old.row.labels;
            let change = is_new.then(|| Change::of_labels(draft, old)).transpose()?;
            Ok((change, MergeOutcome::Kept))
        };
        let whole = match &old {
            Some(old) if self.writer.is_whole(old)? => Some(old.clone()),
            _ => None,
        };
        let is_same = |old: &&Marker| {
            (&old.row.options, &old.contents) == (&entry.marker.row.options, &entry.marker.contents)
        };
        if let Some(old) = whole.as_ref().filter(is_same).filter(|_| !self.force) {
            return keep(draft, old.clone());
        }

        let Some(mut files) = source.copy(entry, &Vec::from_iter(part_tables()), draft.root())?
        else {
            return Err(Error::input(
                source.location(),
                format!("{id} was removed during the merge"),
            ));
        };
        self.old_files.describe(&mut files.marker);
        draft.upgrade(&mut files)?;
        if old.is_none()
            && !self.force
            && let (_, Some(other)) = self.same_run.find(&files, None)?
        {
            let message = format!("{} ({id}) {}", files.marker.row.path, doubt(other));
            return Err(Error::input(source.location(), message));
        }
        let mut reason = match &whole {
            Some(_) if self.force => Some("--force".to_owned()),
            Some(old) => {
                let (new, held) = self.holdings(&files, old)?;
                let Some(gain) = new.lost_to(&held) else {
                    return keep(draft, old.clone());
                };
                self.refuse_loss(&held, &new, source, &files)?;
                Some(format!("it adds {gain}"))
            }
            None => (self.writer.has(id)?).then(|| "its files were damaged".to_owned()),
        };
        let mut marker = files.marker.clone();
        marker.row.labels = labels(&marker);
        marker.row.recorded_at =
            (marker.row.recorded_at).or(old.as_ref().and_then(|old| old.row.recorded_at));
        for partial in self.partials(&marker)? {
            if !self.force && self.writer.is_whole(&partial)? {
                let (new, old) = self.holdings(&files, &partial)?;
                self.refuse_loss(&old, &new, source, &files)?;
            }
            marker.row.labels =
                Labels::from_iter(partial.row.labels.into_iter().chain(marker.row.labels));
            reason = Some(format!("it continues {}", partial.row.recording));
        }
        let outcome = reason.map_or(MergeOutcome::Added, MergeOutcome::Replaced);
        Ok((Some(Change::new(draft, marker)?), outcome))
    }

    /// The dataset's partial recordings that `marker` continues. The commit removes them.
    fn partials(&self, marker: &Marker) -> Result<Vec<Marker>> {
        let Some(lineage) = &marker.contents.lineage else {
            return Ok(Vec::new());
        };
        let mut partials = self
            .writer
            .partial_relatives(&marker.row.recording, lineage)?;
        partials.retain(|partial| {
            (partial.contents.lineage.as_ref())
                .is_some_and(|shorter| shorter.is_continued_by(lineage))
        });
        Ok(partials)
    }

    fn holdings(&self, new: &Files, old: &Marker) -> Result<(Holdings, Holdings)> {
        Ok((
            Holdings::read(new)?,
            Holdings::read(&self.writer.files(old, TABLES)?)?,
        ))
    }

    fn refuse_loss(
        &self,
        old: &Holdings,
        new: &Holdings,
        source: &Catalog,
        files: &Files,
    ) -> Result<()> {
        let Some(loss) = old.lost_to(new) else {
            return Ok(());
        };
        let (path, id) = (&files.marker.row.path, &files.marker.row.recording);
        let message = format!(
            "{path} ({id}) is not merged, since the dataset's version of it would lose {loss}. \
             Give --force to take this version all the same"
        );
        Err(Error::input(source.location(), message))
    }
}
