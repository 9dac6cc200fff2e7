//! Unpacks an archive so that nothing lands, or points, outside the given folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::EntryType;

use super::budget::{Budget, Fault, copy};

/// `path` relative to the archive's root, unless it climbs out. As in tar, a leading `/` is dropped.
fn inside(path: &Path) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if !inside.pop() => return None,
            _ => {}
        }
    }
    inside.file_name().is_some().then_some(inside)
}

fn create<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Fault> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder
        .and_then(|()| make(path))
        .map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists
            | ErrorKind::IsADirectory
            | ErrorKind::NotADirectory
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput => Fault::Read(cause),
            _ => Fault::Write(cause),
        })
}

/// Takes an archive's entries.
///
/// Links are made last, so no file is written through one, and each names a path below `folder`.
/// Owners, modes, devices and FIFOs are not restored.
pub struct Extraction<'a> {
    folder: &'a Path,
    /// Each link's name and target, relative to `folder`.
    links: Vec<(PathBuf, PathBuf)>,
    outside: Vec<PathBuf>,
}

impl<'a> Extraction<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self {
            folder,
            links: Vec::new(),
            outside: Vec::new(),
        }
    }

    pub fn file(
        &mut self,
        spelled: PathBuf,
        content: impl Read,
        modified: Option<SystemTime>,
    ) -> Result<(), Fault> {
        let Some(name) = inside(&spelled) else {
            self.outside.push(spelled);
            return Ok(());
        };
        let file = create(&self.folder.join(name), |path| File::create(path))?;
        copy(content, &file)?;
        // It may become the recording's date.
        (modified.map_or(Ok(()), |time| file.set_modified(time))).map_err(Fault::Write)
    }

    /// `target` is relative to the archive's root.
    fn link(&mut self, name: &Path, target: &Path) {
        self.links.extend(inside(name).zip(inside(target)));
    }

    pub fn symbolic_link(&mut self, name: &Path, target: &Path) {
        if let Some(name) = inside(name).filter(|_| target.is_relative()) {
            self.link(&name, &name.with_file_name(target));
        }
    }

    /// Gives the names of the entries that were left out because they lie outside the archive.
    pub fn finish(self) -> Result<Vec<PathBuf>, Fault> {
        for (name, target) in self.links {
            let link = |path: &Path| std::os::unix::fs::symlink(self.folder.join(target), path);
            // A link whose name is taken is left out.
            if let Err(fault @ Fault::Write(_)) = create(&self.folder.join(name), link) {
                return Err(fault);
            }
        }
        Ok(self.outside)
    }
}

/// Unpacks a tar archive, and gives what [`Extraction::finish`] does.
pub fn unpack(bytes: impl Read, folder: &Path, budget: &Budget<'_>) -> Result<Vec<PathBuf>, Fault> {
    let mut archive = tar::Archive::new(budget.meter(bytes));
    let mut extraction = Extraction::new(folder);
    for entry in archive.entries().map_err(Fault::Read)? {
        let entry = entry.map_err(Fault::Read)?;
        budget.spend_entry().map_err(Fault::Read)?;
        let name = entry.path().map_err(Fault::Read)?.into_owned();
        let target = entry.link_name().map_err(Fault::Read)?.unwrap_or_default();
        match entry.header().entry_type() {
            kind @ (EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse) => {
                if kind == EntryType::GNUSparse {
                    // Holes take no room in the archive, so the meter does not see them.
                    budget.spend(entry.size()).map_err(Fault::Read)?;
                }
                let seconds = entry.header().mtime().ok().map(Duration::from_secs);
                let modified =
                    seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(seconds));
                extraction.file(name, entry, modified)?;
            }
            EntryType::Link => extraction.link(&name, &target),
            EntryType::Symlink => extraction.symbolic_link(&name, &target),
            _ => {}
        }
    }
    // A compressed stream's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Fault::Read)?;
    extraction.finish()
}
