//! The work on one recording: decide whether the dataset needs it, and convert it.

use std::path::Path;

use super::{Batch, Identified, Progress, guarded};
use crate::batch::binaries::{MissingBinary, missing};
use crate::batch::manifest::ManifestRecording;
use crate::batch::outcome::{Outcome, Report, totals_of};
use crate::dataset::Entry;
use crate::error::Result;
use crate::pipeline::Converted;
use crate::recording::Recording;
use crate::table::Destination;

impl Batch<'_> {
    /// Brings the dataset up to date for one recording, which stands for `share` bytes of `input`.
    pub(super) fn settle(
        &self,
        one: Identified,
        input: &Path,
        share: u64,
        progress: &Progress<'_>,
    ) -> (Report, Option<ManifestRecording>) {
        let Identified {
            member,
            id,
            claim,
            recording,
        } = one;
        let mut warnings = Vec::new();
        let settled = guarded(&member.name, || {
            let recording = recording.map_or_else(|| member.open(self.engine), Ok)?;
            warnings.clone_from(&recording.warnings);
            let original = claim.original();
            let is_copy = original.is_some();
            let unchanged = |state: (Entry, Vec<MissingBinary>)| {
                let skipped = Outcome::Skipped(state.0.totals);
                (
                    original.map_or(skipped, |of| Outcome::Duplicate { of }),
                    Some(state),
                )
            };
            if let Some(state) = self.up_to_date(&recording, &id, is_copy)? {
                return Ok(unchanged(state));
            }
            let draft = self.writer.begin(&id)?;
            // Another process may have converted it while this one waited.
            if let Some(state) = self.up_to_date(&recording, &id, is_copy)? {
                return Ok(unchanged(state));
            }
            let replaced = self.writer.checksum(&id)?.is_some();
            let mut converted = self.convert(
                &recording,
                &id,
                &|table, part| draft.path(table, part),
                share,
                progress,
            )?;
            draft.commit(&converted.parts)?;
            let state = self.new_state(&recording, &id, &mut converted);
            Ok((
                Outcome::Converted {
                    converted,
                    replaced,
                },
                state,
            ))
        });
        if settled.is_ok() {
            claim.succeed(member.name.clone());
        }
        let (outcome, state) = settled.unwrap_or_else(|error| (Outcome::Failed(error), None));
        let noted = state
            .filter(|_| !member.lacks_archive)
            .map(|(entry, missing)| ManifestRecording {
                member: member
                    .name
                    .strip_prefix(input)
                    .unwrap_or(Path::new(""))
                    .to_owned(),
                id: id.clone(),
                entry,
                missing,
                warnings: warnings.clone(),
            });
        (
            Report {
                warnings,
                ..Report::new(&member.name, Some(&id), outcome)
            },
            noted,
        )
    }

    /// What the dataset has of a recording.
    fn state(
        &self,
        recording: &Recording,
        id: &str,
    ) -> Result<Option<(Entry, Vec<MissingBinary>)>> {
        let Some(entry) = self.writer.entry(id)? else {
            return Ok(None);
        };
        let missing = self
            .writer
            .binaries(id)?
            .map(|rows| missing(recording, &entry, &rows));
        Ok(missing.map(|missing| (entry, missing)))
    }

    /// The same just after a conversion, with no table to parse. The rows of `binaries` are taken,
    /// since a batch keeps every report.
    fn new_state(
        &self,
        recording: &Recording,
        id: &str,
        converted: &mut Converted,
    ) -> Option<(Entry, Vec<MissingBinary>)> {
        let rows = std::mem::take(&mut converted.binaries);
        let entry = Entry {
            options: self.options.clone(),
            totals: totals_of(converted),
            checksum: self.writer.checksum(id).ok()??,
        };
        let missing = missing(recording, &entry, &rows);
        Some((entry, missing))
    }

    /// The recording's state, unless converting it would change the dataset.
    fn up_to_date(
        &self,
        recording: &Recording,
        id: &str,
        is_copy: bool,
    ) -> Result<Option<(Entry, Vec<MissingBinary>)>> {
        // Copies that differ only in which doubtful file they bring would replace each other for ever.
        let found = |binary: &MissingBinary| {
            binary.is_found(&self.engine.binaries, &recording.companions, !is_copy)
        };
        Ok(self.state(recording, id)?.filter(|(entry, missing)| {
            (is_copy || !self.force) && entry.options == self.options && !missing.iter().any(found)
        }))
    }

    fn convert(
        &self,
        recording: &Recording,
        id: &str,
        destination: Destination<'_>,
        share: u64,
        progress: &Progress<'_>,
    ) -> Result<Converted> {
        let extents = recording
            .fragments
            .iter()
            .flat_map(|fragment| fragment.extents.iter());
        let trace: u64 = extents.map(|extent| extent.end - extent.start).sum();
        let watcher = |bytes: u64| {
            progress.advance((bytes as f64 / trace.max(1) as f64 * share as f64) as u64);
            self.observer.keep_going()
        };
        self.engine.convert(recording, id, destination, &watcher)
    }
}
