//! The work on one candidate: skip it by its note, or find the recordings in it.

mod settle;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use super::binaries::MissingBinary;
use super::claims::{Claim, Claims, Turn};
use super::manifest::{ManifestEntry, ManifestRecording};
use super::outcome::{Observer, Outcome, Report};
use crate::binary::Companions;
use crate::dataset::{Writer, is_url};
use crate::error::{Error, Result};
use crate::input::{Candidate, Member, Unpacker};
use crate::pipeline::Engine;
use crate::recording::Recording;

pub struct Batch<'a> {
    engine: &'a Engine,
    writer: &'a Writer,
    force: bool,
    observer: &'a dyn Observer,
    options: String,
    unpacker: Unpacker,
    claims: Claims,
    /// They wait for the end, since a batch with no recording must not make a dataset.
    empty_files: Mutex<Vec<ManifestEntry>>,
}

/// A recording whose fingerprint is known.
struct Identified {
    member: Member,
    id: String,
    claim: Claim,
    /// An archive's recordings are indexed again in turn, so that only one is in memory.
    recording: Option<Recording>,
}

/// The bytes of a candidate that the observer has not been told of.
struct Progress<'a>(AtomicU64, &'a dyn Observer);

impl Progress<'_> {
    fn advance(&self, bytes: u64) {
        let bytes = bytes.min(self.0.load(Ordering::Relaxed));
        self.0.fetch_sub(bytes, Ordering::Relaxed);
        self.1.advanced(bytes);
    }
}

/// One recording's panic must not end the batch.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
        let message = format!("internal error: {cause}. Please report it, with this file");
        Err(Error::input(path, message))
    })
}

impl<'a> Batch<'a> {
    pub fn new(
        engine: &'a Engine,
        writer: &'a Writer,
        force: bool,
        observer: &'a dyn Observer,
    ) -> Self {
        Self {
            engine,
            writer,
            force,
            observer,
            options: engine.settings.spelled(),
            unpacker: Unpacker::default(),
            claims: Claims::default(),
            empty_files: Mutex::default(),
        }
    }

    /// Must be called once for each index from 0. A file that holds no recording has no report.
    pub fn process(&self, index: usize, candidate: &Result<Candidate>) -> Vec<Report> {
        let turn = self.claims.turn(index);
        let mut reports = Vec::new();
        let mut report = |report: Report| {
            // What an interruption broke off has not failed.
            if self.observer.keep_going() || !matches!(report.outcome, Outcome::Failed(_)) {
                self.observer.finished(&report);
                reports.push(report);
            }
        };
        match candidate {
            Ok(candidate) => {
                let path = &candidate.source.path;
                let progress = Progress(candidate.source.size.into(), self.observer);
                guarded(path, || {
                    self.add(candidate, turn, &progress, &mut report);
                    Ok(())
                })
                .unwrap_or_else(|error| report(Report::failed(path, error)));
                progress.advance(u64::MAX);
            }
            Err(error) => report(Report::failed(
                error.path().unwrap_or(Path::new("")),
                error.clone(),
            )),
        }
        reports
    }

    fn add(
        &self,
        candidate: &Candidate,
        turn: Turn<'_>,
        progress: &Progress<'_>,
        report: &mut dyn FnMut(Report),
    ) {
        let input = &candidate.source.path;
        let mut note = ManifestEntry::of(candidate);
        let earlier = note.as_ref().and_then(|note| note.earlier(self.writer));
        if let Some(earlier) = earlier
            .as_ref()
            .filter(|note| self.still_holds(note, candidate))
        {
            return self.skip(earlier, input, turn, report);
        }

        let keep_going = || self.observer.keep_going();
        let members = (self.engine).as_job(|| self.unpacker.members(candidate, &keep_going));
        let count = members.len();
        let mut identified = Vec::new();
        for member in members {
            match member {
                Ok(member) => {
                    let name = member.name.clone();
                    match guarded(&name, || self.identify(member, &turn, count == 1)) {
                        Ok(one) => identified.push(one),
                        Err(error) => report(Report::failed(&name, error)),
                    }
                }
                Err(error) => {
                    let within = error.path().filter(|path| path.starts_with(input));
                    report(Report::failed(within.unwrap_or(input), error.clone()));
                }
            }
        }
        drop(turn);

        let share = candidate.source.size / count.max(1) as u64;
        for one in identified {
            let (done, noted) = self.settle(one, input, share, progress);
            note.iter_mut()
                .for_each(|note| note.recordings.extend(noted.clone()));
            report(done);
        }
        match note.filter(|note| note.recordings.len() == count && Some(note) != earlier.as_ref()) {
            Some(note) if count > 0 => note.write(self.writer),
            Some(note) if is_url(input) || crate::input::is_packed(input) => {
                self.empty_files
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(note);
            }
            _ => {}
        }
    }

    pub fn list_empty_files(self) {
        let notes = self
            .empty_files
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        notes.iter().for_each(|note| note.write(self.writer));
    }

    fn still_holds(&self, note: &ManifestEntry, candidate: &Candidate) -> bool {
        // The input's own binaries were searched when the note was made, and have not changed.
        let found = |binary: &MissingBinary| {
            binary.is_found(&self.engine.binaries, &Companions::default(), true)
        };
        let holds = |ManifestRecording {
                         id, entry, missing, ..
                     }: &ManifestRecording| {
            entry.options == self.options
                && self
                    .writer
                    .checksum(id)
                    .is_ok_and(|sum| sum == Some(entry.checksum))
                && !missing.iter().any(found)
        };
        let needs_error = candidate.named && note.recordings.is_empty();
        !self.force && !needs_error && note.recordings.iter().all(holds)
    }

    fn skip(
        &self,
        note: &ManifestEntry,
        input: &Path,
        turn: Turn<'_>,
        report: &mut dyn FnMut(Report),
    ) {
        let claims: Vec<_> = note
            .recordings
            .iter()
            .map(|noted| turn.claim(&noted.id))
            .collect();
        drop(turn);
        for (noted, claim) in note.recordings.iter().zip(claims) {
            let name = noted.name(input);
            let outcome = match claim.original() {
                Some(of) => Outcome::Duplicate { of },
                None => Outcome::Skipped(noted.entry.totals),
            };
            let warnings = noted.warnings.clone();
            report(Report {
                warnings,
                ..Report::new(&name, Some(&noted.id), outcome)
            });
            claim.succeed(name);
        }
    }

    fn identify(&self, member: Member, turn: &Turn<'_>, keep: bool) -> Result<Identified> {
        let recording = member.open(self.engine)?;
        let id = self.engine.fingerprint(&recording)?;
        let claim = turn.claim(&id);
        Ok(Identified {
            member,
            id,
            claim,
            recording: keep.then_some(recording),
        })
    }
}
