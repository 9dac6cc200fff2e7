//! Inputs as people keep them: in folders, compressed, bundled, piped or in a bucket.

mod budget;
mod content;
mod names;
mod remote;
mod search;
mod tarball;
mod unpack;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tempfile::TempDir;

pub use self::search::Candidate;
pub use self::unpack::Unpacker;
use crate::error::{Error, Result};
use crate::pipeline::Engine;
use crate::recording::Recording;

/// A recording as a plain file or folder. It keeps its scratch files alive.
pub struct Member {
    path: PathBuf,
    /// What the user knows it as.
    pub name: PathBuf,
    /// Build-ID caches that came with it.
    caches: Vec<PathBuf>,
    /// An archive beside it could not be read, and perhaps can be next time.
    pub lacks_archive: bool,
    warnings: Vec<String>,
    folders: Vec<Arc<TempDir>>,
}

impl Member {
    fn new(path: &Path, name: &Path) -> Self {
        Self {
            path: path.to_owned(),
            name: name.components().as_path().to_owned(),
            caches: Vec::new(),
            lacks_archive: false,
            warnings: Vec::new(),
            folders: Vec::new(),
        }
    }

    /// Gives the path in `folder` at which the caller is to put a copy.
    fn move_to(&mut self, folder: TempDir) -> &Path {
        self.path = folder.path().join("recording");
        self.folders.push(Arc::new(folder));
        &self.path
    }

    pub fn open(&self, engine: &Engine) -> Result<Recording> {
        let mut recording = engine.open(&self.path, &self.name)?;
        recording
            .companions
            .buildid_dirs
            .extend_from_slice(&self.caches);
        recording.warnings.extend_from_slice(&self.warnings);
        Ok(recording)
    }
}

/// Lists what may hold recordings, in the order of `inputs` and, within a folder, of names.
pub fn candidates(inputs: &[PathBuf], dataset: &Path) -> Vec<Result<Candidate>> {
    let all: Vec<_> = (inputs
        .iter()
        .flat_map(|input| search::search(input, Some(dataset))))
    .collect();
    // A pattern such as `perf.data*` names the tarballs of binaries too.
    let companions = companions(&all);
    let excuse = |mut candidate: Candidate| {
        candidate.named &= !companions.contains(&candidate.source.path);
        candidate
    };
    all.into_iter()
        .map(|candidate| candidate.map(excuse))
        .collect()
}

fn companions(candidates: &[Result<Candidate>]) -> FxHashSet<PathBuf> {
    let archives = candidates
        .iter()
        .flatten()
        .flat_map(|candidate| &candidate.archives);
    archives.map(|archive| archive.path.clone()).collect()
}

/// One recording, and the scratch files that it needs.
pub struct Staged {
    pub recording: Recording,
    _member: Member,
    _unpacker: Unpacker,
}

/// Opens an input that holds exactly one recording.
pub fn stage(engine: &Engine, input: &Path) -> Result<Staged> {
    let unpacker = Unpacker::default();
    let mut members = Vec::new();
    for candidate in search::search(input, None) {
        let candidate = candidate?;
        members.extend(unpacker.members(&candidate, &|| true));
        let is_the_input = candidate.source.path == input;
        if is_the_input || members.len() > 1 {
            break;
        }
    }
    if let [first, second, ..] = &members[..] {
        let name = |member: &Result<Member>| match member {
            Ok(member) => member.name.display().to_string(),
            Err(error) => error.path().unwrap_or(input).display().to_string(),
        };
        let (first, second) = (name(first), name(second));
        let message = format!("holds several recordings, such as {first} and {second}. Name one");
        return Err(Error::input(input, message));
    }
    let member = members.pop().ok_or_else(|| no_recording(input))??;
    Ok(Staged {
        recording: member.open(engine)?,
        _member: member,
        _unpacker: unpacker,
    })
}

pub fn no_recording(folder: &Path) -> Error {
    let remedy = "Record one with: perf record -e cs_etm//u -- COMMAND";
    Error::input(
        folder,
        format!("is a folder that holds no recording. {remedy}"),
    )
}

/// Whether it takes more than a look at a file's first bytes to tell if it holds a recording.
pub fn is_packed(path: &Path) -> bool {
    content::Kind::of_file(path).is_ok_and(|kind| kind != content::Kind::Other)
}
