//! Finds the recordings in a dataset that are shorter or longer files of the same run.
//!
//! Partial recordings are indexed, so adding a whole one reads no other marker.

use std::sync::PoisonError;

use super::writer::Writer;
use crate::dataset::catalog;
use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::error::Result;
use crate::lineage::{Ending, Lineage};
use crate::parallel;

impl Writer {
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

/// The name of the recording's file in the index, if it is partial.
pub fn index_entry(marker: &Marker) -> Option<(Option<u64>, String)> {
    let lineage = marker.contents.lineage.as_ref()?;
    (lineage.ending != Ending::Whole).then(|| (lineage.key(), marker.row.recording.clone()))
}
