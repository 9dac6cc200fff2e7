//! Chooses the reader for an input.

use std::path::Path;

use super::{Recording, perf, snapshot};
use crate::error::{Error, Result};

impl Recording {
    /// Indexes a perf.data, a `perf record --kcore` folder or a snapshot folder.
    /// Errors speak of `name`, which differs from `path` for an unpacked copy.
    pub fn open(path: &Path, name: &Path) -> Result<Self> {
        let refused = |refusal| Error::input(name, refusal);
        let snapshot_ini = if path.is_dir() {
            path.join(snapshot::INDEX)
        } else {
            path.to_owned()
        };
        let is_ini = snapshot_ini
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("ini"));
        if is_ini && snapshot_ini.is_file() && !perf::has_magic(&snapshot_ini) {
            return snapshot::open(&snapshot_ini, name).map_err(refused);
        }
        perf::open(path, name)
    }

    /// Indexes a perf.data that is in memory.
    #[cfg(any(test, fuzzing))]
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let name = Path::new("perf.data");
        perf::index(super::storage::Bytes::Owned(file.to_vec()), name)
            .map_err(|cause| Error::input(name, cause))
    }

    /// Indexes a snapshot that is in memory, as pairs of file name and content.
    #[cfg(any(test, fuzzing))]
    pub fn from_snapshot_files(files: &[(&str, &[u8])]) -> Result<Self> {
        let name = Path::new("snapshot");
        let load = |path: &Path| {
            let file = files.iter().find(|(name, _)| Path::new(name) == path);
            Ok(super::storage::Bytes::Owned(
                file.ok_or(std::io::ErrorKind::NotFound)?.1.to_vec(),
            ))
        };
        snapshot::index(Path::new(snapshot::INDEX), &load, name)
            .map_err(|cause| Error::input(name, cause))
    }
}
