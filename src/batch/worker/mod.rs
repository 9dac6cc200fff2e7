//! The work on one candidate: skip it by its manifest entry, or find the recordings in it.

mod context;
mod results;
mod settle;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use self::context::Context;
use self::context::Progress;
use self::results::{Listing, Results};
use self::settle::{Settled, Settler};
use super::claims::{Claim, Claims, Turn};
use super::committer::Committer;
use super::manifest::{ManifestEntry, ManifestRecording};
use super::outcome::{Outcome, Report, Summary, guarded};
use crate::dataset::Totals;
use crate::dataset::write::Committed;
use crate::error::Result;
use crate::input::{Candidate, Member, Unpacker, is_packed};
use crate::recording::Recording;
use crate::s3::is_url;

pub struct Batch<'a> {
    context: &'a Context<'a>,
    unpacker: Unpacker,
    claims: Claims,
    results: Results<'a>,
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

/// The work on one candidate.
struct Job<'j, 'b> {
    batch: &'b Batch<'b>,
    committer: &'j Committer<'b>,
    index: usize,
    candidate: &'j Candidate,
    progress: Progress<'b>,
}

impl<'a> Batch<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            unpacker: Unpacker::new(context.engine),
            claims: Claims::default(),
            results: Results::new(context),
            empty_files: Mutex::default(),
        }
    }

    /// Must be called once for each index from 0.
    pub fn process<'b>(
        &'b self,
        index: usize,
        candidate: &Result<Candidate>,
        committer: &Committer<'b>,
    ) {
        let turn = self.claims.turn(index);
        let (path, done) = match candidate {
            Ok(candidate) => {
                let job = Job {
                    batch: self,
                    committer,
                    index,
                    candidate,
                    progress: Progress(candidate.source.size.into(), self.context.observer),
                };
                let done = guarded(&candidate.source.path, || {
                    job.run(turn);
                    Ok(())
                });
                job.progress.advance(u64::MAX);
                (&*candidate.source.path, done)
            }
            Err(error) => (error.path().unwrap_or(Path::new("")), Err(error.clone())),
        };
        if let Err(error) = done {
            self.results
                .add((index, usize::MAX), Report::failed(path, error));
        }
    }

    /// Gives the summary, and the manifest entries of the packed files that hold no recording.
    pub fn finish(self) -> (Summary, Vec<ManifestEntry>) {
        let empty_files = self
            .empty_files
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        (self.results.into_summary(), empty_files)
    }
}

impl<'b> Job<'_, 'b> {
    fn run(&self, turn: Turn<'_>) {
        let Batch {
            context, results, ..
        } = self.batch;
        let input = &self.candidate.source.path;
        let entry = ManifestEntry::of(self.candidate, context.engine.settings.given.raw.is_some());
        let earlier = entry
            .as_ref()
            .and_then(|entry| entry.earlier(context.writer));
        if let Some(earlier) = &earlier
            && let Some(totals) = self.totals_if_unchanged(earlier)
        {
            return self.skip(earlier, &totals, turn);
        }

        let keep_going = || context.observer.keep_going();
        let members =
            (context.engine).as_job(|| self.batch.unpacker.members(self.candidate, &keep_going));
        let count = members.len();
        let mut identified = Vec::new();
        for (number, member) in members.into_iter().enumerate() {
            let name = match &member {
                Ok(member) => &member.name,
                Err(error) => error
                    .path()
                    .filter(|path| path.starts_with(input))
                    .unwrap_or(input),
            }
            .to_owned();
            match guarded(&name, || self.identify(member?, &turn, count == 1)) {
                Ok(one) => identified.push((number, one)),
                Err(error) => results.add((self.index, number), Report::failed(&name, error)),
            }
        }
        drop(turn);
        if count == 0 {
            results.pass_over();
            if earlier.is_none() && (is_url(input) || is_packed(input)) {
                let mut empty_files = self
                    .batch
                    .empty_files
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner);
                empty_files.extend(entry);
            }
            return;
        }
        let listing = Arc::new(Listing::new(entry, earlier, count));
        let share = self.candidate.source.size / count as u64;
        for (number, one) in identified {
            self.settle(one, number, share, listing.clone());
        }
    }

    /// The totals of each of the entry's recordings, unless one of them needs a closer look.
    fn totals_if_unchanged(&self, entry: &ManifestEntry) -> Option<Vec<Totals>> {
        let Context {
            writer,
            engine,
            labels,
            options,
            force,
            ..
        } = self.batch.context;
        let totals = |listed: &ManifestRecording| {
            let marker = writer.marker(&listed.id).ok()??;
            let holds = marker.checksum() == listed.checksum
                && marker.row.options == *options
                && labels
                    .iter()
                    .all(|label| label.holds_in(&marker.row.labels))
                && writer.is_whole(&marker).ok()?
                && listed.searches.find_nothing_new(&engine.binaries);
            holds.then_some(marker.row.totals)
        };
        let needs_error = self.candidate.named && entry.recordings.is_empty();
        (!force && !needs_error).then(|| entry.recordings.iter().map(totals).collect())?
    }

    fn skip(&self, entry: &ManifestEntry, totals: &[Totals], turn: Turn<'_>) {
        let claims = Vec::from_iter(entry.recordings.iter().map(|listed| turn.claim(&listed.id)));
        drop(turn);
        if claims.is_empty() {
            self.batch.results.pass_over();
        }
        for (number, (listed, claim)) in entry.recordings.iter().zip(claims).enumerate() {
            let name = listed.name(&self.candidate.source.path);
            let outcome = match self.original(&claim) {
                Some(of) => Outcome::Duplicate { of },
                None => Outcome::Skipped(totals[number]),
            };
            let report = Report {
                warnings: listed.warnings.clone(),
                ..Report::new(&name, Some(&listed.id), outcome)
            };
            self.batch.results.add((self.index, number), report);
            claim.succeed(name);
        }
    }

    /// Waits until the earlier copies are in the dataset, or have failed.
    fn original(&self, claim: &Claim) -> Option<PathBuf> {
        claim
            .is_copy()
            .then(|| self.committer.hurry(|| claim.original()))?
    }

    fn identify(&self, member: Member, turn: &Turn<'_>, keep: bool) -> Result<Identified> {
        let engine = self.batch.context.engine;
        let recording = member.open(engine)?;
        let id = engine.fingerprint(&recording)?;
        recording.check_unchanged()?;
        Ok(Identified {
            member,
            claim: turn.claim(&id),
            id,
            recording: keep.then_some(recording),
        })
    }

    /// Brings the dataset up to date for the candidate's recording of this `number`.
    fn settle(&self, one: Identified, number: usize, share: u64, listing: Arc<Listing>) {
        let Identified {
            member,
            id,
            claim,
            recording,
        } = one;
        let Batch {
            context, results, ..
        } = self.batch;
        let mut warnings = Vec::new();
        let settled = guarded(&member.name, || {
            let recording = recording.map_or_else(|| member.open(context.engine), Ok)?;
            warnings.clone_from(&recording.warnings);
            let settler = Settler {
                context,
                recording: &recording,
                id: &id,
                original: self.original(&claim),
                is_listed: self.candidate.is_self_contained() && !member.lacks_archive,
            };
            settler.settle(&self.progress, share)
        });
        let Settled {
            outcome,
            change,
            state,
        } = settled.unwrap_or_else(|error| Settled {
            outcome: Outcome::Failed(error),
            change: None,
            state: None,
        });
        let within = member.name.strip_prefix(&self.candidate.source.path);
        let listed = state.map(|(checksum, searches)| ManifestRecording {
            member: within.unwrap_or(Path::new("")).to_owned(),
            id: id.clone(),
            checksum,
            searches,
            warnings: warnings.clone(),
        });
        let (place, name) = ((self.index, number), member.name.clone());
        let finish = move |committed: Result<Committed>| {
            let outcome = match committed {
                Ok(Committed::Published(partials)) => {
                    results.supersede(partials, &name);
                    listed
                        .into_iter()
                        .for_each(|listed| listing.add(number, listed, context.writer));
                    outcome
                }
                Ok(Committed::Superseded(longer)) => Outcome::Duplicate {
                    of: longer.path.into(),
                },
                Err(error) => Outcome::Failed(error),
            };
            if !matches!(outcome, Outcome::Failed(_)) {
                claim.succeed(name.clone());
            }
            results.add(
                place,
                Report {
                    warnings,
                    ..Report::new(&name, Some(&id), outcome)
                },
            );
        };
        match change {
            Some(change) => self.committer.submit(change, finish),
            None => finish(Ok(Committed::Published(Vec::new()))),
        }
    }
}
