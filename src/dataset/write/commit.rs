//! Publishes drafts, many at a time, so that they share the waits for the disk.
//!
//! No file gets its final name before its content is synced, and no marker before the names of its
//! parts are. A new recording needs nothing more. Whatever takes an old one away goes through a
//! journal.

use std::path::PathBuf;

use super::draft::Draft;
use super::index::{index_entry, index_name};
use super::lease::{Lease, Purpose, written_by_another};
use super::writer::Writer;
use crate::dataset::catalog::keeps_changing;
use crate::dataset::journal::{Journal, each_part, remove_surplus};
use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::dataset::recording_row::RecordingRow;
use crate::error::Result;
use crate::parallel;
use crate::schema::Table;

/// A draft that is ready to publish.
pub struct Change {
    draft: Draft,
    pub marker: Marker,
    /// Otherwise only the marker is new.
    has_parts: bool,
    /// Partial recordings that go when this one comes.
    pub supersedes: Vec<Marker>,
    /// Partial recordings that have been compared with this one, and stay.
    pub unrelated: Vec<String>,
}

pub enum Committed {
    /// With the fingerprints of the partial recordings that it took the place of.
    Published(Vec<String>),
    /// It is partial, and this longer recording is in the dataset.
    Superseded(Box<RecordingRow>),
}

/// How a change is to be made.
enum Plan {
    Add,
    /// Through the journal, removing these partial recordings too.
    Replace(Vec<Marker>),
    Drop(Box<RecordingRow>),
}

impl Change {
    /// `marker` lists the draft's parts.
    pub fn new(draft: Draft, mut marker: Marker) -> Result<Self> {
        draft.write_marker(&mut marker)?;
        Ok(Self {
            draft,
            marker,
            has_parts: true,
            supersedes: Vec::new(),
            unrelated: Vec::new(),
        })
    }

    /// `marker` is the published one, with other labels.
    pub fn of_labels(draft: Draft, marker: Marker) -> Result<Self> {
        Ok(Self {
            has_parts: false,
            ..Self::new(draft, marker)?
        })
    }

    fn id(&self) -> &str {
        &self.marker.row.recording
    }

    fn parts(&self) -> impl Iterator<Item = (Table, usize)> {
        each_part(&self.marker.contents).filter(|_| self.has_parts)
    }

    fn files(&self) -> impl Iterator<Item = (Table, usize)> {
        self.parts().chain([(Table::Recordings, 0)])
    }

    /// A file of the draft, and the name that `name` gives it.
    fn named(
        &self,
        (table, part): (Table, usize),
        name: fn(Table, &str, usize) -> String,
    ) -> (PathBuf, String) {
        (self.draft.path(table, part), name(table, self.id(), part))
    }
}

/// The changes of one commit, each with its plan or its failure so far.
struct Group<'a> {
    writer: &'a Writer,
    changes: Vec<(&'a Change, Result<Plan>)>,
}

impl Writer {
    /// Gives the outcome of each change. Once it returns, those that succeeded are durable.
    pub fn commit(&self, changes: &[Change]) -> Vec<Result<Committed>> {
        let lock = self.store.lock_commits();
        if let Err(error) = lock
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|_| Journal::recover(&*self.store))
        {
            return changes.iter().map(|_| Err(error.clone())).collect();
        }
        let plan = |change| match self.reserve(change) {
            Ok(lease) => (lease, (change, self.plan(change, changes))),
            Err(error) => (None, (change, Err(error))),
        };
        let planned = parallel::map(changes, self.requests_at_once(), plan);
        let (_leases, changes): (Vec<_>, _) = planned.into_iter().unzip();
        let mut group = Group {
            writer: self,
            changes,
        };
        group.stage();
        group.add();
        group.replace();
        group.outcomes()
    }

    /// Removes all of the recordings or, if it is killed early enough, none.
    pub fn remove(&self, markers: &[&Marker]) -> Result<()> {
        let _lock = self.store.lock_commits()?;
        let _lease = self.lease(Purpose::Remove)?;
        Journal::recover(&*self.store)?;
        let mut journal = Journal::default();
        markers
            .iter()
            .for_each(|marker| note_removal(&mut journal, marker));
        journal.commit(&*self.store)
    }

    /// In a bucket, keeps other versions of the recording out, and fails if one has come since the
    /// draft was begun. In a folder, the draft's lock does that.
    fn reserve(&self, change: &Change) -> Result<Option<Lease>> {
        let (id, version) = (change.id(), change.marker.version());
        let Some(lease) = self.lease(Purpose::Publish(id, version))? else {
            return Ok(None);
        };
        let now = self.marker(id)?.map(|marker| marker.version());
        match now.is_none_or(|now| now == version) || now == change.draft.found {
            true => Ok(Some(lease)),
            false => Err(written_by_another(&*self.store, id)),
        }
    }

    /// Longer and shorter files may have come since the change was made, or be coming with it.
    fn plan(&self, change: &Change, group: &[Change]) -> Result<Plan> {
        let (id, mut superseded) = (change.id(), change.supersedes.clone());
        if !change.has_parts {
            let gone = || keeps_changing(&self.store.path(&layout::marker(id)));
            return self.has(id)?.then_some(Plan::Add).ok_or_else(gone);
        }
        if let Some(lineage) = &change.marker.contents.lineage {
            let continues = |other: &&Change| {
                let longer = other.marker.contents.lineage.as_ref();
                longer.is_some_and(|longer| lineage.is_continued_by(longer))
            };
            let in_group = group
                .iter()
                .find(continues)
                .map(|other| other.marker.clone());
            if let Some(longer) = self.continuation(lineage)?.or(in_group) {
                return Ok(Plan::Drop(longer.row.into()));
            }
            for other in self.partial_relatives(id, lineage)? {
                let (other_id, shorter) = (&other.row.recording, other.contents.lineage.as_ref());
                let is_known = change.unrelated.contains(other_id)
                    || superseded
                        .iter()
                        .any(|known| known.row.recording == *other_id);
                if !is_known && shorter.is_some_and(|shorter| shorter.is_continued_by(lineage)) {
                    superseded.push(other);
                }
            }
        }
        Ok(match superseded.is_empty() && !self.has(id)? {
            true => Plan::Add,
            false => Plan::Replace(superseded),
        })
    }
}

fn note_removal(journal: &mut Journal, marker: &Marker) {
    journal.remove.push(marker.row.recording.clone());
    journal.partial.extend(index_entry(marker));
}

impl<'a> Group<'a> {
    fn chosen(&self, which: fn(&Plan) -> bool) -> impl Iterator<Item = &'a Change> {
        let chosen = (self.changes.iter()).filter(move |(_, plan)| plan.as_ref().is_ok_and(which));
        chosen.map(|(change, _)| *change)
    }

    /// Takes a step for each of the changes whose plan is `which`. One that fails takes no more.
    fn each(&mut self, which: fn(&Plan) -> bool, step: impl Fn(&Change) -> Result<()> + Sync) {
        let step = |(change, plan): &(&Change, Result<Plan>)| match plan {
            Ok(plan) if which(plan) => step(change),
            _ => Ok(()),
        };
        let results = parallel::map(&self.changes, self.writer.requests_at_once(), step);
        for ((_, plan), result) in self.changes.iter_mut().zip(results) {
            _ = result.map_err(|error| *plan = Err(error));
        }
    }

    /// Takes the result of a step that all of those changes share.
    fn all(&mut self, which: fn(&Plan) -> bool, result: Result<()>) {
        if result.is_err() {
            self.each(which, |_| result.clone());
        }
    }

    fn sync(&mut self, which: fn(&Plan) -> bool, names: impl Fn(&Change) -> Vec<String>) {
        let names = Vec::from_iter(self.chosen(which).flat_map(names));
        self.all(which, self.writer.store.sync(&names));
    }

    /// Makes the drafts' content durable, and their entries in the index of partial recordings.
    fn stage(&mut self) {
        let (store, goes_in) = (&self.writer.store, |plan: &Plan| {
            !matches!(plan, Plan::Drop(_))
        });
        let index_name = |change: &Change| index_name(&change.marker).filter(|_| change.has_parts);
        self.each(goes_in, |change| {
            index_name(change).map_or(Ok(()), |name| store.write(&name, b""))
        });
        self.sync(goes_in, |change| {
            let staged = change
                .files()
                .map(|file| change.named(file, layout::staged_part).1);
            staged.chain(index_name(change)).collect()
        });
    }

    fn add(&mut self) {
        let (store, is_new) = (&*self.writer.store, |plan: &Plan| matches!(plan, Plan::Add));
        self.each(is_new, |change| {
            if change.has_parts {
                remove_surplus(store, change.id(), &change.marker.contents)?;
            }
            // Each table's parts go in order, so that those left by a kill count from 0.
            let mut parts = Vec::from_iter(change.parts());
            parts.sort_by_key(|&(_, part)| part);
            parts.chunk_by(|a, b| a.1 == b.1).try_for_each(|round| {
                store.put(&Vec::from_iter(
                    round.iter().map(|&part| change.named(part, layout::part)),
                ))
            })
        });
        self.sync(is_new, |change| {
            change
                .parts()
                .map(|(table, _)| table.name().to_owned())
                .collect()
        });
        self.each(is_new, |change| {
            store.put(&[change.named((Table::Recordings, 0), layout::part)])
        });
        self.sync(is_new, |_| vec![Table::Recordings.name().to_owned()]);
    }

    fn replace(&mut self) {
        let (store, replaces) = (&*self.writer.store, |plan: &Plan| {
            matches!(plan, Plan::Replace(_))
        });
        self.each(replaces, |change| {
            store.put(&Vec::from_iter(
                change
                    .files()
                    .map(|file| change.named(file, layout::staged_part)),
            ))
        });
        let mut journal = Journal::default();
        for (change, plan) in &self.changes {
            if let Ok(Plan::Replace(superseded)) = plan {
                journal.put.push(change.id().to_owned());
                superseded
                    .iter()
                    .for_each(|marker| note_removal(&mut journal, marker));
            }
        }
        if !journal.put.is_empty() {
            self.all(replaces, journal.commit(store));
        }
    }

    fn outcomes(&self) -> Vec<Result<Committed>> {
        let outcome = |(_, plan): &(_, Result<Plan>)| match plan.as_ref().map_err(Clone::clone)? {
            Plan::Add => Ok(Committed::Published(Vec::new())),
            Plan::Replace(superseded) => {
                let ids = superseded.iter().map(|marker| marker.row.recording.clone());
                Ok(Committed::Published(ids.collect()))
            }
            Plan::Drop(longer) => {
                let is_longer = |(change, _): &&(&Change, _)| change.id() == longer.recording;
                match self.changes.iter().find(is_longer) {
                    Some((_, Err(error))) => Err(error.clone()),
                    _ => Ok(Committed::Superseded(longer.clone())),
                }
            }
        };
        self.changes.iter().map(outcome).collect()
    }
}
