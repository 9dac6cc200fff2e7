//! Finds the recordings in a dataset that are shorter or longer files of the same run.
//!
//! Partial recordings are indexed, so adding a whole one reads no other marker.

use std::sync::PoisonError;

use super::index::{OLD_PARTIAL, OLD_WHOLE};
use super::writer::Writer;
use crate::dataset::catalog;
use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::error::Result;
use crate::lineage::{Ending, Lineage};
use crate::parallel;

impl Writer {
    /// Of all recordings.
    pub fn markers(&self) -> Result<Vec<Marker>> {
        self.markers_of(&Vec::from_iter(catalog::published(&*self.store)?))
    }

    /// Of the perf.data files converted in format 1 that are known to be `whole`, or of the others.
    pub fn markers_of_format_1(&self, whole: bool) -> Result<Vec<Marker>> {
        let key = if whole { OLD_WHOLE } else { OLD_PARTIAL };
        let mut markers = self.markers_of(&self.indexed(key)?)?;
        // It may have been converted again.
        markers.retain(|marker| marker.contents.old_file.is_some());
        Ok(markers)
    }

    fn markers_of(&self, ids: &[String]) -> Result<Vec<Marker>> {
        let markers = parallel::map(ids, self.requests_at_once(), |id| self.marker(id));
        markers.into_iter().filter_map(Result::transpose).collect()
    }

    fn indexed(&self, key: Option<u64>) -> Result<Vec<String>> {
        let mut ids = self.store.list(&layout::partial_folder(key))?;
        ids.retain(|id| layout::is_id(id));
        ids.sort();
        Ok(ids)
    }

    /// The partial recordings whose trace begins as that of `lineage` does, or which have none.
    pub fn partial_relatives(&self, id: &str, lineage: &Lineage) -> Result<Vec<Marker>> {
        let mut ids = self.indexed(None)?;
        if lineage.key().is_some() {
            ids.extend(self.indexed(lineage.key())?);
        }
        let others = ids.iter().filter(|other| *other != id);
        others
            .filter_map(|id| self.marker(id).transpose())
            .collect()
    }

    /// A recording that begins with all of the partial one of `lineage`.
    pub fn continuation(&self, lineage: &Lineage) -> Result<Option<Marker>> {
        let ids = match lineage.ending {
            _ if lineage.key().is_none() => return Ok(None),
            Ending::Whole => return Ok(None),
            // A longer file is in the pipe format too, so it is indexed.
            Ending::Open => self.indexed(lineage.key())?,
            Ending::Cut => Vec::from_iter(catalog::published(&*self.store)?),
        };
        let mut lineages = self.lineages.lock().unwrap_or_else(PoisonError::into_inner);
        let unread = Vec::from_iter(ids.iter().filter(|id| !lineages.contains_key(*id)));
        for marker in parallel::map(&unread, self.requests_at_once(), |id| self.marker(id)) {
            lineages.extend(marker?.map(|marker| (marker.row.recording, marker.contents.lineage)));
        }
        let continues = |id: &&String| {
            let other = lineages.get(*id).and_then(Option::as_ref);
            other.is_some_and(|other| lineage.is_continued_by(other))
        };
        for id in ids.iter().filter(continues) {
            if let Some(marker) = self.marker(id)?
                && self.is_whole(&marker)?
            {
                return Ok(Some(marker));
            }
        }
        Ok(None)
    }
}
