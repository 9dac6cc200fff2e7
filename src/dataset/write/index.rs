//! The names in the index of partial recordings.

use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::lineage::{Completeness, Ending};

/// The keys under which the recordings of format 1 are indexed: those that may be partial, and the
/// others.
pub const OLD_PARTIAL: Option<u64> = Some(1);
pub const OLD_WHOLE: Option<u64> = Some(2);

/// The recording's key and fingerprint, if the index has it.
pub fn index_entry(marker: &Marker) -> Option<(Option<u64>, String)> {
    let key = match (&marker.contents.lineage, marker.contents.old_file) {
        (Some(lineage), _) if lineage.ending != Ending::Whole => lineage.key(),
        (_, Some(file)) if file.completeness == Completeness::Whole => OLD_WHOLE,
        (_, Some(_)) => OLD_PARTIAL,
        _ => return None,
    };
    Some((key, marker.row.recording.clone()))
}

/// The name of the recording's file in the index.
pub fn index_name(marker: &Marker) -> Option<String> {
    let (key, id) = index_entry(marker)?;
    Some(format!("{}/{id}", layout::partial_folder(key)))
}
