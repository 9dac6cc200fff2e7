//! The work on one recording: decide whether the dataset needs it, and convert it.

use std::path::PathBuf;

use super::context::{Context, Progress};
use crate::batch::holdings::{Holdings, TABLES};
use crate::batch::manifest::Searches;
use crate::batch::outcome::{Outcome, guarded};
use crate::batch::same_run::doubt;
use crate::dataset::write::{Change, Draft};
use crate::dataset::{Files, Label, Labels, Marker};
use crate::error::{Error, ErrorKind, Result};
use crate::mapped::Watch;
use crate::pipeline::Converted;
use crate::recording::Recording;
use crate::table::BinaryRow;

pub struct Settler<'a> {
    pub context: &'a Context<'a>,
    pub recording: &'a Recording,
    pub id: &'a str,
    /// An earlier input of the batch that has the same content, and is in the dataset.
    pub original: Option<PathBuf>,
    /// Its input can have a manifest entry.
    pub is_listed: bool,
}

/// What is to become of a recording.
pub struct Settled {
    /// It holds once `change` is committed.
    pub outcome: Outcome,
    pub change: Option<Change>,
    /// For the manifest: the checksum of its marker, and its binaries.
    pub state: Option<(u64, Searches)>,
}

/// What the dataset has of a recording.
enum Present {
    Nothing,
    /// A longer file of the same run.
    Continuation(Marker),
    UpToDate(Marker, Box<Holdings>),
    /// With the reason to replace it, and whatever of it can be read.
    Outdated(String, Option<Marker>),
}

impl Settler<'_> {
    /// The recording stands for `share` bytes of `progress`.
    pub fn settle(&self, progress: &Progress<'_>, share: u64) -> Result<Settled> {
        let Context { writer, labels, .. } = self.context;
        // A run in which nothing has changed takes no lock, and so writes nothing.
        let mut present = self.present()?;
        let is_labelled = |marker: &Marker| {
            labels
                .iter()
                .all(|label| label.holds_in(&marker.row.labels))
        };
        let mut draft = None;
        if !matches!(&present, Present::UpToDate(marker, _) if is_labelled(marker))
            && !matches!(present, Present::Continuation(_))
        {
            draft = Some(writer.begin(self.id)?);
            // Another process may have converted it while this one waited.
            let seen = present.marker().map(Marker::checksum);
            if seen != writer.marker(self.id)?.map(|marker| marker.checksum()) {
                present = self.present()?;
            }
        }
        match (present, draft) {
            (Present::Continuation(longer), _) => Ok(Settled {
                outcome: Outcome::Duplicate {
                    of: longer.row.path.into(),
                },
                change: None,
                state: None,
            }),
            (Present::UpToDate(marker, holdings), draft) => {
                let draft = draft.filter(|_| !is_labelled(&marker));
                self.keep(marker, &holdings, draft)
            }
            (Present::Nothing, Some(draft)) => self.convert(draft, None, None, progress, share),
            (Present::Outdated(reason, old), Some(draft)) => {
                self.convert(draft, Some(reason), old, progress, share)
            }
            (_, None) => unreachable!("a draft is begun unless nothing is to be written"),
        }
    }

    fn present(&self) -> Result<Present> {
        let Context {
            writer,
            engine,
            force,
            options,
            ..
        } = self.context;
        let damaged =
            |marker| Present::Outdated("its files were missing or damaged".into(), marker);
        let Some(marker) = writer.marker(self.id)? else {
            if writer.has(self.id)? {
                return Ok(damaged(None));
            }
            let lineage = self.recording.lineage.as_ref();
            let longer = lineage
                .map(|(lineage, _)| writer.continuation(lineage))
                .transpose()?;
            return Ok(longer
                .flatten()
                .map_or(Present::Nothing, Present::Continuation));
        };
        if *force && self.original.is_none() {
            return Ok(Present::Outdated("--force".into(), Some(marker)));
        }
        if marker.row.options != *options {
            let reason = format!("its options were {}", marker.row.options);
            return Ok(Present::Outdated(reason, Some(marker)));
        }
        let Some(holdings) = self.holdings(&marker)? else {
            return Ok(damaged(Some(marker)));
        };
        // Copies that differ only in which doubtful file they bring would replace each other for ever.
        Ok(
            match holdings.improvement(self.recording, engine, self.original.is_none()) {
                Some(reason) => Present::Outdated(reason, Some(marker)),
                None => Present::UpToDate(marker, holdings.into()),
            },
        )
    }

    /// `None` if a part is missing or damaged.
    fn holdings(&self, marker: &Marker) -> Result<Option<Holdings>> {
        let writer = self.context.writer;
        if !writer.is_whole(marker)? {
            return Ok(None);
        }
        match Holdings::read(&writer.files(marker, TABLES)?) {
            Err(error) if error.kind() == ErrorKind::Input => Ok(None),
            holdings => holdings.map(Some),
        }
    }

    /// With a draft, it gets the batch's labels.
    fn keep(
        &self,
        mut marker: Marker,
        holdings: &Holdings,
        draft: Option<Draft>,
    ) -> Result<Settled> {
        let labels = &self.context.labels;
        let outcome = match &self.original {
            Some(of) => Outcome::Duplicate { of: of.to_owned() },
            None => Outcome::Skipped(marker.row.totals),
        };
        let checksum = marker.checksum();
        marker.row.labels = Label::apply(labels, marker.row.labels);
        let change = draft
            .map(|draft| Change::of_labels(draft, marker))
            .transpose()?;
        let checksum = change
            .as_ref()
            .map_or(checksum, |change| change.marker.checksum());
        Ok(Settled {
            outcome,
            change,
            state: self.state(checksum, holdings.binaries()),
        })
    }

    fn convert(
        &self,
        draft: Draft,
        mut replaced: Option<String>,
        old: Option<Marker>,
        progress: &Progress<'_>,
        share: u64,
    ) -> Result<Settled> {
        let labels = &self.context.labels;
        let mut converted = self.decode(&draft, progress, share)?;
        let mut files = draft.converted(&converted.parts)?;
        let lineage = self.recording.lineage.as_ref();
        files.marker.contents.lineage = lineage.map(|(lineage, _)| lineage.clone());
        let (mut partials, unrelated) = self.partials()?;
        let (of_format_1, doubtful) = self.context.same_run.find(&files, Some(self.recording))?;
        if let Some(other) = doubtful.filter(|_| old.is_none() && !self.context.force) {
            return Err(Error::input(&self.recording.name, doubt(other)));
        }
        partials.extend(of_format_1);
        let older = || partials.iter().chain(&old);
        older().try_for_each(|older| self.refuse_loss(older, &files))?;
        if let Some(partial) = partials.last() {
            replaced = Some(format!(
                "it continues {}, which was cut short",
                partial.row.recording
            ));
        }

        let mut marker = files.marker;
        let inherited = Labels::from_iter(older().flat_map(|older| older.row.labels.clone()));
        marker.row.labels = Label::apply(labels, inherited);
        // A copy of a file has a later time.
        let first_date = old.as_ref().and_then(|old| old.row.recorded_at);
        marker.row.recorded_at = marker.row.recorded_at.into_iter().chain(first_date).min();
        let mut change = Change::new(draft, marker)?;
        (change.supersedes, change.unrelated) = (partials, unrelated);

        // A batch keeps every report, so these rows are taken out of it.
        let rows = std::mem::take(&mut converted.binaries);
        Ok(Settled {
            outcome: Outcome::Converted {
                converted,
                replaced,
            },
            state: self.state(change.marker.checksum(), rows.iter()),
            change: Some(change),
        })
    }

    fn state<'r>(
        &self,
        checksum: u64,
        rows: impl Iterator<Item = &'r BinaryRow>,
    ) -> Option<(u64, Searches)> {
        let binaries = &self.context.engine.binaries;
        let searches = || Searches::of(self.recording, &Vec::from_iter(rows), binaries);
        self.is_listed.then(|| (checksum, searches()))
    }

    /// Fails if the input or a binary has changed meanwhile.
    fn decode(&self, draft: &Draft, progress: &Progress<'_>, share: u64) -> Result<Converted> {
        let (
            recording,
            Context {
                engine, observer, ..
            },
        ) = (self.recording, self.context);
        let trace: u64 = recording
            .fragments
            .iter()
            .map(|fragment| fragment.bytes())
            .sum();
        let watcher = |bytes: u64| {
            progress.advance((bytes as f64 / trace.max(1) as f64 * share as f64) as u64);
            observer.keep_going()
        };
        let converted = guarded(&recording.name, || {
            engine.convert(
                recording,
                self.id,
                &|table, part| draft.path(table, part),
                &watcher,
            )
        });
        recording.check_unchanged()?;
        let converted = converted?;
        (converted.binaries.iter().flat_map(|row| &row.watches)).try_for_each(Watch::check)?;
        Ok(converted)
    }

    /// The dataset's partial recordings that this one begins with, and those that only seemed so.
    fn partials(&self) -> Result<(Vec<Marker>, Vec<String>)> {
        let Some((lineage, extent)) = &self.recording.lineage else {
            return Ok(Default::default());
        };
        let records = self.recording.bytes(extent.clone());
        let relatives = self.context.writer.partial_relatives(self.id, lineage)?;
        let (partials, others): (Vec<_>, Vec<_>) = relatives.into_iter().partition(|other| {
            (other.contents.lineage.as_ref())
                .is_some_and(|other| other.is_prefix_of(lineage, records))
        });
        Ok((
            partials,
            others
                .into_iter()
                .map(|other| other.row.recording)
                .collect(),
        ))
    }

    fn refuse_loss(&self, old: &Marker, new: &Files) -> Result<()> {
        if self.context.force {
            return Ok(());
        }
        let loss = match self.holdings(old)? {
            Some(old) => old.lost_to(&Holdings::read(new)?),
            // Its other parts are worth as much as ever.
            None => Holdings::of_row(&old.row).lost_to(&Holdings::of_row(&new.marker.row)),
        };
        let Some(loss) = loss else { return Ok(()) };
        let message = format!(
            "is in the dataset already, with {}, and replacing it would lose {loss}. Give the same \
             options and binaries as then, or another folder with -o, or --force",
            old.row.options
        );
        Err(Error::input(&self.recording.name, message))
    }
}

impl Present {
    fn marker(&self) -> Option<&Marker> {
        match self {
            Self::Nothing | Self::Continuation(_) => None,
            Self::UpToDate(marker, _) => Some(marker),
            Self::Outdated(_, marker) => marker.as_ref(),
        }
    }
}
