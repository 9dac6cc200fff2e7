//! Turns the inputs as the user named them into a list of what may hold recordings.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use walkdir::WalkDir;

use super::candidate::{Candidate, Shape, Source, with_archives};
use super::names::{self, KCORE_DATA, KCORE_DIR, SNAPSHOT_INDEX};
use crate::dataset;
use crate::error::{Error, Result};
use crate::s3::Bucket;

pub fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::input(
        path,
        format!("cannot be read: {cause}. Check the path and its permissions"),
    )
    .caused_by(cause)
}

impl Source {
    fn new(path: PathBuf, shape: Shape, file: &Metadata) -> Self {
        let size = if shape == Shape::File { file.len() } else { 0 };
        // Unlike the time of modification, that of the last change cannot be set back.
        let times = [
            file.mtime(),
            file.mtime_nsec(),
            file.ctime(),
            file.ctime_nsec(),
        ];
        Self {
            path,
            shape,
            size,
            stamp: format!("{size} {times:?}"),
        }
    }

    fn named(path: &Path, file: &Metadata) -> Candidate {
        let shape = if file.is_file() {
            Shape::File
        } else {
            Shape::Stream
        };
        let source = Self::new(path.to_owned(), shape, file);
        Candidate {
            source,
            named: true,
            is_in_recording: false,
            archives: archives_on_disk(path),
        }
    }
}

fn archives_on_disk(recording: &Path) -> Vec<Source> {
    let present = |path: PathBuf| {
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Source::new(path, Shape::File, &file))
    };
    names::archives_beside(recording)
        .into_iter()
        .filter_map(present)
        .collect()
}

fn is_kcore(folder: &Path) -> bool {
    folder.join(KCORE_DIR).is_dir() && folder.join(KCORE_DATA).is_file()
}

/// A link that leads nowhere hides nothing, unless its name says otherwise.
fn may_hide_recording(path: &Path) -> bool {
    let cause = path.metadata().err().map(|cause| cause.raw_os_error());
    let leads_nowhere = matches!(
        cause,
        Some(Some(libc::ENOENT | libc::ELOOP | libc::ENOTDIR))
    );
    !leads_nowhere || names::promises_recording(path)
}

/// Lists `root` in order of name, following links but entering no folder twice, nor any in `avoid`.
pub fn walk(root: &Path, avoid: &[PathBuf]) -> Vec<Result<Candidate>> {
    let identity = |file: &Metadata| (file.dev(), file.ino());
    let avoided = avoid.iter().filter_map(|folder| folder.metadata().ok());
    let mut entered: FxHashSet<_> = avoided.map(|folder| identity(&folder)).collect();
    let mut sources = Vec::new();
    let mut entries = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !names::is_copying_debris(entry.file_name()));
    while let Some(entry) = entries.next() {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => {
                // An error that is not the system's is a loop of links.
                let path = &error.path().unwrap_or(root).to_owned();
                let cause = error.into_io_error().filter(|_| may_hide_recording(path));
                sources.extend(cause.map(|cause| Err(unreadable(path, cause))));
                continue;
            }
        };
        let file = match path.metadata() {
            Ok(file) => file,
            Err(cause) => {
                sources.extend(may_hide_recording(&path).then(|| Err(unreadable(&path, cause))));
                continue;
            }
        };
        let in_kcore = (path.ends_with(KCORE_DATA) || path.ends_with(KCORE_DIR))
            && path != root
            && path.parent().is_some_and(is_kcore);
        if file.is_dir() {
            if in_kcore || !entered.insert(identity(&file)) {
                entries.skip_current_dir();
            } else if is_kcore(&path) || path.join(SNAPSHOT_INDEX).is_file() {
                sources.push(Ok(Source::new(path, Shape::Folder, &file)));
            }
        } else if file.is_file() && !in_kcore {
            sources.push(Ok(Source::new(path, Shape::File, &file)));
        }
    }
    let mut candidates = with_archives(sources);
    if let Some(Ok(first)) = candidates.first_mut()
        && first.source.path == root
    {
        first.archives = archives_on_disk(root);
    }
    candidates
}

/// What one input stands for. The folders of `dataset` are never searched.
pub fn search(input: &Path, dataset: Option<&Path>) -> Vec<Result<Candidate>> {
    if input == Path::new("-") {
        let source = Source {
            path: input.into(),
            shape: Shape::Stream,
            size: 0,
            stamp: String::new(),
        };
        return vec![Ok(Candidate {
            source,
            named: true,
            is_in_recording: false,
            archives: Vec::new(),
        })];
    }
    let own = |root: &Path| dataset::folders().map(|name| root.join(name)).collect();
    let avoid: Vec<_> = dataset.map(own).unwrap_or_default();
    let found = Bucket::of(input).and_then(|bucket| match bucket {
        Some(bucket) => super::remote::search(&bucket, input, &avoid),
        None => match input.metadata().map_err(|cause| unreadable(input, cause))? {
            folder if folder.is_dir() => Ok(walk(input, &avoid)),
            file => Ok(vec![Ok(Source::named(input, &file))]),
        },
    });
    found.unwrap_or_else(|error| vec![Err(error)])
}
