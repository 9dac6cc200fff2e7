//! Side-band records.

use crate::bytes::Put;
use crate::unit::Unit;

/// Flags of an AUX record.
pub mod aux {
    pub const TRUNCATED: u64 = 1;
    pub const OVERWRITE: u64 = 2;
    pub const PARTIAL: u64 = 4;
    pub const COLLISION: u64 = 8;
    pub const RAW: u64 = 0x100;
}

pub(super) const TRACE_EVENT_ID: u64 = 1;
pub(super) const TRACKING_EVENT_ID: u64 = 2;
pub(super) const KERNEL: u16 = 1;
pub(super) const USER: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

impl Thread {
    /// A process's first thread.
    pub fn main(pid: u32) -> Self {
        Self { pid, tid: pid }
    }
}

/// Who, where and when: the end of every record from the kernel.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub thread: Thread,
    pub cpu: u32,
    pub time: u64,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub file_offset: u64,
    pub path: String,
}

#[derive(Clone, Debug)]
pub enum Record {
    Comm {
        name: String,
        exec: bool,
    },
    Fork {
        parent: Thread,
    },
    Exit,
    /// MMAP2, which may hold the build ID.
    Map {
        mapping: Mapping,
        build_id: Option<Vec<u8>>,
    },
    /// MMAP, for the kernel or a module.
    KernelMap(Mapping),
    Switch {
        out: bool,
    },
    TraceStart,
    HardwareId(u64),
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    Lost(u64),
    FinishedRound,
    Other {
        kind: u32,
        body: Vec<u8>,
    },
}

impl Record {
    pub fn exec(name: &str) -> Self {
        Self::Comm {
            name: name.chars().take(15).collect(),
            exec: true,
        }
    }

    pub fn hardware_id(unit: &Unit) -> Self {
        let per_sink = unit.sink.map_or(0, |sink| 1 << 56 | u64::from(sink) << 8);
        Self::HardwareId(per_sink | u64::from(unit.trace_id))
    }

    /// perf itself, not the kernel, made it.
    pub(super) fn is_synthetic(&self) -> bool {
        match self {
            Self::FinishedRound => true,
            Self::Other { kind, .. } => *kind >= 64,
            _ => false,
        }
    }

    pub(super) fn encode(&self, stamp: Stamp, timed: bool) -> Vec<u8> {
        let mut body = Vec::new();
        let (kind, misc) = self.body(stamp, &mut body);
        if !self.is_synthetic() {
            body.align(8).u32(stamp.thread.pid).u32(stamp.thread.tid);
            if timed {
                body.u64(stamp.time);
            }
            let of_trace = matches!(
                self,
                Self::Aux { .. } | Self::HardwareId(_) | Self::TraceStart
            );
            body.u64(stamp.cpu.into());
            body.u64(if of_trace {
                TRACE_EVENT_ID
            } else {
                TRACKING_EVENT_ID
            });
        }
        with_header(kind, misc, &body)
    }

    /// Writes the fields, and gives the header's `type` and `misc`.
    fn body(&self, stamp: Stamp, out: &mut Vec<u8>) -> (u32, u16) {
        const EXEC_OR_SWITCH_OUT: u16 = 1 << 13;
        const HAS_BUILD_ID: u16 = 1 << 14;
        const READ_AND_EXECUTE: u32 = 5;
        const PRIVATE: u32 = 2;

        let Thread { pid, tid } = stamp.thread;
        let flag = |set: bool, bit: u16| if set { bit } else { 0 };
        match self {
            Self::Comm { name, exec } => {
                out.u32(pid).u32(tid).c_string(name);
                (3, flag(*exec, EXEC_OR_SWITCH_OUT))
            }
            Self::Fork { parent } => {
                out.u32(pid)
                    .u32(parent.pid)
                    .u32(tid)
                    .u32(parent.tid)
                    .u64(stamp.time);
                (7, 0)
            }
            Self::Exit => {
                out.u32(pid).u32(1).u32(tid).u32(1).u64(stamp.time);
                (4, 0)
            }
            Self::Map { mapping, build_id } => {
                out.u32(pid)
                    .u32(tid)
                    .u64(mapping.start)
                    .u64(mapping.size)
                    .u64(mapping.file_offset);
                let mut identity = Vec::new();
                match build_id {
                    Some(id) => identity.u32(id.len() as u32).bytes(id),
                    None => identity.u32(8).u32(1).u64(inode(&mapping.path)),
                };
                out.bytes(identity.align(24))
                    .u32(READ_AND_EXECUTE)
                    .u32(PRIVATE);
                out.c_string(&mapping.path);
                (10, USER | flag(build_id.is_some(), HAS_BUILD_ID))
            }
            Self::KernelMap(mapping) => {
                out.u32(u32::MAX)
                    .u32(0)
                    .u64(mapping.start)
                    .u64(mapping.size);
                out.u64(mapping.file_offset).c_string(&mapping.path);
                (1, KERNEL)
            }
            Self::Switch { out } => (14, flag(*out, EXEC_OR_SWITCH_OUT)),
            Self::TraceStart => {
                out.u32(pid).u32(tid);
                (12, 0)
            }
            Self::HardwareId(id) => {
                out.u64(*id);
                (21, 0)
            }
            Self::Aux {
                offset,
                size,
                flags,
            } => {
                out.u64(*offset).u64(*size).u64(*flags);
                (11, 0)
            }
            Self::Lost(count) => {
                out.u64(TRACKING_EVENT_ID).u64(*count);
                (2, 0)
            }
            Self::FinishedRound => (68, 0),
            Self::Other { kind, body } => {
                out.bytes(body);
                (*kind, 0)
            }
        }
    }
}

fn inode(path: &str) -> u64 {
    path.bytes()
        .fold(1, |hash, byte| (hash * 31 + u64::from(byte)) % 1_000_003)
}

pub(super) fn with_header(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(body.len() + 8).expect("a record under 64 KiB");
    let mut record = Vec::with_capacity(size.into());
    record.u32(kind).u16(misc).u16(size).bytes(body);
    record
}
