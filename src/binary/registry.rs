//! Keeps the binaries of a batch, so that each is read once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::file::FileIdentity;
use super::search::{Search, Sources};
use super::{
    Binary, Companions, Role, SearchPaths, Status, Wanted, bpf, kernel, module, named, user, vdso,
};
use crate::scratch::lasting_name;

/// How many binaries may be added before those that nobody uses are dropped.
const SPARE_BINARIES: usize = 2048;
/// Forgetting a request costs only a search, which leads to the same `Binary`.
const MAX_REQUESTS: usize = 65_536;

/// Finds binaries and keeps them, for all the recordings of a batch.
pub struct Binaries {
    sources: Sources,
    known: Mutex<Known>,
}

#[derive(PartialEq, Eq, Hash)]
struct Request {
    wanted: Wanted,
    companions: Companions,
    kernel: Option<Wanted>,
}

/// The path is part of it because `binaries` shows the path, which must not depend on a race.
type Files = (Wanted, Option<PathBuf>, Status, Vec<FileIdentity>);

#[derive(Default)]
struct Known {
    by_request: HashMap<Request, Weak<Binary>>,
    by_files: HashMap<Files, Arc<Binary>>,
    added_since_sweep: usize,
}

impl Binaries {
    pub fn new(paths: SearchPaths) -> Self {
        Self {
            sources: Sources::new(paths),
            known: Mutex::default(),
        }
    }

    /// Never fails: a binary that is not found has no code. Equal requests give the same `Arc`.
    pub fn find(&self, wanted: &Wanted, companions: &Companions) -> Arc<Binary> {
        self.find_with_kernel(wanted, companions, None)
    }

    /// As `find`, but a module's calls into `kernel`, the recording's own, are resolved too.
    pub fn find_with_kernel(
        &self,
        wanted: &Wanted,
        companions: &Companions,
        kernel: Option<&Wanted>,
    ) -> Arc<Binary> {
        let is_module = matches!(wanted.role, Role::KernelModule { .. });
        let request = Request {
            wanted: wanted.clone(),
            companions: companions.clone(),
            kernel: kernel.filter(|_| is_module).cloned(),
        };
        let earlier = self
            .known()
            .by_request
            .get(&request)
            .and_then(Weak::upgrade);
        earlier
            .filter(|binary| !binary.is_stale())
            .unwrap_or_else(|| {
                let binary = self.load(&request);
                self.known().keep(request, binary)
            })
    }

    /// What went wrong in the searches so far, besides files that were not there.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |failure| format!("{failure}. Binaries, names or lines may be missing");
        self.sources.debuginfod.failures().map(warning).collect()
    }

    /// Unmaps the binaries that nobody else holds. `find` also does so as they pile up.
    pub fn forget_unused(&self) {
        self.known().sweep();
    }

    fn load(&self, request: &Request) -> Binary {
        let Request {
            wanted,
            companions,
            kernel,
        } = request;
        let search = Search::new(&self.sources, companions, wanted);
        let outcome = match &wanted.role {
            Role::User => user::load(search),
            Role::Vdso { is_64, release } => vdso::load(search, *is_64, release.as_deref()),
            Role::OneOf { builds, inode } => user::load_one_of(search, builds, *inode),
            Role::InArchive { offset } => user::load_from_archive(search, *offset),
            Role::Named { file } => named::load(search, file),
            Role::Dump {
                file,
                offset,
                address,
            } => user::load_dump(file, *offset, *address),
            Role::Kernel { anchor, release } => {
                kernel::load(search, anchor.as_ref(), release.as_deref())
            }
            Role::Bpf { start, len } => bpf::load(search, *start, *len),
            Role::GuestKernel => kernel::load_guest(search),
            Role::KernelModule { start, .. } => {
                let kernel = kernel.as_ref().map(|kernel| self.find(kernel, companions));
                module::load(search, *start, kernel.as_deref())
            }
        };
        Binary::new(wanted, outcome)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    /// Gives the earlier binary if one came from the same files, as when two threads race.
    fn keep(&mut self, request: Request, binary: Binary) -> Arc<Binary> {
        // Waiting for as many additions as half the table keeps sweeping linear.
        if self.added_since_sweep >= SPARE_BINARIES.max(self.by_files.len() / 2) {
            self.sweep();
        }
        if self.by_request.len() >= MAX_REQUESTS {
            self.by_request.clear();
        }
        let files = (
            request.wanted.clone(),
            binary.file().map(|file| lasting_name(file).to_owned()),
            binary.status.clone(),
            binary.content.identities.clone(),
        );
        if self.by_files.get(&files).is_some_and(|old| old.is_stale()) {
            self.by_files.remove(&files);
        }
        let kept = self.by_files.entry(files).or_insert_with(|| {
            self.added_since_sweep += 1;
            Arc::new(binary)
        });
        self.by_request.insert(request, Arc::downgrade(kept));
        kept.clone()
    }

    fn sweep(&mut self) {
        self.by_files
            .retain(|_, binary| Arc::strong_count(binary) > 1);
        self.by_request
            .retain(|_, binary| binary.strong_count() > 0);
        self.added_since_sweep = 0;
    }
}
