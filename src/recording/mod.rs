//! A frozen index of one input: trace units, fragments, threads, and address spaces over time.

mod bare;
mod clock;
mod extents;
mod fragment;
mod given;
mod mapping;
mod memory;
mod open;
mod perf;
mod raw;
mod snapshot;
mod space;
mod space_builder;
mod space_index;
mod storage;
mod switches;
mod threads;
mod unit;
mod window;

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

pub use self::clock::{Clock, Rate};
pub use self::extents::Extents;
pub use self::fragment::{Fragment, Framing};
pub use self::given::{ElfAt, Given};
pub use self::mapping::{Lookup, Mapping};
pub use self::raw::{Candidate, other_kind_of_file};
pub use self::space::{Exec, Space};
use self::storage::Storage;
pub use self::switches::Switches;
pub use self::threads::ThreadState;
use self::threads::Threads;
pub use self::unit::{IGNORED_UNIT, TraceUnit};
pub use self::window::{Moment, Window};
use crate::address::FileOffset;
use crate::binary::{Binaries, Binary, Companions, Role, Wanted};
use crate::error::Error;
use crate::lineage::Lineage;
use crate::mapped::Watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Perf,
    Simpleperf,
    Snapshot,
    /// A bare buffer.
    Raw,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Simpleperf => "simpleperf",
            Self::Snapshot => "snapshot",
            Self::Raw => "raw",
        }
    }

    /// Whether Linux's side-band records come with the trace.
    pub fn has_records(self) -> bool {
        matches!(self, Self::Perf | Self::Simpleperf)
    }
}

pub struct Recording {
    /// The input as the user named it.
    pub name: PathBuf,
    pub format: Format,
    pub host: Option<String>,
    pub kernel_release: Option<String>,
    pub command_line: Option<String>,
    pub cpu_model: Option<String>,
    /// When the recorder began, if its header says.
    started: Option<SystemTime>,
    /// Ns from the first side-band record that has a time to the last.
    pub duration: Option<u64>,
    /// For a perf.data: its lineage, and the extent from its first record to its end.
    pub lineage: Option<(Lineage, Range<u64>)>,
    /// What the user should know, such as that the file is cut short.
    pub warnings: Vec<String>,
    /// In order of CPU. A last one with no CPU stands for any of them.
    pub units: Vec<TraceUnit>,
    /// For each unit of a bare buffer, the registers that fit its packets, until one is chosen.
    pub candidates: Vec<Vec<Candidate>>,
    /// Where trace with no records ran, as far as a sample of it shows.
    pub ran_in: Vec<RangeInclusive<u64>>,
    /// For each sink, the index in `units` of each of the 128 trace IDs, or `IGNORED_UNIT`.
    /// Where CPUs that may have different sinks use one ID, each has an entry of its own.
    pub sinks: Vec<[Option<u32>; 128]>,
    /// The unit of the bytes in frames that come before any trace ID.
    pub unnamed_unit: Option<u32>,
    /// The thread of each stream in a per-thread recording. If empty, streams are `units`.
    pub thread_streams: Vec<Option<i32>>,
    /// In the order they ran.
    pub fragments: Vec<Fragment>,
    /// Moments are perf-clock ns.
    pub timed: bool,
    /// Turns ticks into perf time: TIME_CONV, or else the identity.
    pub clock: Clock,
    /// Every trace unit says that its ticks are the perf clock's.
    pub ticks_are_perf_time: bool,
    /// The trace is known to be of user code alone.
    pub excludes_kernel: bool,
    /// `Mapping::binary` counts in here.
    pub binaries: Vec<Wanted>,
    pub companions: Companions,
    /// `Space::index` counts in here.
    pub spaces: Vec<Space>,
    directory: SpaceDirectory,
    threads: Threads,
    storage: Storage,
}

/// Indices in `Recording::spaces`.
#[derive(Default)]
struct SpaceDirectory {
    processes: FxHashMap<i32, u32>,
    /// For each unit.
    kernels: Vec<Option<u32>>,
    guest_kernel: u32,
}

impl Recording {
    /// The extents that make up the whole input, in a fixed order: the perf.data, or each file of
    /// a snapshot.
    pub fn content(&self) -> Vec<Range<u64>> {
        self.storage.content()
    }

    /// By the recorder's clock, or else the time of the input's first file.
    pub fn recorded_at(&self) -> Option<SystemTime> {
        (self.started).or_else(|| self.storage.watches().next()?.modified())
    }

    /// Fails if a file of the input has been cut or rewritten since it was opened.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        self.storage.watches().try_for_each(Watch::check)
    }

    /// The bytes of an extent, or part of one.
    pub fn bytes(&self, extent: Range<u64>) -> &[u8] {
        self.storage.bytes(extent)
    }

    /// Lets the pages of an extent leave resident memory. The extent need not be aligned.
    pub fn release(&self, extent: Range<u64>) {
        self.storage.release(extent);
    }

    /// The `file_offset` column for a byte of an extent.
    pub fn file_offset(&self, extent_byte: u64) -> FileOffset {
        self.storage.file_offset(extent_byte)
    }

    /// The file of one of `binaries`. The kernel's resolves a module's calls into it.
    pub fn find(&self, wanted: &Wanted, finder: &Binaries) -> Arc<Binary> {
        let candidates = if matches!(wanted.role, Role::KernelModule { .. }) {
            &self.binaries[..]
        } else {
            &[]
        };
        let kernel = candidates
            .iter()
            .find(|other| matches!(other.role, Role::Kernel { .. }));
        finder.find_with_kernel(wanted, &self.companions, kernel)
    }

    /// The host's kernel, as an index in `binaries`.
    pub fn kernel_binary(&self) -> Option<u32> {
        let is_kernel = |wanted: &Wanted| matches!(wanted.role, Role::Kernel { .. });
        Some(self.binaries.iter().position(is_kernel)? as u32)
    }

    pub fn process(&self, pid: i32) -> Option<&Space> {
        self.spaces
            .get(*self.directory.processes.get(&pid)? as usize)
    }

    /// The host's kernel and modules or, with no records, the memory that `unit` sees.
    pub fn kernel(&self, unit: u32) -> Option<&Space> {
        self.spaces
            .get((*self.directory.kernels.get(unit as usize)?)? as usize)
    }

    /// One mapping of all addresses to `Role::GuestKernel`.
    pub fn guest_kernel(&self) -> &Space {
        &self.spaces[self.directory.guest_kernel as usize]
    }

    /// Before a thread's first record, its first state. A thread with no record is all unknown.
    pub fn thread(&self, tid: i32, moment: Moment) -> ThreadState {
        match self.format.has_records() {
            true => self.threads.state(tid, moment),
            // Even context ID 0 need not be Linux's idle thread.
            false => ThreadState::new(None, None),
        }
    }

    /// When and on which CPU the thread was switched in (SWITCH, ITRACE_START), in order.
    pub fn switch_ins(&self, tid: i32) -> &[(Moment, i32)] {
        self.threads.switch_ins(tid)
    }

    /// When the thread was made, if that was during the recording.
    pub fn birth(&self, tid: i32) -> Option<Moment> {
        self.threads.birth(tid)
    }

    /// The threads and processes that the thread made during the recording, in order.
    pub fn children(&self, tid: i32) -> &[i32] {
        self.threads.children(tid)
    }

    /// Whether one of its `children` is a process.
    pub fn has_forked(&self, tid: i32) -> bool {
        self.threads.has_forked(tid)
    }

    pub fn switches(&self) -> &Switches {
        &self.threads.switches
    }

    /// Whether the thread can have run on two CPUs during `window`, for all the records tell.
    pub fn may_migrate(&self, tid: i32, window: Window) -> bool {
        self.thread_streams.is_empty() && self.units.len() > 1 && !self.threads.stays(tid, window)
    }
}
