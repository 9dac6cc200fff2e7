//! For the formats that take the recordings one by one.

use rustc_hash::FxHashMap;

use super::Request;
use crate::dataset::read::Row;
use crate::error::{Error, Result};

/// A value for each recording that has had a row.
pub struct ByRecording<T>(FxHashMap<String, T>);

impl<T: Default> ByRecording<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn of(&mut self, row: &Row<'_>) -> &mut T {
        self.0.entry(row.recording().recording.clone()).or_default()
    }

    pub fn take(&mut self, row: &Row<'_>) -> T {
        self.0
            .remove(&row.recording().recording)
            .unwrap_or_default()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut()
    }
}

/// The recordings that a scan has met.
#[derive(Default)]
pub struct Met(Vec<String>);

impl Met {
    /// Notes the row's recording, and tells whether it is a new one.
    pub fn note(&mut self, row: &Row<'_>) -> bool {
        let recording = &row.recording().recording;
        let new = self.0.last() != Some(recording);
        if new {
            self.0.push(recording.clone());
        }
        new
    }

    /// Refuses to leave out, in silence, a recording in which something ran.
    pub fn require_all(&self, request: &Request<'_>, what: &str, remedy: &str) -> Result<()> {
        let mut recordings = request.dataset.recordings().iter();
        let Some(lacking) = recordings.find(|row| {
            row.totals.instructions > 0 && self.0.binary_search(&row.recording).is_err()
        }) else {
            return Ok(());
        };
        let or_choose = if self.0.is_empty() {
            ""
        } else {
            ", or choose others with --recording"
        };
        Err(Error::input(
            request.dataset.location(),
            format!(
                "holds no {what} of {:?}. Convert it again {remedy}{or_choose}",
                lacking.path
            ),
        ))
    }
}
