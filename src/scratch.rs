//! A folder for one run's temporary files, which a later run removes if this one is killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::error::{Error, Result};

const PREFIX: &str = "etm2parquet-scratch-";
/// Marks a folder as ours, and is locked for as long as its run lives.
const LOCK: &str = "etm2parquet.lock";

/// Is made on first use, since most runs need none.
#[derive(Default)]
pub struct Scratch(OnceLock<Result<(TempDir, File)>>);

impl Scratch {
    pub fn path(&self) -> Result<&Path> {
        let made = self.0.get_or_init(|| create().map_err(Self::error));
        Ok(made.as_ref().map_err(Error::clone)?.0.path())
    }

    /// A new folder inside, which goes when the value is dropped.
    pub fn folder(&self) -> Result<TempDir> {
        tempfile::tempdir_in(self.path()?).map_err(Self::error)
    }

    pub fn error(cause: io::Error) -> Error {
        Error::output(
            std::env::temp_dir(),
            format!(
                "cannot write temporary files: {cause}. Make room there, or set TMPDIR to \
                 another folder"
            ),
        )
        .caused_by(cause)
    }
}

fn create() -> io::Result<(TempDir, File)> {
    let folder = tempfile::Builder::new()
        .prefix(PREFIX)
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()?;
    // Under its final name it must never be seen unlocked.
    let unlocked = folder.path().join("new");
    let lock = File::create(&unlocked)?;
    lock.lock()?;
    fs::rename(unlocked, folder.path().join(LOCK))?;
    // What cannot be removed does this run no harm.
    _ = remove_abandoned(lock.metadata()?.uid());
    Ok((folder, lock))
}

fn remove_abandoned(user: u32) -> io::Result<()> {
    for entry in fs::read_dir(std::env::temp_dir())?.flatten() {
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && (entry.metadata()).is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
            && let Ok(lock) = File::options().write(true).open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// For a file below a `Scratch::folder`, its name in the archive, which is the same in every run.
pub fn lasting_name(path: &Path) -> &Path {
    let mut components = path.components();
    let is_scratch = |name: &OsStr| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
    if components.any(|component| is_scratch(component.as_os_str())) {
        components.next();
        return components.as_path();
    }
    path
}
