//! A dataset in a folder.
//!
//! Whoever changes a recording holds the lock on `_unfinished/.<recording>.lock`, and removes that
//! file when all is in order. So a lock file that nobody holds marks the work of a killed run, and
//! recovery never has to list a table.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::layout::{self, UNFINISHED, UNFINISHED_SUFFIX};
use super::store::{Draft, Store, unless_absent};
use crate::error::{Error, Result};
use crate::schema::Table;

const SIDE_PREFIX: &str = ".etm2parquet-";

pub struct Folder(pub PathBuf);

struct Locked<'a> {
    root: &'a Path,
    id: String,
    _lock: File,
}

fn write_error(path: &Path, cause: io::Error) -> Error {
    let remedy = match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "Make room there, or choose",
        _ => "Choose",
    };
    let message = format!("cannot write: {cause}. {remedy} another folder with -o");
    Error::output(path, message).caused_by(cause)
}

/// Runs `create`, and again after making the folder of `path` if that is missing.
fn with_folder<T>(path: &Path, mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match (unless_absent(create())?, path.parent()) {
        (Some(created), _) => Ok(created),
        (None, Some(folder)) => fs::create_dir_all(folder).and_then(|()| create()),
        (None, None) => Err(ErrorKind::NotFound.into()),
    }
}

/// A lock's holder removes its file, so a lock counts only if the file is still there.
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (held, named) = (file.metadata()?, unless_absent(path.metadata())?);
    Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())))
}

fn lock(path: &Path) -> io::Result<File> {
    loop {
        let file = with_folder(path, || {
            File::options().append(true).create(true).open(path)
        })?;
        file.lock()?;
        if is_at(&file, path)? {
            return Ok(file);
        }
    }
}

/// Locks the file if it is there and its writer is dead.
fn adopt(path: &Path) -> Option<File> {
    let file = File::options().append(true).open(path).ok()?;
    (file.try_lock().is_ok() && is_at(&file, path).ok()?).then_some(file)
}

fn lock_path(root: &Path, id: &str) -> PathBuf {
    root.join(UNFINISHED).join(format!(".{id}.lock"))
}

/// Removes numbered files from the last to the first, so that those left always count from 0.
fn remove_series(path: impl Fn(usize) -> PathBuf) -> Result<()> {
    let present: Vec<_> = (0..).map(path).take_while(|path| path.exists()).collect();
    let remove = |path: &PathBuf| fs::remove_file(path).map_err(|cause| write_error(path, cause));
    present.iter().rev().try_for_each(remove)
}

impl Folder {
    fn names_in(&self, folder: &str) -> Result<impl Iterator<Item = String>> {
        let entries = unless_absent(fs::read_dir(self.0.join(folder)))
            .map_err(|cause| write_error(&self.0, cause))?;
        let entries = entries.into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()))
    }

    fn write_whole(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let folder = self.0.join(UNFINISHED);
        let mut builder = tempfile::Builder::new();
        builder.prefix(SIDE_PREFIX).suffix(UNFINISHED_SUFFIX);
        loop {
            let mut file = with_folder(&folder.join(SIDE_PREFIX), || {
                builder.make_in(&folder, |path| File::create_new(path))
            })?;
            file.as_file().lock()?;
            // Another run may have taken it for a leftover before it was locked.
            if is_at(file.as_file(), file.path())? {
                file.write_all(content)?;
                with_folder(path, || fs::rename(file.path(), path))?;
                file.disable_cleanup(true);
                return Ok(());
            }
        }
    }
}

impl Store for Folder {
    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.0.join(name);
        match unless_absent(fs::read(&path)) {
            Ok(content) => Ok(content.map(Bytes::from)),
            Err(cause) if cause.kind() == ErrorKind::NotADirectory => Err(Error::output(
                &self.0,
                "a file is in the way of the dataset's folders. Name a folder with -o",
            )),
            Err(cause) => {
                Err(Error::input(path, format!("cannot be read: {cause}")).caused_by(cause))
            }
        }
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        self.write_whole(&path, content)
            .map_err(|cause| write_error(&path, cause))
    }

    fn any_recording(&self) -> Result<Option<String>> {
        let mut names = self.names_in(Table::Recordings.name())?;
        Ok(names.find_map(|name| Some(layout::parse_part(&name)?.0.to_owned())))
    }

    fn recover(&self) -> Result<()> {
        for name in self.names_in(UNFINISHED)? {
            let path = self.0.join(UNFINISHED).join(&name);
            let id = (name.strip_prefix('.')).and_then(|rest| rest.strip_suffix(".lock"));
            if let Some(id) = id.filter(|id| layout::is_id(id)) {
                let root = &self.0;
                drop(adopt(&path).map(|_lock| Locked {
                    root,
                    id: id.into(),
                    _lock,
                }));
            } else if name.starts_with(SIDE_PREFIX)
                && name.ends_with(UNFINISHED_SUFFIX)
                && let Some(_lock) = adopt(&path)
            {
                fs::remove_file(&path).map_err(|cause| write_error(&path, cause))?;
            }
        }
        Ok(())
    }

    fn begin(&self, id: &str) -> Result<Box<dyn Draft + '_>> {
        let _lock = lock(&lock_path(&self.0, id)).map_err(|cause| write_error(&self.0, cause))?;
        Ok(Box::new(Locked {
            root: &self.0,
            id: id.into(),
            _lock,
        }))
    }
}

impl Locked<'_> {
    fn unfinished(&self, table: Table, part: usize) -> PathBuf {
        (self.root.join(UNFINISHED)).join(layout::unfinished_part(table, &self.id, part))
    }

    fn published(&self, table: Table, part: usize) -> PathBuf {
        self.root.join(layout::part(table, &self.id, part))
    }

    /// `recordings` is the last table, so it goes first.
    fn unpublish(&self) -> Result<()> {
        (Table::ALL.iter().rev())
            .try_for_each(|&table| remove_series(|part| self.published(table, part)))
    }

    /// Leaves the recording either complete or absent.
    fn tidy(&self) -> Result<()> {
        let marker = self.published(Table::Recordings, 0);
        if !(marker.try_exists()).map_err(|cause| write_error(&marker, cause))? {
            self.unpublish()?;
        }
        // A commit that broke off leaves unfinished parts that do not count from 0.
        let (folder, prefix) = (self.root.join(UNFINISHED), format!(".{}-", self.id));
        let remove_unfinished = || {
            for entry in fs::read_dir(&folder)? {
                let name = entry?.file_name();
                let text = name.to_string_lossy();
                if text.starts_with(&prefix) && text.ends_with(UNFINISHED_SUFFIX) {
                    fs::remove_file(folder.join(&name))?;
                }
            }
            Ok(())
        };
        remove_unfinished().map_err(|cause| write_error(&folder, cause))
    }
}

impl Draft for Locked<'_> {
    fn path(&self, table: Table, part: usize) -> PathBuf {
        // `commit` would make the folder too, but then nothing runs beside it.
        _ = fs::create_dir(self.root.join(table.name()));
        self.unfinished(table, part)
    }

    fn commit(&self, parts: &[(Table, usize)]) -> Result<()> {
        self.unpublish()?;
        for &(table, count) in parts {
            for part in 0..count {
                let to = self.published(table, part);
                with_folder(&to, || fs::rename(self.unfinished(table, part), &to))
                    .map_err(|cause| write_error(&to, cause))?;
            }
        }
        Ok(())
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // After a failure the lock file stays, and the next run tries again.
        if self.tidy().is_ok() {
            _ = fs::remove_file(lock_path(self.root, &self.id));
        }
    }
}
