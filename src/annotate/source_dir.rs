//! The folder from below which source files may be read.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};

pub struct SourceDir(PathBuf);

impl SourceDir {
    pub fn open(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize();
        root.map(Self)
            .map_err(|cause| Error::input(folder, &cause).caused_by(cause))
    }

    /// The text of a line table's `file`, and where it was found. A file that ends before
    /// `last_line` is not the one that was compiled.
    pub fn read(&self, file: &str, last_line: u64, max_bytes: u64) -> Option<(String, PathBuf)> {
        candidates(Path::new(file), &self.0)
            .filter_map(|path| Some((read_text(&path, max_bytes)?, path)))
            .find(|(text, _)| text.lines().count() as u64 >= last_line)
    }
}

/// The path itself, and then each of its tails below `root`, the longest first.
///
/// A binary may name any file, and a listing or a page is made to be shared. So only files that lie below
/// `root`, once links are followed, are candidates.
fn candidates(path: &Path, root: &Path) -> impl Iterator<Item = PathBuf> {
    let names = path.components().rev();
    let names = names.take_while(|part| matches!(part, Component::Normal(_)));
    let mut names = Vec::from_iter(names);
    names.reverse();
    let tails = (0..names.len()).map(move |skipped| PathBuf::from_iter(&names[skipped..]));
    let paths = [path.to_owned()].into_iter().chain(tails);
    paths.filter_map(move |path| {
        root.join(path)
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(root))
    })
}

/// A binary may name any path, so pipes, devices and the sizeless files of /proc are not opened.
fn read_text(path: &Path, max_bytes: u64) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || !(1..=max_bytes).contains(&metadata.len()) {
        return None;
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path).ok()?.take(metadata.len());
    file.read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
