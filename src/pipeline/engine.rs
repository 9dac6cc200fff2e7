//! What the conversions of a batch share.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::jobs::{Jobs, Limit};
use super::pool::Pool;
use super::timings::{Chain, Stage, Timings};
use crate::binary::Binaries;
use crate::error::Result;
use crate::flow::{Caches, Code, Sizes};
use crate::parallel;
use crate::recording::{ElfAt, Recording};
use crate::settings::Settings;

/// Past either size, what is known of the code is dropped before the next recording. Every
/// recording pays for tables as long as the legs, and every binary holds a memory map.
const MAX_SHARED_LEGS: usize = 1 << 18;
const MAX_SHARED_BINARIES: usize = 1 << 11;
/// More threads than any machine has cores only cost memory.
const MAX_JOBS: usize = 1024;
/// Indexing so many frees tens of megabytes.
const MANY_FRAGMENTS: usize = 1 << 16;

/// Any number of threads may convert with one engine at once; together they keep to its `jobs`.
pub struct Engine {
    pub settings: Settings,
    pub binaries: Binaries,
    pub timings: Timings,
    pub jobs: usize,
    pub sizes: Sizes,
    busy: Limit,
    /// Between the readers and the sequencers of all recordings, which bounds their memory.
    pub(super) segments_in_flight: Limit,
    pub(super) new_caches: fn() -> Caches,
    known_code: Mutex<Arc<KnownCode>>,
}

/// The code that has been walked, and the caches of it that no decoder is using.
#[derive(Default)]
pub(super) struct KnownCode {
    pub code: Code,
    pub caches: Pool<Caches>,
}

impl Engine {
    /// `jobs` is all cores if it is `None`.
    pub fn new(mut settings: Settings, jobs: Option<NonZeroUsize>) -> Self {
        // For a bare buffer, `--vmlinux` is `--elf` with no address.
        let (vmlinux, bare) = (settings.search.vmlinux.clone(), &mut settings.given);
        if let Some(file) = vmlinux.filter(|_| bare.raw.is_some())
            && bare.elves.iter().all(|elf| elf.file != file)
        {
            bare.elves.push(ElfAt {
                file,
                address: None,
            });
        }
        let given = jobs.map(|jobs| jobs.get().min(MAX_JOBS));
        let jobs = given.unwrap_or_else(parallel::cores);
        // With no limit to keep, spare threads are ready, so that no core idles while the next
        // thread wakes. That gains 7%.
        let max_busy = given.unwrap_or(2 * jobs);
        Self {
            binaries: Binaries::new(settings.search.clone()),
            settings,
            timings: Timings::default(),
            jobs,
            sizes: Sizes::default(),
            busy: Limit::new(max_busy),
            segments_in_flight: Limit::new(Self::window(jobs)),
            new_caches: Caches::default,
            known_code: Mutex::default(),
        }
    }

    /// How many tasks a stage that needs order lets run ahead, so that a slow one idles no core.
    pub(super) fn window(jobs: usize) -> usize {
        2 * jobs + 2
    }

    pub(super) fn job_starter(&self) -> Jobs<'_> {
        Jobs {
            busy: &self.busy,
            timings: &self.timings,
        }
    }

    /// Indexes the input at `path`, which the user knows as `name`.
    pub fn open(&self, path: &Path, name: &Path) -> Result<Recording> {
        let job = self.job_starter().start(Stage::Index, Chain::default());
        let mut recording = Recording::open(path, name, &self.settings.given)?;
        if recording.fragments.len() >= MANY_FRAGMENTS {
            give_back_free_memory();
        }
        drop(job);
        if !recording.format.has_records() {
            self.try_out(&mut recording)?;
        }
        Ok(recording)
    }

    /// Runs work from outside the pipeline as one of the `jobs`. It must not use the engine.
    pub fn as_job<T>(&self, work: impl FnOnce() -> T) -> T {
        let _busy = self.busy.take();
        work()
    }

    /// What is known of the code so far, for the next recording to add to.
    pub(super) fn known_code(&self) -> Arc<KnownCode> {
        let mut known = (self.known_code.lock()).expect("no thread panics with the lock");
        let (legs, binaries) = known.code.size();
        if legs > MAX_SHARED_LEGS || binaries > MAX_SHARED_BINARIES {
            *known = Arc::default();
            self.binaries.forget_unused();
        }
        known.clone()
    }
}

/// glibc keeps what a thread frees for that thread, so the workers cannot use it. That would add a
/// quarter to the peak of 500,000 fragments.
fn give_back_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call has no precondition.
    unsafe {
        libc::malloc_trim(0);
    }
}
