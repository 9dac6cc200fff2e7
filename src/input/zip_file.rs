//! Unpacks a zip archive, under the rules of `tarball`.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use zip::{ExtraField, ZipArchive};

use super::budget::{Budget, Fault};
use super::tarball::Extraction;

const MAX_LINK_BYTES: u64 = 4096;

/// Returns the names of the entries that were left out because they lie outside the archive.
pub fn unpack(file: &Path, folder: &Path, budget: &Budget<'_>) -> Result<Vec<PathBuf>, Fault> {
    let unreadable = |cause| Fault::Read(io::Error::from(cause));
    let file = File::open(file).map_err(Fault::Read)?;
    let archive_time = file.metadata().and_then(|file| file.modified()).ok();
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
    let mut extraction = Extraction::new(folder);
    for index in 0..archive.len() {
        budget.spend_entry().map_err(Fault::Read)?;
        let entry = archive.by_index(index).map_err(unreadable)?;
        // Some Windows programs write their own separator.
        let name = PathBuf::from(entry.name().map_err(unreadable)?.replace('\\', "/"));
        if entry.is_symlink() {
            let mut target = Vec::new();
            (entry.take(MAX_LINK_BYTES).read_to_end(&mut target)).map_err(Fault::Read)?;
            extraction.symbolic_link(&name, Path::new(std::ffi::OsStr::from_bytes(&target)));
        } else if !entry.is_dir() {
            // The entry's plain time has no time zone.
            let seconds = entry.extra_data_fields().find_map(|field| match field {
                ExtraField::ExtendedTimestamp(times) => times.mod_time(),
                _ => None,
            });
            let time =
                seconds.map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()));
            extraction.file(name, budget.meter(entry), time.or(archive_time))?;
        }
    }
    extraction.finish()
}
