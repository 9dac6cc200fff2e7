//! What the names of files say. Content decides what a file is; names only link files together.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub const SNAPSHOT_INDEX: &str = "snapshot.ini";
/// The members of a `perf record --kcore` folder.
pub const KCORE_DATA: &str = "data";
pub const KCORE_DIR: &str = "kcore_dir";
/// The binaries in a `perf archive --all` bundle.
const BUNDLED_ARCHIVE: &str = "perf.symbols.tar.bz2";
const COMPRESSED: [&str; 4] = ["bz2", "gz", "xz", "zst"];

fn without(path: &Path, extensions: &[&str]) -> PathBuf {
    match path.extension() {
        Some(last) if extensions.iter().any(|&known| last == known) => path.with_extension(""),
        _ => path.to_owned(),
    }
}

/// The name that perf gave a file before it was renamed to `.old` or compressed.
fn original(path: &Path) -> PathBuf {
    without(&without(path, &COMPRESSED), &["old"])
}

/// Whether it would be a silent loss to pass the file over, whatever it holds.
pub fn promises_recording(path: &Path) -> bool {
    original(path)
        .extension()
        .is_some_and(|last| last == "data")
}

pub fn is_zip(path: &Path) -> bool {
    path.extension()
        .is_some_and(|last| last.eq_ignore_ascii_case("zip"))
}

/// Whether it is rsync's file or folder for a copy in progress, or macOS's for a file's attributes.
pub fn is_copying_debris(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let is_temporary = match name {
        // `.NAME.XXXXXX`
        [b'.', _, .., b'.', a, b, c, d, e, f] => {
            [a, b, c, d, e, f].iter().all(|c| c.is_ascii_alphanumeric())
        }
        _ => false,
    };
    let folders: [&[u8]; 3] = [b".~tmp~", b".rsync-partial", b"__MACOSX"];
    is_temporary || name.starts_with(b"._") || folders.contains(&name)
}

/// Where the `perf archive` tarballs of a recording may be.
pub fn archives_beside(recording: &Path) -> Vec<PathBuf> {
    // Drops a folder's final slash, but keeps the two of a URL.
    let Some(name) = recording.file_name() else {
        return Vec::new();
    };
    let recording = recording.with_file_name(name);
    let mut stems = vec![
        recording.clone(),
        without(&recording, &COMPRESSED),
        original(&recording),
    ];
    stems.dedup();
    let mut paths = vec![recording.with_file_name(BUNDLED_ARCHIVE)];
    for stem in stems {
        for ending in [".tar.bz2", ".tar.gz", ".tar.xz", ".tar.zst", ".tar"] {
            let mut path = stem.clone().into_os_string();
            path.push(ending);
            paths.push(path.into());
        }
    }
    paths.retain(|path| path.file_name() != Some(name));
    paths
}
