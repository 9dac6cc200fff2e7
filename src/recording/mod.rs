//! A frozen index of one input: trace units, fragments, threads, and address spaces over time.

mod clock;
mod extents;
mod perf;
mod snapshot;
mod space;
mod space_builder;
mod space_index;
mod storage;
mod threads;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::clock::Clock;
pub use self::extents::Extents;
pub use self::space::{Exec, Lookup, Mapping, Space};
pub use self::storage::HUGE_PAGE;
use self::storage::Storage;
pub use self::threads::ThreadState;
use self::threads::Threads;
use crate::address::FileOffset;
use crate::binary::{Binaries, Binary, Companions, Role, Wanted};
use crate::coresight::Config;
use crate::error::{Error, Result};
use crate::gap::Loss;

/// In `Recording::sinks`, a trace ID whose source gives no instruction trace, such as an STM.
pub const IGNORED_UNIT: u32 = u32::MAX;

/// A point in the order of side-band records: perf-clock ns if they have times, else file order.
pub type Moment = u64;

/// From `start` to `end`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Moment,
    pub end: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Perf,
    Simpleperf,
    Snapshot,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Simpleperf => "simpleperf",
            Self::Snapshot => "snapshot",
        }
    }
}

pub struct Recording {
    /// The input as the user named it.
    pub name: PathBuf,
    pub format: Format,
    pub host: Option<String>,
    pub kernel_release: Option<String>,
    pub command_line: Option<String>,
    /// What the user should know, such as that the file is cut short.
    pub warnings: Vec<String>,
    /// In order of CPU.
    pub units: Vec<TraceUnit>,
    /// For each sink, the index in `units` of each of the 128 trace IDs, or `IGNORED_UNIT`.
    /// Where CPUs that may have different sinks use one ID, each has an entry of its own.
    pub sinks: Vec<[Option<u32>; 128]>,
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

pub struct TraceUnit {
    pub cpu: Option<i32>,
    /// A snapshot's name for the source.
    pub name: Option<String>,
    pub trace_id: Option<u8>,
    pub config: Config,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One unit's packets.
    Raw { unit: u32 },
    /// 16-byte frames; the first begins with the fragment.
    Frames { sink: u32 },
}

/// Trace in which every unit starts afresh: the bytes of one `PERF_RECORD_AUX`.
#[derive(Clone, Debug)]
pub struct Fragment {
    /// Its bytes, in order, for `Recording::bytes`. Empty if it only reports a loss.
    pub extents: Extents,
    pub framing: Framing,
    /// The stream of its buffer. Frames in a per-CPU recording may belong to others too.
    pub stream: Option<u32>,
    /// The thread to assume until the trace names one.
    pub tid: Option<i32>,
    /// When it can have run.
    pub window: Window,
    /// Perf-clock ns of its record.
    pub time: Option<u64>,
    /// Boxed, since few of what may be millions have any.
    pub lost_before: Option<Box<Loss>>,
    pub lost_after: Option<Box<Loss>>,
    /// No later fragment of its buffer has any bytes, and this one has.
    pub last_in_buffer: bool,
}

impl TraceUnit {
    /// Refuses a unit whose trace cannot be decoded.
    fn check(&self) -> Result<(), String> {
        let Some(kind) = self.config.unsupported() else {
            return Ok(());
        };
        let unit = match (&self.name, self.cpu) {
            (Some(name), _) => format!("trace source {name:?}"),
            (None, Some(cpu)) => format!("the trace unit of CPU {cpu}"),
            (None, None) => "a trace unit".into(),
        };
        Err(format!(
            "{unit} has {kind} enabled, which is not supported. Record again with plain \
             instruction trace"
        ))
    }
}

impl Fragment {
    pub fn bytes(&self) -> u64 {
        self.extents
            .iter()
            .map(|extent| extent.end - extent.start)
            .sum()
    }
}

impl Recording {
    /// Indexes a perf.data, a `perf record --kcore` folder or a snapshot folder.
    /// Errors speak of `name`, which differs from `path` for an unpacked copy.
    pub fn open(path: &Path, name: &Path) -> Result<Self> {
        let refused = |refusal| Error::input(name, refusal);
        let snapshot_ini = if path.is_dir() {
            path.join(snapshot::INDEX)
        } else {
            path.to_owned()
        };
        let is_ini = snapshot_ini
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("ini"));
        if is_ini && snapshot_ini.is_file() && !perf::has_magic(&snapshot_ini) {
            return snapshot::open(&snapshot_ini, name).map_err(refused);
        }
        perf::open(path, name).map_err(refused)
    }

    /// Indexes a perf.data that is in memory.
    #[cfg(any(test, fuzzing))]
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let name = Path::new("perf.data");
        perf::index(storage::Bytes::Owned(file.to_vec()), name)
            .map_err(|cause| Error::input(name, cause))
    }

    /// Indexes a snapshot that is in memory, as pairs of file name and content.
    #[cfg(any(test, fuzzing))]
    pub fn from_snapshot_files(files: &[(&str, &[u8])]) -> Result<Self> {
        let name = Path::new("snapshot");
        let load = |path: &Path| {
            let file = files.iter().find(|(name, _)| Path::new(name) == path);
            Ok(storage::Bytes::Owned(
                file.ok_or(std::io::ErrorKind::NotFound)?.1.to_vec(),
            ))
        };
        snapshot::index(Path::new(snapshot::INDEX), &load, name)
            .map_err(|cause| Error::input(name, cause))
    }

    /// The extents that make up the whole input, in a fixed order: the perf.data, or each file of
    /// a snapshot.
    pub fn content(&self) -> Vec<Range<u64>> {
        self.storage.content()
    }

    /// The bytes of an extent, or part of one.
    pub fn bytes(&self, extent: Range<u64>) -> &[u8] {
        self.storage.bytes(extent)
    }

    /// Lets the pages of an extent leave resident memory.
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

    pub fn process(&self, pid: i32) -> Option<&Space> {
        self.spaces
            .get(*self.directory.processes.get(&pid)? as usize)
    }

    /// The host's kernel and modules or, in a snapshot, the memory that `unit` sees.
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
        self.threads.state(tid, moment)
    }

    /// When and on which CPU the thread was switched in (SWITCH, ITRACE_START), in order.
    pub fn switch_ins(&self, tid: i32) -> &[(Moment, i32)] {
        self.threads.switch_ins(tid)
    }

    /// Whether the thread can have run on two CPUs during `window`, for all the records tell.
    pub fn may_migrate(&self, tid: i32, window: Window) -> bool {
        self.thread_streams.is_empty() && self.units.len() > 1 && !self.threads.stays(tid, window)
    }
}
