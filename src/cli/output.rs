//! Where results and warnings go.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use indicatif::HumanCount;

use crate::error::{Error, Result};
use crate::text::printable;

/// What `time` is, where its source is `aux_record`.
pub const FRAGMENT_TIME: &str =
    "only that of its fragment's end, for lack of timestamps that count the perf clock";

pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count))
}

/// A reader that has seen enough is no failure.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::output("standard output", &cause).caused_by(cause))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. That it is closed is no reason to stop.
pub fn say(level: &str, message: &str) {
    _ = io::stderr().write_all(format!("{level}: {}\n", printable(message)).as_bytes());
}

/// Whether a rename would replace a device or a named pipe.
pub fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

/// Leaves the whole new file, or whatever was there before.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| Error::output(path, &cause).caused_by(cause);
    if is_special(path) {
        return write(&mut File::create(path).map_err(failed)?);
    }
    // A symbolic link is written through.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().unwrap_or(Path::new(""));
    // `create_new` gives the usual permissions, where a temporary file's are private.
    let mut file = tempfile::Builder::new()
        .make_in(folder, |path| File::create_new(path))
        .map_err(failed)?;
    if let Ok(old) = target.metadata() {
        file.as_file()
            .set_permissions(old.permissions())
            .map_err(failed)?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(target).map_err(|cause| failed(cause.error))?;
    Ok(())
}
