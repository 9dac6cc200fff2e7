//! Inputs as people keep them: in folders, compressed, bundled, piped or in a bucket.

mod budget;
mod candidate;
mod content;
mod kallsyms;
mod member;
mod names;
mod remote;
mod search;
mod tarball;
mod unpack;
mod zip_file;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

pub use self::candidate::Candidate;
pub use self::kallsyms::kallsyms_warning;
pub use self::member::Member;
pub use self::unpack::Unpacker;
use crate::error::{Error, Result};
use crate::pipeline::Engine;
use crate::recording::Recording;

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
    let unpacker = Unpacker::new(engine);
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
