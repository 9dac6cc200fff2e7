//! Loads programs, libraries, JIT code and memory dumps.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::code::{Code, Region};
use super::search::{Found, Search, base_name};
use super::{Content, Status, apk, build_id, file};
use crate::address::FileOffset;

const REMEDY: &str = "Give the traced machine's files with --symfs, a folder that holds this build with \
                      --binaries, or that machine's ~/.debug with --buildid-dir";
/// A cache is of no use without a build ID.
const NO_BUILD_ID_REMEDY: &str = "Give the traced machine's files with --symfs";
/// perf refuses to set a clock for CoreSight, and needs one for any other jitdump.
const JIT_REMEDY: &str = "Code that is made at run time can be decoded only from the output of perf \
                          inject --jit, which needs a jitdump with architecture timestamps";

/// How the names of mappings with no file behind them begin.
const ANONYMOUS: [&str; 10] = [
    "//anon",
    "[anon",
    "[heap]",
    "[stack",
    "/anon_hugepage",
    "/dev/zero",
    "/dev/ashmem",
    "/memfd:",
    "/SYSV",
    "/tmp/perf-",
];

pub fn load(mut search: Search<'_>) -> Result<Content, Status> {
    let recorded = &*search.wanted.path;
    let (path, here) = without_deleted(&search, recorded);
    let is_anonymous = path.is_empty() || ANONYMOUS.iter().any(|start| is_named(path, start));
    if is_anonymous && search.id.is_none() {
        return Err(Status::Missing(format!(
            "{recorded} is memory with no file. {JIT_REMEDY}"
        )));
    }
    let mut places = search.places(path, here);
    if path != recorded {
        places.extend(search.in_symfs(recorded));
    }
    let found = search.first(&places).or_else(|| {
        let (archive, name) = path.split_once("!/")?;
        let is_wanted = |entry: &apk::Entry<'_>| entry.name == name.as_bytes();
        Some(first_in_archive(&mut search, archive, here, is_wanted)?.0)
    });
    let found = found.or_else(|| search.download());
    let remedy = if search.id.is_some() {
        REMEDY
    } else {
        NO_BUILD_ID_REMEDY
    };
    let mut found = found.ok_or_else(|| search.failure(remedy))?;
    // Some versions of perf give these files a program header that misses the end of the code.
    if base_name(path).starts_with("jitted-") && found.elf.section(".text").is_some() {
        found.elf.take_sections_for_segments();
    }
    Ok(content(&search, found, 0))
}

/// Finds which of `builds` was mapped: the one whose file is the very `inode`. That is so on the
/// traced machine, where perf's cache holds hard links.
pub fn load_one_of(
    search: Search<'_>,
    builds: &[Vec<u8>],
    inode: Option<(u32, u32, u64)>,
) -> Result<Content, Status> {
    let recorded = &*search.wanted.path;
    let is_the_file = |path: &Path| {
        path.metadata().is_ok_and(|file| {
            inode == Some((libc::major(file.dev()), libc::minor(file.dev()), file.ino()))
        })
    };
    for id in builds {
        let mut search = search.for_build(id);
        let mut places = search.places(without_deleted(&search, recorded).0, true);
        places.retain(|path| is_the_file(path));
        if let Some(found) = search.first(&places) {
            return Ok(content(&search, found, 0));
        }
    }
    let builds = Vec::from_iter(builds.iter().map(|id| build_id::hex(id)));
    Err(Status::Missing(format!(
        "the recording has several builds of {recorded} ({}), and does not say which one this \
         process ran. Record with perf record --buildid-mmap",
        builds.join(", ")
    )))
}

pub fn load_from_archive(mut search: Search<'_>, offset: FileOffset) -> Result<Content, Status> {
    let (path, here) = without_deleted(&search, &search.wanted.path);
    let archive = path.split_once("!/").map_or(path, |(archive, _)| archive);
    let is_wanted =
        |entry: &apk::Entry<'_>| (entry.offset..entry.offset + entry.size).contains(&offset.0);
    let (found, start) = first_in_archive(&mut search, archive, here, is_wanted)
        .ok_or_else(|| search.failure("Give a folder that holds the APK with --symfs"))?;
    Ok(content(&search, found, start))
}

pub fn load_dump(path: &Path, offset: FileOffset, address: u64) -> Result<Content, Status> {
    let (data, identity) = file::map(path).map_err(|error| {
        let path = path.display();
        Status::Missing(format!(
            "{path} is unreadable: {error}. Put the dump in the snapshot's folder"
        ))
    })?;
    let bytes = file::part(&data, offset.0, u64::MAX);
    Ok(Content {
        file: Some(path.into()),
        code: Code::new([Region {
            offset: offset.0,
            address,
            bytes,
        }]),
        identities: vec![identity],
        is_dump: true,
        ..Content::default()
    })
}

/// perf's name for anonymous code is `/tmp/perf-PID.map`, but real files begin alike.
fn is_named(path: &str, start: &str) -> bool {
    path.starts_with(start) && (start != "/tmp/perf-" || path.ends_with(".map"))
}

/// The path, and whether this machine's file there may be used: a file that was deleted has
/// probably been replaced, which only a build ID can rule out.
fn without_deleted<'a>(search: &Search<'_>, recorded: &'a str) -> (&'a str, bool) {
    recorded
        .strip_suffix(" (deleted)")
        .map_or((recorded, true), |path| (path, search.id.is_some()))
}

/// The library, and where it starts in the archive.
fn first_in_archive(
    search: &mut Search<'_>,
    archive: &str,
    here: bool,
    is_wanted: impl Fn(&apk::Entry<'_>) -> bool,
) -> Option<(Found, u64)> {
    search.places(archive, here).iter().find_map(|path| {
        let (data, identity) = search.map(path)?;
        let Some(entry) = apk::stored_entries(&data).find(&is_wanted) else {
            search.pass_over(path, "not an archive that stores this library uncompressed");
            return None;
        };
        let found = search.check(path, file::part(&data, entry.offset, entry.size), identity)?;
        Some((found, entry.offset))
    })
}

/// `start` is the mappings' offset for the ELF file's first byte.
pub fn content(search: &Search<'_>, found: Found, start: u64) -> Content {
    let shift = |region: Region| Region {
        offset: region.offset.saturating_add(start),
        ..region
    };
    let code = Code::new(found.elf.regions().map(shift));
    let mut content = Content {
        code,
        ..search.content(found)
    };
    content
        .identities
        .push(file::FileIdentity::Position(Some(start)));
    content
}
