//! A dataset in a folder.
//!
//! Whoever writes a recording holds the lock on `_unfinished/.<recording>.lock`, and removes that
//! file when all is in order. So a lock file that nobody holds marks the work of a killed run, and
//! recovery never has to list a table.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use rustix::fs::{CWD, RenameFlags, renameat_with, syncfs};
use rustix::io::Errno;

use super::interface::{Lock, Store, unless_absent};
use super::lock::{self, with_folder};
use crate::dataset::layout::{self, JOURNALS, PARTIAL, UNFINISHED, UNFINISHED_SUFFIX};
use crate::error::{Error, Result};
use crate::parallel;
use crate::schema::Table;

const SIDE_PREFIX: &str = ".etm2parquet-";
const COMMIT_LOCK: &str = ".commit.lock";
/// The folder that `swap` fills.
const SWAP: &str = ".swap";
/// Syncing the whole file system is six times as fast for 800 small files, but it also waits for
/// other programs' writes. So it is used only once this many files have been synced one by one.
const MAX_SINGLE_SYNCS: usize = 128;
/// A sync mostly waits for the disk.
const SYNCS_AT_ONCE: usize = 8;

pub struct Folder {
    root: PathBuf,
    synced: AtomicUsize,
}

/// The lock of a recording. Dropping it leaves the recording either complete or absent.
struct RecordingLock {
    root: PathBuf,
    id: String,
    _file: File,
}

/// A lock whose file goes with it.
struct TransientLock(
    PathBuf,
    #[expect(dead_code, reason = "it is only held")] File,
);

pub fn write_error(path: &Path, cause: io::Error) -> Error {
    let remedy = match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "Make room there, or choose",
        _ => "Choose",
    };
    let message = format!("cannot write: {cause}. {remedy} another folder with -o");
    Error::output(path, message).caused_by(cause)
}

fn lock_path(root: &Path, id: &str) -> PathBuf {
    root.join(UNFINISHED).join(format!(".{id}.lock"))
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            synced: AtomicUsize::new(0),
        }
    }

    fn reading<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let path = self.root.join(name);
        unless_absent(read(&path)).map_err(|cause| match cause.kind() {
            ErrorKind::NotADirectory => Error::output(
                &self.root,
                "a file is in the way of the dataset's folders. Name a folder with -o",
            ),
            _ => Error::input(path, format!("cannot be read: {cause}")).caused_by(cause),
        })
    }

    fn writing<T>(&self, name: &str, write: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.root.join(name);
        write(&path).map_err(|cause| write_error(&path, cause))
    }

    fn write_whole(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let folder = self.root.join(UNFINISHED);
        let mut builder = tempfile::Builder::new();
        builder.prefix(SIDE_PREFIX).suffix(UNFINISHED_SUFFIX);
        loop {
            let mut file = with_folder(&folder.join(SIDE_PREFIX), || {
                builder.make_in(&folder, |path| File::create_new(path))
            })?;
            file.as_file().lock()?;
            // Another run may have taken it for a leftover before it was locked.
            if lock::is_at(file.as_file(), file.path())? {
                file.write_all(content)?;
                with_folder(path, || fs::rename(file.path(), path))?;
                file.disable_cleanup(true);
                return Ok(());
            }
        }
    }

    /// Builds the new folder beside the old one, and exchanges the two.
    fn exchange(&self, old: &Path, files: &[(PathBuf, String)]) -> io::Result<()> {
        let new = self.root.join(UNFINISHED).join(SWAP);
        unless_absent(fs::remove_dir_all(&new))?;
        fs::create_dir_all(&new)?;
        fs::set_permissions(&new, old.metadata()?.permissions())?;
        for (file, name) in files {
            fs::rename(file, new.join(name))?;
        }
        let replaced = BTreeSet::from_iter(files.iter().map(|(_, name)| old.join(name)));
        for entry in walkdir::WalkDir::new(old).min_depth(1) {
            let entry = entry?;
            let to = new.join(entry.path().strip_prefix(old).map_err(io::Error::other)?);
            if entry.file_type().is_dir() {
                fs::create_dir(to)?;
            } else if !replaced.contains(entry.path()) {
                fs::hard_link(entry.path(), &to)
                    .or_else(|_| fs::copy(entry.path(), &to).map(drop))?;
            }
        }
        syncfs(File::open(&new)?)?;
        match renameat_with(CWD, &new, CWD, old, RenameFlags::EXCHANGE) {
            // NFS cannot exchange.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                (files.iter())
                    .try_for_each(|(_, name)| fs::rename(new.join(name), old.join(name)))?;
            }
            exchanged => exchanged?,
        }
        syncfs(File::open(&new)?)?;
        fs::remove_dir_all(new)
    }
}

impl Store for Folder {
    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.root)
    }

    fn requests_at_once(&self) -> usize {
        1
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.reading(name, |path| fs::read(path).map(Bytes::from))
    }

    fn fetch(&self, name: &str, to: &Path) -> Result<Option<u64>> {
        let Some(mut from) = self.reading(name, |path| File::open(path))? else {
            return Ok(None);
        };
        let copied = with_folder(to, || io::copy(&mut from, &mut File::create(to)?));
        copied.map(Some).map_err(|cause| write_error(to, cause))
    }

    fn sizes(&self, names: &[String]) -> Result<Vec<Option<u64>>> {
        let size = |name: &String| self.reading(name, |path| Ok(path.metadata()?.len()));
        names.iter().map(size).collect()
    }

    fn list_some(&self, folder: &str, most: usize) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let names = self.reading(folder, |path| {
            fs::read_dir(path)?.take(most).map(name).collect()
        });
        Ok(names?.unwrap_or_default())
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.writing(name, |path| self.write_whole(path, content))
    }

    fn put(&self, files: &[(PathBuf, String)]) -> Result<()> {
        (files.iter()).try_for_each(|(from, name)| {
            self.writing(name, |to| with_folder(to, || fs::rename(from, to)))
        })
    }

    fn rename(&self, from_to: &[(String, String)]) -> Result<()> {
        from_to.iter().try_for_each(|(from, to)| {
            let rename = |to: &Path| with_folder(to, || fs::rename(self.root.join(from), to));
            self.writing(to, |to| unless_absent(rename(to)).map(drop))
        })
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.writing(name, |path| unless_absent(fs::remove_file(path)))?;
            if let Some((folder, _)) = name.rsplit_once('/').filter(|_| name.starts_with(PARTIAL)) {
                // It stays if it has other files.
                _ = fs::remove_dir(self.root.join(folder));
            }
        }
        Ok(())
    }

    fn swap(&self, folder: &str, files: &[(PathBuf, String)]) -> Result<()> {
        self.writing(folder, |old| self.exchange(old, files))
    }

    fn sync(&self, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        if self.synced.fetch_add(names.len(), Ordering::Relaxed) + names.len() > MAX_SINGLE_SYNCS {
            return self.writing("", |root| Ok(syncfs(File::open(root)?)?));
        }
        let with_folders = names.iter().flat_map(|name| Path::new(name).ancestors());
        let paths = BTreeSet::from_iter(with_folders.map(|name| self.root.join(name)));
        // The dataset's own folder may be new too. Its parent need not be readable.
        let parent = File::open(self.root.join(".."));
        let sync = |path: &PathBuf| {
            let synced = unless_absent(File::open(path).and_then(|file| file.sync_all()));
            synced.map(drop).map_err(|cause| write_error(path, cause))
        };
        let synced = parallel::map(&Vec::from_iter(paths), SYNCS_AT_ONCE, sync);
        synced.into_iter().collect::<Result<()>>()?;
        _ = parent.and_then(|parent| parent.sync_all());
        Ok(())
    }

    fn workspace(&self, id: &str) -> Result<(PathBuf, Lock)> {
        let root = self.root.clone();
        let lock = RecordingLock {
            _file: lock::exclusive(&lock_path(&root, id))
                .map_err(|cause| write_error(&root, cause))?,
            root: root.clone(),
            id: id.to_owned(),
        };
        Ok((root, Some(Box::new(lock))))
    }

    fn clear_leftovers(&self) -> Result<()> {
        for name in self.list(UNFINISHED)? {
            let path = self.root.join(UNFINISHED).join(&name);
            let id = (name.strip_prefix('.')).and_then(|rest| rest.strip_suffix(".lock"));
            let is_side_file = name.starts_with(SIDE_PREFIX) && name.ends_with(UNFINISHED_SUFFIX);
            if let Some(id) = id.filter(|id| layout::is_id(id)) {
                if let Some(_file) = lock::adopt(&path) {
                    let (root, id) = (self.root.clone(), id.to_owned());
                    let lock = RecordingLock { root, id, _file };
                    lock.remove_staged()
                        .map_err(|cause| write_error(&path, cause))?;
                }
            } else if (is_side_file || name == COMMIT_LOCK)
                && let Some(_lock) = lock::adopt(&path)
            {
                fs::remove_file(&path).map_err(|cause| write_error(&path, cause))?;
            }
        }
        Ok(())
    }

    fn lock_commits(&self) -> Result<Lock> {
        self.writing(&format!("{UNFINISHED}/{COMMIT_LOCK}"), |path| {
            let lock = TransientLock(path.to_owned(), lock::exclusive(path)?);
            Ok(Some(Box::new(lock) as _))
        })
    }

    /// Where the file cannot be locked, no writer can work either.
    fn share(&self) -> Lock {
        Some(Box::new(
            lock::shared(&self.root.join(layout::FORMAT)).ok()?,
        ))
    }

    fn exclude_readers(&self) -> Result<Lock> {
        self.writing(layout::FORMAT, |path| {
            Ok(Some(Box::new(lock::exclusive(path)?) as _))
        })
    }
}

impl RecordingLock {
    /// Whether a journal has taken the staged files over.
    fn is_in_journal(&self) -> io::Result<bool> {
        for entry in unless_absent(fs::read_dir(self.root.join(JOURNALS)))?
            .into_iter()
            .flatten()
        {
            let journal = unless_absent(fs::read(entry?.path()))?.unwrap_or_default();
            if memchr::memmem::find(&journal, self.id.as_bytes()).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A commit that broke off leaves staged parts that do not count from 0, so they are searched for.
    fn remove_staged(&self) -> io::Result<()> {
        if self.is_in_journal()? {
            return Ok(());
        }
        let (folder, prefix) = (self.root.join(UNFINISHED), format!(".{}-", self.id));
        for entry in fs::read_dir(&folder)? {
            let name = entry?.file_name();
            let text = name.to_string_lossy();
            if text.starts_with(&prefix) && text.ends_with(UNFINISHED_SUFFIX) {
                unless_absent(fs::remove_file(folder.join(&name)))?;
            }
        }
        Ok(())
    }

    /// Gives whether all is in order.
    fn tidy(&self) -> io::Result<bool> {
        let exists = |name: String| self.root.join(name).try_exists();
        if self.is_in_journal()? {
            return Ok(false);
        }
        if !exists(layout::marker(&self.id))? {
            for table in layout::part_tables() {
                let paths = (0..).map(|part| self.root.join(layout::part(table, &self.id, part)));
                let present = Vec::from_iter(paths.take_while(|path| path.exists()));
                // From the last to the first, so that those left always count from 0.
                present.iter().rev().try_for_each(fs::remove_file)?;
            }
        }
        // After a commit, which is the usual case, there is no need to search.
        let is_staged =
            |&table: &Table| exists(layout::staged_part(table, &self.id, 0)).unwrap_or(true);
        if Table::ALL.iter().any(is_staged) {
            self.remove_staged()?;
        }
        Ok(true)
    }
}

impl Drop for RecordingLock {
    fn drop(&mut self) {
        // Otherwise the lock file stays, and the next run tries again.
        if self.tidy().unwrap_or(false) {
            _ = fs::remove_file(lock_path(&self.root, &self.id));
        }
    }
}

impl Drop for TransientLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
