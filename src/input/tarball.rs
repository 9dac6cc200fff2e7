//! Unpacks a tar archive so that nothing lands, or points, outside the given folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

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

/// Returns the names of the entries that were left out because they lie outside the archive.
///
/// Links are made last, so no file is written through one, and each names a path below `folder`.
/// Owners, modes, devices and FIFOs are not restored.
pub fn unpack(bytes: impl Read, folder: &Path, budget: &Budget<'_>) -> Result<Vec<PathBuf>, Fault> {
    let mut archive = tar::Archive::new(budget.meter(bytes));
    let (mut links, mut outside) = (Vec::new(), Vec::new());
    for entry in archive.entries().map_err(Fault::Read)? {
        let entry = entry.map_err(Fault::Read)?;
        budget.spend_entry().map_err(Fault::Read)?;
        let spelled = entry.path().map_err(Fault::Read)?.into_owned();
        let target = entry.link_name().map_err(Fault::Read)?.unwrap_or_default();
        match (entry.header().entry_type(), inside(&spelled)) {
            (kind @ (EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse), name) => {
                let Some(name) = name else {
                    outside.push(spelled);
                    continue;
                };
                if kind == EntryType::GNUSparse {
                    // Holes take no room in the archive, so the meter does not see them.
                    budget.spend(entry.size()).map_err(Fault::Read)?;
                }
                copy(
                    entry,
                    create(&folder.join(name), |path| File::create(path))?,
                )?;
            }
            (EntryType::Link, Some(name)) => links.extend(inside(&target).map(|to| (name, to))),
            (EntryType::Symlink, Some(name)) if target.is_relative() => {
                links.extend(inside(&name.with_file_name(&*target)).map(|to| (name, to)));
            }
            _ => {}
        }
    }
    // A compressed stream's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Fault::Read)?;
    for (name, target) in links {
        let link = |path: &Path| std::os::unix::fs::symlink(folder.join(target), path);
        // A link whose name is taken is left out.
        if let Err(fault @ Fault::Write(_)) = create(&folder.join(name), link) {
            return Err(fault);
        }
    }
    Ok(outside)
}
