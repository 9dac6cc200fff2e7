//! A file or folder that may hold recordings.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{self, KCORE_DATA};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    File,
    /// A snapshot, or the folder of `perf record --kcore`.
    Folder,
    /// Standard input or a pipe, which can be read once.
    Stream,
}

/// A file, or a folder that is one recording.
#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    pub shape: Shape,
    pub size: u64,
    /// Changes whenever a file's content does.
    pub stamp: String,
}

pub struct Candidate {
    pub source: Source,
    /// The user named it, so it is an error if it holds no recording.
    pub named: bool,
    /// It lies in a folder that is one recording, and may be that one's trace.
    pub is_in_recording: bool,
    /// The `perf archive` tarballs beside it.
    pub archives: Vec<Source>,
}

impl Candidate {
    /// Whether it would be a silent loss to pass it over, whatever it holds.
    pub fn must_hold_recording(&self) -> bool {
        self.named || !self.is_in_recording && names::promises_recording(&self.source.path)
    }

    /// Whether nothing is read for it but the files whose stamps it has.
    pub fn is_self_contained(&self) -> bool {
        let Source { path, shape, .. } = &self.source;
        let is_ini = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("ini"));
        *shape == Shape::File && !is_ini && !path.ends_with(KCORE_DATA)
    }
}

/// Gives each of a folder's sources the archives that are among them.
pub fn with_archives(sources: Vec<Result<Source>>) -> Vec<Result<Candidate>> {
    let is_tarball = |source: &&Source| {
        let name = source.path.file_name().unwrap_or_default();
        source.shape == Shape::File && name.to_string_lossy().contains(".tar")
    };
    let tarballs: FxHashMap<_, _> = (sources.iter().flatten().filter(is_tarball))
        .map(|source| (source.path.clone(), source.clone()))
        .collect();
    let folders = sources
        .iter()
        .flatten()
        .filter(|it| it.shape == Shape::Folder);
    let folders = FxHashSet::from_iter(folders.map(|source| source.path.clone()));
    let candidate = |source: Source| {
        let mut archives = Vec::new();
        if !tarballs.is_empty() {
            let paths = names::archives_beside(&source.path);
            archives.extend(paths.iter().filter_map(|path| tarballs.get(path).cloned()));
        }
        Candidate {
            is_in_recording: source
                .path
                .ancestors()
                .skip(1)
                .any(|it| folders.contains(it)),
            source,
            named: false,
            archives,
        }
    };
    sources
        .into_iter()
        .map(|source| source.map(candidate))
        .collect()
}
