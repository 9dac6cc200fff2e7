//! Gathers what the workers and the committer have finished, in whatever order.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::Context;
use crate::batch::manifest::{ManifestEntry, ManifestRecording};
use crate::batch::outcome::{Outcome, Report, Summary};
use crate::dataset::write::Writer;
use crate::settings::Spelled;

pub struct Results<'a> {
    context: &'a Context<'a>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the index of the candidate, and that of the recording in it.
    reports: BTreeMap<(usize, usize), Report>,
    passed_over: usize,
    /// The input that has taken the place of each partial recording.
    superseded: HashMap<String, PathBuf>,
}

impl<'a> Results<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, place: (usize, usize), mut report: Report) {
        let Context {
            observer, options, ..
        } = self.context;
        let filters = Spelled(options).filters();
        if !filters.is_empty()
            && report
                .outcome
                .totals()
                .is_some_and(|totals| totals.instructions == 0)
        {
            report.warnings.push(format!(
                "no instruction passes {filters}. A conversion without it shows the CPUs, threads \
                 and times in the streams and threads tables"
            ));
        }
        // What an interruption broke off has not failed.
        if observer.keep_going() || !matches!(report.outcome, Outcome::Failed(_)) {
            observer.finished(&report);
            self.state().reports.insert(place, report);
        }
    }

    /// Counts a file that holds no recording.
    pub fn pass_over(&self) {
        self.state().passed_over += 1;
    }

    pub fn supersede(&self, partials: Vec<String>, by: &Path) {
        (self.state().superseded).extend(partials.into_iter().map(|id| (id, by.to_owned())));
    }

    pub fn into_summary(self) -> Summary {
        let state = self
            .state
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut reports = Vec::from_iter(state.reports.into_values());
        for report in &mut reports {
            if let Some(of) = report
                .recording
                .as_ref()
                .and_then(|id| state.superseded.get(id))
            {
                report.outcome = Outcome::Duplicate { of: of.clone() };
            }
        }
        Summary {
            reports,
            passed_over: state.passed_over,
            interrupted: !self.context.observer.keep_going(),
        }
    }
}

/// A candidate's manifest entry, which is written once all of its recordings are in the dataset.
pub struct Listing {
    earlier: Option<ManifestEntry>,
    count: usize,
    gathered: Mutex<(Option<ManifestEntry>, BTreeMap<usize, ManifestRecording>)>,
}

impl Listing {
    /// `entry` is empty, and is to get `count` recordings.
    pub fn new(entry: Option<ManifestEntry>, earlier: Option<ManifestEntry>, count: usize) -> Self {
        Self {
            earlier,
            count,
            gathered: Mutex::new((entry, BTreeMap::new())),
        }
    }

    pub fn add(&self, number: usize, recording: ManifestRecording, writer: &Writer) {
        let (entry, recordings) =
            &mut *self.gathered.lock().unwrap_or_else(PoisonError::into_inner);
        recordings.insert(number, recording);
        if let Some(mut entry) = entry.take_if(|_| recordings.len() == self.count) {
            entry.recordings = std::mem::take(recordings).into_values().collect();
            if Some(&entry) != self.earlier.as_ref() {
                entry.write(writer);
            }
        }
    }
}
