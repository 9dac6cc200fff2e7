//! The places where a binary may be, and the check of what is found there.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::build_trees::BuildTrees;
use super::debuginfod::{Artifact, Debuginfod};
use super::elf::Elf;
use super::file::{self, FileIdentity, below};
use super::kallsyms::KallsymsFiles;
use super::split_dwarf::SplitPlaces;
use super::{Companions, Content, SearchPaths, Status, Wanted, build_id};
use crate::scratch::lasting_name;

const MAX_LINK_BYTES: u64 = 4096;
/// A message names this many files of a kind.
const MAX_LISTED: usize = 12;

/// What all searches share.
pub struct Sources {
    pub paths: SearchPaths,
    pub kallsyms: KallsymsFiles,
    pub trees: Arc<BuildTrees>,
    pub debuginfod: Debuginfod,
}

impl Sources {
    pub fn new(mut paths: SearchPaths) -> Self {
        paths.buildid_dir = paths.buildid_dir.or_else(home_cache);
        Self {
            kallsyms: KallsymsFiles::default(),
            trees: Arc::new(BuildTrees::new(&paths.binaries)),
            debuginfod: Debuginfod::from_environment(),
            paths,
        }
    }
}

/// One search for one binary. It remembers why files were passed over.
pub struct Search<'a> {
    pub sources: &'a Sources,
    pub paths: &'a SearchPaths,
    pub companions: &'a Companions,
    pub wanted: &'a Wanted,
    pub kallsyms: &'a KallsymsFiles,
    pub id: Option<&'a [u8]>,
    /// The files that were found with another build ID, each with that ID.
    wrong: Vec<(PathBuf, String)>,
    unusable: Option<String>,
    /// The paths at which there was no file.
    absent: Vec<PathBuf>,
}

/// An ELF file that passed the check.
pub struct Found {
    pub path: PathBuf,
    pub elf: Elf,
    pub identity: FileIdentity,
}

impl Found {
    pub fn new(path: &Path, elf: Elf, inode: FileIdentity) -> Self {
        let build = |id: &Vec<u8>| FileIdentity::Build {
            id: id.clone(),
            length: elf.data.len(),
        };
        Self {
            path: path.into(),
            identity: elf.build_id.as_ref().map_or(inode, build),
            elf,
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(sources: &'a Sources, companions: &'a Companions, wanted: &'a Wanted) -> Self {
        let id = build_id::recorded(wanted);
        Self {
            sources,
            paths: &sources.paths,
            companions,
            wanted,
            kallsyms: &sources.kallsyms,
            id,
            wrong: Vec::new(),
            unusable: None,
            absent: Vec::new(),
        }
    }

    /// A new search for the same path, with this build ID.
    pub fn for_build<'b>(&self, id: &'b [u8]) -> Search<'b>
    where
        'a: 'b,
    {
        Search {
            id: Some(id),
            ..Search::new(self.sources, self.companions, self.wanted)
        }
    }

    /// Where the file that the traced machine had at `recorded` may be, best first.
    /// This machine's own file is among them only if `here`.
    pub fn places(&self, recorded: &str, here: bool) -> Vec<PathBuf> {
        let mut places = self.in_symfs(recorded);
        places.extend_from_slice(self.in_build_trees(self.id));
        places.extend(self.in_caches(self.id, &["elf", "vdso"]));
        if here && self.paths.symfs.is_empty() && recorded.starts_with('/') {
            places.push(recorded.into());
        }
        places
    }

    pub fn in_symfs(&self, recorded: &str) -> Vec<PathBuf> {
        let in_one = |symfs: &PathBuf| {
            let packaged = below(&symfs.join("usr/lib/debug"), recorded);
            [
                below(symfs, recorded),
                symfs.join(base_name(recorded)),
                packaged,
            ]
        };
        let mut places = Vec::from_iter(self.paths.symfs.iter().flat_map(in_one));
        places.dedup();
        places
    }

    pub fn in_build_trees(&self, id: Option<&[u8]>) -> &'a [PathBuf] {
        id.map_or(&[], |id| self.sources.trees.with_build_id(id))
    }

    /// The roots of the traced machine's files.
    pub fn roots(&self) -> Vec<&'a Path> {
        match &self.paths.symfs[..] {
            [] => vec![Path::new("/")],
            folders => folders.iter().map(PathBuf::as_path).collect(),
        }
    }

    /// The build-ID caches that exist.
    pub fn caches(&self) -> Vec<PathBuf> {
        let below_symfs = self.paths.symfs.iter().map(|symfs| symfs.join(".debug"));
        below_symfs
            .chain(self.paths.buildid_dir.clone())
            .chain(self.companions.buildid_dirs.iter().cloned())
            .filter(|cache| cache.is_dir())
            .collect()
    }

    /// The files called one of `names` that the build-ID caches hold for `id`.
    pub fn in_caches(&self, id: Option<&[u8]>, names: &[&str]) -> Vec<PathBuf> {
        let spellings = id.map(build_id::spellings).unwrap_or_default();
        let mut places = Vec::new();
        for cache in self.caches() {
            for hex in &spellings {
                let link = by_build_id(&cache, hex);
                // The link's usual target, for when the link is lost or points to another machine.
                let target = below(&cache, &*self.wanted.path).join(hex);
                for entry in [link_saved_as_text(&link).unwrap_or(link), target] {
                    if entry.is_dir() {
                        places.extend(names.iter().map(|name| entry.join(name)));
                    } else if entry.is_file() {
                        places.push(entry);
                    }
                }
            }
        }
        places
    }

    /// The first of `places` that holds the wanted code.
    pub fn first(&mut self, places: &[PathBuf]) -> Option<Found> {
        self.first_that(places, |_| None)
    }

    /// As `first`, with a further check. Its `objection` completes "FILE is ...".
    pub fn first_that(
        &mut self,
        places: &[PathBuf],
        objection: impl Fn(&Found) -> Option<String>,
    ) -> Option<Found> {
        places.iter().find_map(|path| {
            let (data, identity) = self.map(path)?;
            let found = self.check(path, data, identity)?;
            let Some(objection) = objection(&found) else {
                return Some(found);
            };
            self.pass_over(path, &objection);
            None
        })
    }

    /// The wanted code from debuginfod, which comes after every other place.
    pub fn download(&mut self) -> Option<Found> {
        let path = self
            .sources
            .debuginfod
            .find(self.id?, Artifact::Executable)?;
        self.first(&[path])
    }

    /// As `first`, for a file that the user named, whose absence is worth telling.
    pub fn named(&mut self, path: Option<&Path>) -> Option<Found> {
        let path = path?;
        let (data, identity) = self.note(path, file::map(path))?;
        self.check(path, data, identity)
    }

    pub fn map(&mut self, path: &Path) -> Option<(Bytes, FileIdentity)> {
        match file::map(path) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                self.absent.push(path.into());
                None
            }
            result => self.note(path, result),
        }
    }

    pub fn check(&mut self, path: &Path, data: Bytes, identity: FileIdentity) -> Option<Found> {
        let data = self.note(path, file::unpack(data))?;
        let elf = Elf::parse(data)
            .map_err(|what| self.pass_over(path, what))
            .ok()?;
        match (self.id, &elf.build_id) {
            (Some(id), own) if !own.as_ref().is_some_and(|own| build_id::matches(id, own)) => {
                let own = own.as_deref().map_or("none".into(), build_id::hex);
                if self.wrong.iter().all(|(known, _)| known != path) {
                    self.wrong.push((path.into(), own));
                }
            }
            (None, _) if !elf.is_arm => self.pass_over(path, "not Arm code"),
            _ if !elf.has_code() => self.pass_over(path, "a file of symbols, without the code"),
            _ => return Some(Found::new(path, elf, identity)),
        }
        None
    }

    /// Keeps a failure to read `path` for the message.
    pub fn note<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        result
            .map_err(|error| self.pass_over(path, &format!("unreadable: {error}")))
            .ok()
    }

    pub fn pass_over(&mut self, path: &Path, what_it_is: &str) {
        self.unusable
            .get_or_insert_with(|| format!("{} is {what_it_is}", lasting_name(path).display()));
    }

    /// The content of `found` with its debug files, but as yet no code.
    pub fn content(&self, found: Found) -> Content {
        let mut debug = self.debug_file(&found);
        if let Some(debug) = &mut debug {
            debug.elf.move_to(&found.elf);
        }
        let supplement = self.supplement(debug.as_ref().unwrap_or(&found));
        let files = [Some(&found), debug.as_ref(), supplement.as_ref()];
        let installed = self
            .roots()
            .into_iter()
            .map(|root| below(root, &*self.wanted.path));
        let split = SplitPlaces {
            neighbours: (files[..2].iter().flatten().map(|file| file.path.clone()))
                .chain(installed)
                .collect(),
            roots: self.paths.symfs.clone(),
            trees: self.sources.trees.clone(),
        };
        let mut identities =
            Vec::from_iter(files.iter().flatten().map(|file| file.identity.clone()));
        identities.extend(split.identities(&debug.as_ref().unwrap_or(&found).elf));
        Content {
            split,
            identities,
            file: Some(found.path),
            verified: self.id.is_some(),
            elf: Some(found.elf),
            debug: debug.map(|debug| debug.elf),
            supplement: supplement.map(|supplement| supplement.elf),
            ..Content::default()
        }
    }

    /// Why nothing was found: the files that were passed over, and where else the search looked.
    pub fn failure(&self, remedy: &str) -> Status {
        let mut sentences = Vec::new();
        for (path, own) in self.wrong.iter().take(MAX_LISTED) {
            sentences.push(format!(
                "{} is another build: its build ID is {own}, and the recording's is {}",
                lasting_name(path).display(),
                build_id::hex(self.id.unwrap_or_default())
            ));
        }
        sentences.extend(self.unusable.clone());
        if sentences.is_empty() {
            sentences.push(format!("{} was not found", self.wanted.path));
        }
        let mut absent = Vec::from_iter(self.absent.iter().map(PathBuf::as_path));
        let mut seen = HashSet::new();
        absent.retain(|path| seen.insert(*path));
        if !absent.is_empty() {
            sentences.push(format!("There is no file at {}", listed(&absent)));
        }
        let caches = self.caches();
        if self.id.is_some() && !caches.is_empty() {
            let caches = Vec::from_iter(caches.iter().map(PathBuf::as_path));
            sentences.push(format!("Build-ID caches searched: {}", listed(&caches)));
        }
        if self.id.is_some() && !self.paths.binaries.is_empty() {
            sentences.push("No binary in --binaries has its build ID".into());
        }
        if self.id.is_some() && self.sources.debuginfod.is_enabled() {
            let failures = Vec::from_iter(self.sources.debuginfod.failures());
            sentences.extend(
                failures
                    .is_empty()
                    .then(|| "debuginfod does not have it".into()),
            );
            sentences.extend(failures);
        }
        sentences.push(remedy.to_owned());
        match self.wrong.is_empty() {
            true => Status::Missing(sentences.join(". ")),
            false => Status::Wrong(sentences.join(". ")),
        }
    }
}

/// perf's default build-ID cache.
pub fn home_cache() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".debug"))
}

/// Paths for a message.
pub fn listed(paths: &[&Path]) -> String {
    let name = |path: &&Path| match lasting_name(path) {
        name if name.as_os_str().is_empty() => "the recording's archive".to_owned(),
        name => name.display().to_string(),
    };
    let mut names = Vec::from_iter(paths.iter().take(MAX_LISTED).map(name));
    names.extend(
        (paths.len() > MAX_LISTED).then(|| format!("and {} more", paths.len() - MAX_LISTED)),
    );
    names.join(", ")
}

pub fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn by_build_id(folder: &Path, hex: &str) -> PathBuf {
    let (first, rest) = hex.split_at(2);
    folder.join(".build-id").join(first).join(rest)
}

/// Zip files, object stores and Git on Windows turn a link into a file that holds its target.
fn link_saved_as_text(link: &Path) -> Option<PathBuf> {
    let text = file::read_all(file::open(link).ok()?.0, MAX_LINK_BYTES).ok()?;
    let target = Path::new(OsStr::from_bytes(text.trim_ascii_end()));
    target
        .starts_with("..")
        .then(|| link.with_file_name(target))
}
