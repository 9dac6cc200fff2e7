//! Loads the vDSO, which is part of the traced machine's kernel and lies in no file there.

use std::fs;
use std::path::{Path, PathBuf};

use super::elf::Elf;
use super::search::{Found, Search, home_cache};
use super::{Content, Status, file, user};

const REMEDY: &str = "The vDSO is part of the traced machine's kernel, and perf record saves it in \
                      ~/.debug there, except with -z, --buildid-mmap or --switch-output. Give that \
                      folder with --buildid-dir";
const BY_NAME_REMEDY: &str =
    "Copy the one that ran into a folder as [vdso], and give that with --symfs";

pub fn load(mut search: Search<'_>, is_64: bool, release: Option<&str>) -> Result<Content, Status> {
    let places = search.places(&search.wanted.path, false);
    let mut found = search.first_that(&places, |found| mismatch(&found.elf, is_64, None));
    if found.is_none() && search.id.is_none() {
        let mut cached = in_caches(&mut search, is_64, release);
        if cached.len() > 1 {
            let paths = Vec::from_iter(cached.iter().map(|found| found.path.as_path()));
            return Err(Status::Missing(format!(
                "the recording has no build ID for its vDSO, which may be any of {}. {BY_NAME_REMEDY}",
                super::search::listed(&paths)
            )));
        }
        found = cached.pop();
    }
    let found = found.or_else(|| search.download());
    let found = found.ok_or_else(|| search.failure(if is_64 { REMEDY } else { BY_NAME_REMEDY }))?;
    Ok(user::content(&search, found, 0))
}

/// Each distinct vDSO in the build-ID caches that can be the one. New perf writes no build-ID table,
/// and an MMAP2 record has a build ID only for a file.
fn in_caches(search: &mut Search<'_>, is_64: bool, release: Option<&str>) -> Vec<Found> {
    let own_release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    // The default cache holds this machine's vDSOs, which are of no use for another kernel.
    let is_usable = |cache: &PathBuf| {
        Some(cache) != home_cache().as_ref() || release == Some(own_release.trim_end())
    };
    let folders = (search.caches().into_iter().filter(is_usable))
        .flat_map(|cache| ["[vdso]", "[vdso32]"].map(|name| cache.join(name)));
    let mut all = Vec::<Found>::new();
    for path in folders.flat_map(|folder| entries(&folder)) {
        let found = search.first_that(&[path], |found| mismatch(&found.elf, is_64, release));
        let is_new = |new: &Found| all.iter().all(|old| old.identity != new.identity);
        all.extend(found.filter(is_new));
    }
    all
}

/// An entry is a folder with the file in it or, in an old cache, the file.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let file = |path: PathBuf| {
        if path.is_dir() {
            path.join("vdso")
        } else {
            path
        }
    };
    let mut files = Vec::from_iter(entries.map(|entry| file(entry.path())));
    files.sort();
    files
}

/// Why this cannot be the vDSO of such a process. The text completes "FILE is ...".
fn mismatch(elf: &Elf, is_64: bool, release: Option<&str>) -> Option<String> {
    if elf.is_64 != is_64 {
        let (its, wanted) = if is_64 { (32, 64) } else { (64, 32) };
        return Some(format!(
            "the vDSO of {its}-bit processes, and this one has {wanted} bits"
        ));
    }
    let (major, minor) = linux_version(elf)?;
    let mut numbers = release?
        .split(|c: char| !c.is_ascii_digit())
        .map(str::parse::<u32>);
    let recorded = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    (recorded != (major, minor)).then(|| format!("the vDSO of Linux {major}.{minor}"))
}

/// From the note that holds `LINUX_VERSION_CODE`. Its patch level is left out, because distributions
/// name a release without it.
fn linux_version(elf: &Elf) -> Option<(u32, u32)> {
    /// The lengths of the name and the value, the type, and the name.
    const NOTE: &[u8] = b"\x06\0\0\0\x04\0\0\0\0\0\0\0Linux\0\0\0";
    let start = memchr::memmem::find(&elf.data, NOTE)?;
    let code = file::u32_at(&elf.data, (start + NOTE.len()) as u64)?;
    Some((code >> 16, code >> 8 & 0xff))
}
