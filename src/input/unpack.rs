//! From a candidate to the plain files and folders that `Engine::open` reads.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3;

use super::budget::{Budget, Fault, KeepGoing, copy};
use super::candidate::{Candidate, Shape, Source};
use super::content::{Content, Kind};
use super::search::{unreadable, walk};
use super::{Member, names, remote, tarball, zip_file};
use crate::error::{self, Error, Result};
use crate::mapped::changed;
use crate::pipeline::Engine;
use crate::s3::Bucket;
use crate::scratch::Scratch;

/// A tarball of bundles, each with its tarball of binaries, is three deep.
const MAX_NESTED_ARCHIVES: usize = 4;
/// Recordings of one build come with equal tarballs, so the latest few stay unpacked.
const KEPT_CACHES: usize = 16;

type Cache = Arc<OnceLock<Result<Arc<TempDir>>>>;

/// Owns the scratch folder, so it must outlive the members that it gives.
pub struct Unpacker {
    /// The inputs are bare trace buffers, which no first bytes identify.
    is_raw: bool,
    /// By the hash of the tarball, oldest first.
    caches: Mutex<VecDeque<(u128, Cache)>>,
    scratch: Scratch,
}

/// The work on one input, with all that is nested in it.
struct Job<'a> {
    unpacker: &'a Unpacker,
    budget: &'a Budget<'a>,
    keep_going: KeepGoing<'a>,
}

fn explain(name: &Path, fault: Fault) -> Error {
    match fault {
        Fault::Write(cause) => Scratch::error(cause),
        Fault::Read(cause) if cause.kind() == ErrorKind::QuotaExceeded => Error::input(
            name,
            format!("{cause}. Unpack it yourself and convert the result"),
        )
        .caused_by(cause),
        Fault::Read(cause) if cause.raw_os_error().is_some() => unreadable(name, cause),
        Fault::Read(cause) => {
            Error::input(name, format!("cannot be unpacked: {cause}. Copy it again"))
                .caused_by(cause)
        }
    }
}

/// The size and time of a local file, unless it is gone.
fn stamp_now(path: &Path) -> Option<(u64, std::time::SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

impl Unpacker {
    pub fn new(engine: &Engine) -> Self {
        Self {
            is_raw: engine.settings.given.raw.is_some(),
            caches: Mutex::default(),
            scratch: Scratch::default(),
        }
    }

    /// The recordings in a candidate. Only one that the user did not name may have none.
    pub fn members(&self, candidate: &Candidate, keep_going: KeepGoing<'_>) -> Vec<Result<Member>> {
        let source = &candidate.source;
        let fetch_and_expand = || {
            let must_be_one = candidate.must_hold_recording() || self.is_raw;
            if let Some(bucket) = Bucket::of(&source.path)?
                && source.shape == Shape::File
                && !must_be_one
                && !remote::may_hold_recording(&bucket, source.size)?
            {
                return Ok(Vec::new());
            }
            let before = stamp_now(&source.path);
            let member = self.fetch(source, keep_going)?;
            let size = member.path.metadata().map_or(0, |file| file.len());
            let job = Job {
                unpacker: self,
                budget: &Budget::new(size, keep_going),
                keep_going,
            };
            let members = job.expand(member, candidate, 0)?;
            // What is read in place is watched through its map. A copy could be half old, half new.
            let is_unpacked = members
                .iter()
                .flatten()
                .any(|member| member.path != source.path);
            if is_unpacked
                && source.shape == Shape::File
                && stamp_now(&source.path).is_some_and(|now| Some(now) != before)
            {
                return Err(changed(&source.path));
            }
            Ok(members)
        };
        fetch_and_expand().unwrap_or_else(|error| vec![Err(error)])
    }

    /// Makes a local copy of what is in a bucket or can be read only once.
    fn fetch(&self, source: &Source, keep_going: KeepGoing<'_>) -> Result<Member> {
        let mut member = Member::new(&source.path, &source.path);
        if let Some(bucket) = Bucket::of(&source.path)? {
            let to = member.move_to(self.scratch.folder()?);
            remote::download(&bucket, source.shape, to)?;
        } else if source.shape == Shape::Stream {
            let stream: Box<dyn Read> = if source.path == Path::new("-") {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(&source.path).map_err(|cause| unreadable(&source.path, cause))?)
            };
            let file =
                File::create(member.move_to(self.scratch.folder()?)).map_err(Scratch::error)?;
            copy(Budget::new(u64::MAX, keep_going).meter(stream), &file)
                .map_err(|fault| explain(&source.path, fault))?;
        }
        Ok(member)
    }

    fn cache_for(&self, tarball: &Path) -> io::Result<Cache> {
        let mut hash = Xxh3::new();
        let (mut file, mut buffer) = (File::open(tarball)?, vec![0; 1 << 16]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        let hash = hash.digest128();
        let mut caches = self.caches.lock().unwrap_or_else(PoisonError::into_inner);
        let known = caches.iter().position(|(other, _)| *other == hash);
        let (_, cache) = known
            .and_then(|index| caches.remove(index))
            .unwrap_or_default();
        caches.push_back((hash, cache.clone()));
        if caches.len() > KEPT_CACHES {
            caches.pop_front();
        }
        Ok(cache)
    }
}

impl Job<'_> {
    fn expand(
        &self,
        mut member: Member,
        from: &Candidate,
        depth: usize,
    ) -> Result<Vec<Result<Member>>> {
        let name = member.name.clone();
        if from.source.shape != Shape::Folder {
            let content =
                Content::open(&member.path).map_err(|cause| explain(&name, Fault::Read(cause)))?;
            match content.kind {
                Kind::Tar if content.is_build_id_cache && !from.named => return Ok(Vec::new()),
                Kind::Tar => return self.expand_archive(content, &member, from, depth),
                // Libraries and documents are zip files too, so only the name says that one is an archive.
                Kind::Zip if !content.compressed && (from.named || names::is_zip(&name)) => {
                    return self.expand_archive(content, &member, from, depth);
                }
                Kind::Perf => {}
                // The reader says what is wrong with it.
                _ if from.must_hold_recording() => {}
                Kind::Other
                    if self.unpacker.is_raw && !content.is_no_trace && !from.is_in_recording => {}
                _ => return Ok(Vec::new()),
            }
            if content.compressed {
                self.decompress(content, &mut member)?;
            }
        }
        self.add_archives(&mut member, &from.archives, depth)?;
        Ok(vec![Ok(member)])
    }

    fn decompress(&self, content: Content, member: &mut Member) -> Result<()> {
        let modified = member.path.metadata().and_then(|packed| packed.modified());
        let file = File::create(member.move_to(self.unpacker.scratch.folder()?))
            .map_err(Scratch::error)?;
        // Its first bytes are enough to refuse what is no recording.
        let wanted = if content.kind == Kind::Perf || self.unpacker.is_raw {
            u64::MAX
        } else {
            super::content::HEAD_BYTES as u64
        };
        match copy(self.budget.meter(content.bytes.take(wanted)), &file) {
            Err(Fault::Read(cause)) if cause.kind() == ErrorKind::UnexpectedEof => {
                let warning = "the compressed file is cut short; what comes before the cut is read";
                member.warnings.push(warning.into());
            }
            copied => copied.map_err(|fault| explain(&member.name, fault))?,
        }
        // It may become the recording's date.
        (modified.and_then(|time| file.set_modified(time))).map_err(Scratch::error)
    }

    fn expand_archive(
        &self,
        content: Content,
        outer: &Member,
        from: &Candidate,
        depth: usize,
    ) -> Result<Vec<Result<Member>>> {
        let name = &outer.name;
        if depth == MAX_NESTED_ARCHIVES {
            let cause =
                format!("is an archive within {MAX_NESTED_ARCHIVES} others, which is the limit");
            return Err(Error::input(
                name,
                format!("{cause}. Unpack the outer ones yourself"),
            ));
        }
        let folder = Arc::new(self.unpacker.scratch.folder()?);
        let outside = match content.kind {
            Kind::Zip => zip_file::unpack(&outer.path, folder.path(), self.budget),
            _ => tarball::unpack(content.bytes, folder.path(), self.budget),
        }
        .map_err(|fault| explain(name, fault))?;
        let inner_name = |path: &Path| name.join(path.strip_prefix(folder.path()).unwrap_or(path));

        let mut members = Vec::new();
        for candidate in walk(folder.path(), &[]) {
            let found = candidate.and_then(|candidate| {
                let path = &candidate.source.path;
                self.expand(Member::new(path, &inner_name(path)), &candidate, depth + 1)
            });
            members.extend(found.unwrap_or_else(|error| vec![Err(error)]));
        }
        for member in members.iter_mut().flatten() {
            member.folders.push(folder.clone());
            // A build-ID cache may have been packed along with the recording.
            let caches = [folder.path().to_owned(), folder.path().join(".debug")];
            member.caches.extend(
                caches
                    .into_iter()
                    .filter(|cache| cache.join(".build-id").is_dir()),
            );
            member.warnings.extend(outside.first().map(|first| {
                format!("entries that lie outside the archive, such as {first:?}, are left out")
            }));
            self.add_archives(member, &from.archives, depth)?;
        }
        match &mut members[..] {
            [Ok(only)] => only.name.clone_from(name),
            [] if from.named => {
                let remedy = "If perf archive made it, keep it beside its perf.data and name that";
                return Err(Error::input(
                    name,
                    format!("is an archive that holds no recording. {remedy}"),
                ));
            }
            _ => {}
        }
        Ok(members)
    }

    fn add_archives(&self, member: &mut Member, archives: &[Source], depth: usize) -> Result<()> {
        for archive in archives {
            match self.cache(archive, depth) {
                Ok(folder) => {
                    member.caches.push(folder.path().to_owned());
                    member.folders.push(folder);
                }
                // The trace is still worth having, and its gaps name the binaries.
                Err(error) if error.kind() == error::ErrorKind::Input && (self.keep_going)() => {
                    member.lacks_archive = true;
                    member
                        .warnings
                        .push(format!("the binaries in its archive are not used: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Unpacks a `perf archive` tarball.
    fn cache(&self, archive: &Source, depth: usize) -> Result<Arc<TempDir>> {
        let local = self.unpacker.fetch(archive, self.keep_going)?;
        let name = archive
            .path
            .file_name()
            .map_or_else(PathBuf::new, PathBuf::from);
        let cache =
            (self.unpacker.cache_for(&local.path)).map_err(|cause| unreadable(&name, cause))?;
        let unpack = || {
            let own = Budget::new(archive.size, self.keep_going);
            let budget = if depth == 0 { &own } else { self.budget };
            let folder = self.unpacker.scratch.folder()?;
            Content::open(&local.path)
                .map_err(Fault::Read)
                .and_then(|content| tarball::unpack(content.bytes, folder.path(), budget))
                .map_err(|fault| explain(&name, fault))?;
            Ok(Arc::new(folder))
        };
        // A failure may have been for want of room or budget, so only success is shared.
        let mut tried = false;
        let shared = cache.get_or_init(|| {
            tried = true;
            unpack()
        });
        shared
            .clone()
            .or_else(|error| if tried { Err(error) } else { unpack() })
    }
}
