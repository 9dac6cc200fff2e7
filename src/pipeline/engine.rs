//! What the conversions of a batch share.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::threads::Permits;
use super::timings::{Stage, Timings};
use crate::binary::Binaries;
use crate::error::Result;
use crate::flow::{BlockCache, Code, DecodeContext, LoadMap};
use crate::recording::Recording;
use crate::settings::Settings;
use crate::synth::SynthContext;

/// Past either size, what is known of the code is dropped before the next recording. Every
/// recording pays for tables as long as the legs, and every binary holds a memory map.
const MAX_SHARED_LEGS: usize = 1 << 18;
const MAX_SHARED_BINARIES: usize = 1 << 11;

/// Is told the bytes of trace read since its last call, and says whether to go on.
pub type Watcher<'a> = &'a (dyn Fn(u64) -> bool + Sync);

/// Any number of threads may convert with one engine at once; together they keep to its `jobs`.
pub struct Engine {
    pub settings: Settings,
    pub binaries: Binaries,
    pub timings: Timings,
    pub jobs: usize,
    pub(super) permits: Permits,
    /// Until its first conversion, if it has a core to spare for `headroom`.
    pub(super) prepares_memory: AtomicBool,
    memory: Mutex<Arc<Memory>>,
}

/// The code that has been walked, and the decoders' caches of it that are not in use.
#[derive(Default)]
pub(super) struct Memory {
    code: Code,
    pub caches: Spares<BlockCache>,
}

/// Costly things that tasks borrow in turn.
pub(super) struct Spares<T>(Mutex<Vec<T>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Spares<T> {
    pub fn take(&self) -> Option<T> {
        self.0.lock().expect("no thread panics with the lock").pop()
    }

    pub fn give(&self, thing: T) {
        self.0
            .lock()
            .expect("no thread panics with the lock")
            .push(thing);
    }

    pub fn lend<R>(&self, new: impl FnOnce() -> T, borrower: impl FnOnce(&mut T) -> R) -> R {
        let mut thing = self.take().unwrap_or_else(new);
        let result = borrower(&mut thing);
        self.give(thing);
        result
    }
}

impl Engine {
    /// `jobs` is all cores if it is `None`.
    pub fn new(settings: Settings, jobs: Option<NonZeroUsize>) -> Self {
        /// More threads than any machine has cores only cost memory.
        const MAX_JOBS: usize = 1024;
        let jobs = jobs
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
            .min(MAX_JOBS);
        Self {
            binaries: Binaries::new(settings.search.clone()),
            settings,
            timings: Timings::default(),
            jobs,
            permits: Permits::new(jobs),
            prepares_memory: AtomicBool::new(jobs > 1),
            memory: Mutex::default(),
        }
    }

    /// Indexes the input at `path`, which the user knows as `name`.
    pub fn open(&self, path: &Path, name: &Path) -> Result<Recording> {
        let _permit = self.permits.acquire();
        self.timings
            .measure(Stage::Index, || Recording::open(path, name))
    }

    /// Runs work from outside the pipeline as one of the `jobs`. It must not use the engine.
    pub fn as_job<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = self.permits.acquire();
        work()
    }

    pub(super) fn with_recording<T>(
        &self,
        recording: &Recording,
        work: impl FnOnce(&SynthContext<'_>, &Memory) -> T,
    ) -> T {
        let memory = {
            let mut memory = self.memory.lock().expect("no thread panics with the lock");
            let (legs, binaries) = memory.code.size();
            if legs > MAX_SHARED_LEGS || binaries > MAX_SHARED_BINARIES {
                *memory = Arc::default();
                self.binaries.forget_unused();
            }
            memory.clone()
        };
        let Settings {
            itrace, trust_code, ..
        } = &self.settings;
        let synth = self.timings.measure(Stage::Index, || {
            let load_map = LoadMap::new(recording, &memory.code, &self.binaries);
            SynthContext::new(
                DecodeContext::new(load_map, itrace.timestamps, *trust_code),
                &self.settings,
            )
        });
        work(&synth, &memory)
    }
}
