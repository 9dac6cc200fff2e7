//! Chooses the reader for an input.

use std::path::Path;

use super::storage::Bytes;
use super::{Given, Recording, perf, raw, snapshot};
use crate::error::{Error, Result};

impl Recording {
    /// Indexes a perf.data, a `perf record --kcore` folder, a snapshot folder or a bare buffer.
    /// Errors speak of `name`, which differs from `path` for an unpacked copy.
    pub fn open(path: &Path, name: &Path, given: &Given) -> Result<Self> {
        let refused = |refusal: String| Error::input(name, refusal);
        let snapshot_ini = if path.is_dir() {
            path.join(snapshot::INDEX)
        } else {
            path.to_owned()
        };
        let is_ini = snapshot_ini
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("ini"));
        let is_snapshot = is_ini && snapshot_ini.is_file() && !perf::has_magic(&snapshot_ini);
        match given.raw {
            Some(_) if is_snapshot => Err(refused(
                "is a snapshot, not a bare buffer. Leave --raw out".into(),
            )),
            Some(architecture) => {
                let unreadable = |cause: std::io::Error| {
                    refused(format!("cannot be read: {cause}")).caused_by(cause)
                };
                let file = Bytes::open(path).map_err(unreadable)?;
                raw::index(file, name, architecture, given).map_err(refused)
            }
            None if is_snapshot => snapshot::open(&snapshot_ini, name, given).map_err(refused),
            None => match (perf::open(path, name)?, given.any_option()) {
                (recording, None) => Ok(recording),
                (_, Some(option)) => Err(refused(format!(
                    "is a perf.data, and {option} is for bare buffers and snapshots. Leave it out; \
                     --symfs and --binaries say where a perf.data's code is"
                ))),
            },
        }
    }

    /// Indexes a perf.data that is in memory.
    #[cfg(any(test, fuzzing))]
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let name = Path::new("perf.data");
        perf::index(Bytes::Owned(file.to_vec()), name).map_err(|cause| Error::input(name, cause))
    }

    /// Indexes a snapshot that is in memory, as pairs of file name and content.
    #[cfg(any(test, fuzzing))]
    pub fn from_snapshot_files(files: &[(&str, &[u8])]) -> Result<Self> {
        let name = Path::new("snapshot");
        let load = |path: &Path| {
            let file = files.iter().find(|(name, _)| Path::new(name) == path);
            Ok(Bytes::Owned(
                file.ok_or(std::io::ErrorKind::NotFound)?.1.to_vec(),
            ))
        };
        snapshot::index(Path::new(snapshot::INDEX), &load, name, &Given::default())
            .map_err(|cause| Error::input(name, cause))
    }
}
