//! Finds inputs in a bucket and downloads them.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashSet;

use super::candidate::{Candidate, Shape, Source, with_archives};
use super::content::{HEAD_BYTES, Kind};
use super::names::{self, KCORE_DATA, KCORE_DIR, SNAPSHOT_INDEX};
use crate::error::{Error, Result};
use crate::s3::{Bucket, Object};
use crate::scratch::Scratch;

fn source(bucket: &Bucket, object: Object) -> Source {
    let Object {
        key, size, version, ..
    } = object;
    Source {
        path: bucket.url(&key).into(),
        shape: Shape::File,
        size,
        stamp: version,
    }
}

fn file_at(path: &Path) -> Result<Option<Source>> {
    let Some(bucket) = Bucket::of(path)?.filter(|bucket| !bucket.key.is_empty()) else {
        return Ok(None);
    };
    match bucket.client.head(&bucket.key) {
        Ok(object) => Ok(Some(source(&bucket, object))),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(bucket.read_error(&bucket.key, cause)),
    }
}

fn objects_below(bucket: &Bucket) -> Result<Vec<Object>> {
    (bucket.client.list(&bucket.key, usize::MAX))
        .map_err(|cause| bucket.read_error(&bucket.key, cause))
}

/// As `search::search`, for the object or the folder at `input`.
pub fn search(bucket: &Bucket, input: &Path, avoid: &[PathBuf]) -> Result<Vec<Result<Candidate>>> {
    let objects = objects_below(bucket)?;
    // Some servers answer for a folder as for an empty object, so the list is asked first.
    if objects.is_empty() {
        let source = file_at(input)?
            .ok_or_else(|| Error::input(input, "is neither an object nor a folder of objects"))?;
        // Without the right to list a bucket, an absent object is "forbidden".
        let beside = names::archives_beside(&source.path);
        let archives = beside
            .iter()
            .filter_map(|path| file_at(path).ok()?)
            .collect();
        return Ok(vec![Ok(Candidate {
            source,
            named: true,
            is_in_recording: false,
            archives,
        })]);
    }
    let mut sources: Vec<_> = objects
        .into_iter()
        .map(|object| source(bucket, object))
        .collect();
    sources.retain(|source| !avoid.iter().any(|folder| source.path.starts_with(folder)));
    sources.retain(|source| {
        !source
            .path
            .strip_prefix(input)
            .is_ok_and(|name| name.iter().any(names::is_copying_debris))
    });
    let folder_of = |source: &Source| Some(source.path.parent()?.to_owned());
    let kcore_dirs = sources
        .iter()
        .filter_map(folder_of)
        .filter(|path| path.ends_with(KCORE_DIR));
    let kcore_dirs: FxHashSet<_> = kcore_dirs.collect();
    for source in &mut sources {
        let is_kcore = source.path.ends_with(KCORE_DATA)
            && kcore_dirs.contains(&source.path.with_file_name(KCORE_DIR));
        if is_kcore || source.path.ends_with(SNAPSHOT_INDEX) {
            source.path.pop();
            source.shape = Shape::Folder;
        }
    }
    sources.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(with_archives(sources.into_iter().map(Ok).collect()))
}

/// Whether an object is worth downloading, by its first bytes.
pub fn may_hold_recording(bucket: &Bucket, size: u64) -> Result<bool> {
    if size == 0 {
        return Ok(false);
    }
    let head = bucket
        .client
        .get(&bucket.key, Some(0..size.min(HEAD_BYTES as u64)));
    Ok(Kind::of(&head.map_err(|cause| bucket.read_error(&bucket.key, cause))?) != Kind::Other)
}

/// Copies the object, or all below the folder, to `to`.
pub fn download(bucket: &Bucket, shape: Shape, to: &Path) -> Result<()> {
    let create = |to: &Path| {
        let folder = to.parent().map_or(Ok(()), fs::create_dir_all);
        folder
            .and_then(|()| File::create(to))
            .map_err(Scratch::error)
    };
    let copy = |key: &str, to: &Path| {
        let file = create(to)?;
        let modified = bucket.download(key, &file)?.modified;
        (modified.map_or(Ok(()), |time| file.set_modified(time))).map_err(Scratch::error)
    };
    if shape != Shape::Folder {
        return copy(&bucket.key, to);
    }
    let prefix = bucket.below("");
    for object in objects_below(bucket)? {
        let name = object.key.strip_prefix(&prefix).map(Path::new);
        let is_below = |name: &&Path| name.components().all(|c| matches!(c, Component::Normal(_)));
        match name.filter(is_below) {
            // It may be the marker of an empty folder, which cannot be asked for.
            Some(name) if object.size == 0 => drop(create(&to.join(name))?),
            Some(name) => copy(&object.key, &to.join(name))?,
            None => {}
        }
    }
    Ok(())
}
