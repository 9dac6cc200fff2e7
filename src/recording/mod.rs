//! A frozen index of one input: trace units, fragments, threads, and address spaces over time.
#![allow(unused_variables)]

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::address::{FileOffset, RuntimeAddress};
use crate::binary::{Companions, Wanted};
use crate::coresight::Config;
use crate::error::Result;
use crate::gap::Loss;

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
    /// For each sink, the index in `units` of each of the 128 trace IDs.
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
pub struct Fragment {
    /// Its bytes, in order, for `Recording::bytes`. Empty if it only reports a loss.
    pub extents: Vec<Range<u64>>,
    pub framing: Framing,
    /// The stream of its buffer. Frames in a per-CPU recording may belong to others too.
    pub stream: Option<u32>,
    /// The thread to assume until the trace names one.
    pub tid: Option<i32>,
    /// When it can have run.
    pub window: Window,
    /// Perf-clock ns of its record.
    pub time: Option<u64>,
    pub lost_before: Option<Loss>,
    pub lost_after: Option<Loss>,
    pub last_in_buffer: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {}

impl Clock {
    pub fn time_ns(&self, ticks: u64) -> u64 {
        todo!()
    }
}

/// What was mapped over time in one process, or in a kernel.
pub struct Space {
    pub index: u32,
    /// `None` for a kernel, a guest's kernel, and a snapshot's memory.
    pub pid: Option<i32>,
    /// Executable ones only. No two hold one address at one moment.
    pub mappings: Vec<Mapping>,
    /// In order.
    pub execs: Vec<Exec>,
}

pub struct Exec {
    pub moment: Moment,
    pub cpu: Option<i32>,
}

pub struct Mapping {
    pub start: RuntimeAddress,
    /// Exclusive.
    pub end: RuntimeAddress,
    /// What `Binary::code` takes for `start`.
    pub offset: FileOffset,
    pub binary: u32,
    /// From when it was made until it was replaced, exclusive; `Moment::MAX` if never.
    pub lifetime: Range<Moment>,
    /// At some other moment, other code lay at one of its addresses.
    pub contested: bool,
}

/// The indices are in `Space::mappings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Unmapped,
    /// The earliest, if several hold the same code at that address.
    One(u32),
    /// Different code lay there during the window.
    Several { earliest: u32 },
}

impl Space {
    /// What lay at `ip` at any moment of `window`.
    pub fn lookup(&self, ip: RuntimeAddress, window: Window) -> Lookup {
        todo!()
    }
}

/// A thread at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadState {
    pub pid: Option<i32>,
    pub comm: Option<Arc<str>>,
    /// Counts the programs that this thread ID has run: an `exec` or its reuse starts the next.
    pub program: u32,
    /// The program began with a `clone` that made a thread during the recording.
    pub cloned: bool,
    /// When any of this next changes; `Moment::MAX` if never.
    pub until: Moment,
}

impl Recording {
    /// Indexes a perf.data, a `perf record --kcore` folder or a snapshot folder.
    /// Errors speak of `name`, which differs from `path` for an unpacked copy.
    pub fn open(path: &Path, name: &Path) -> Result<Self> {
        todo!()
    }

    /// The bytes of an extent, or part of one.
    pub fn bytes(&self, extent: Range<u64>) -> &[u8] {
        todo!()
    }

    /// Lets the pages of an extent leave resident memory.
    pub fn release(&self, extent: Range<u64>) {
        todo!()
    }

    /// The `file_offset` column for a byte of an extent.
    pub fn file_offset(&self, extent_byte: u64) -> FileOffset {
        todo!()
    }

    pub fn process(&self, pid: i32) -> Option<&Space> {
        todo!()
    }

    /// The host's kernel and modules or, in a snapshot, the memory that `unit` sees.
    pub fn kernel(&self, unit: u32) -> Option<&Space> {
        todo!()
    }

    /// One mapping of all addresses to `Role::GuestKernel`.
    pub fn guest_kernel(&self) -> &Space {
        todo!()
    }

    /// Before a thread's first record, its first state. A thread with no record is all unknown.
    pub fn thread(&self, tid: i32, moment: Moment) -> ThreadState {
        todo!()
    }

    /// When and on which CPU the thread was switched in (SWITCH, ITRACE_START), in order.
    pub fn switch_ins(&self, tid: i32) -> &[(Moment, i32)] {
        todo!()
    }

    /// Whether the thread can have run on two CPUs during `window`, for all the records tell.
    pub fn may_migrate(&self, tid: i32, window: Window) -> bool {
        todo!()
    }
}
