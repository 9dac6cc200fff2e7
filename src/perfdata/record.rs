//! The records that bear on a hardware trace.

use std::ops::Range;

use super::cursor::Cursor;

pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const FORK: u32 = 7;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const ITRACE_START: u32 = 12;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const AUX_OUTPUT_HW_ID: u32 = 21;
    /// From here on the recorder writes them, not the kernel, and they have no trailer.
    pub const FIRST_OF_RECORDER: u32 = 64;
    pub const ATTRIBUTE: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const ID_INDEX: u32 = 69;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SIMPLEPERF: std::ops::Range<u32> = 32768..65536;
}

/// By the record's kind: a mapping of data, an `exec`, a made-up fork, or a switch out.
const MISC_VARIANT: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

#[derive(Clone, Copy)]
pub struct RecordHeader {
    pub kind: u32,
    pub misc: u16,
    /// With the header.
    pub size: usize,
}

impl RecordHeader {
    pub const SIZE: usize = 8;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Cursor(bytes);
        let (kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        let upper_half = if kind::SIMPLEPERF.contains(&kind) {
            misc
        } else {
            0
        };
        Some(Self {
            kind,
            misc,
            size: usize::from(upper_half) << 16 | usize::from(size),
        })
    }

    /// `None` if the size is less than a header's, or more than there is.
    pub fn body<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        record.get(Self::SIZE..self.size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuMode {
    Kernel,
    /// Also when the record does not say.
    User,
    /// A guest or a hypervisor.
    Foreign,
}

impl CpuMode {
    pub(super) fn of(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            0 | 2 => Self::User,
            _ => Self::Foreign,
        }
    }
}

#[derive(Debug)]
pub enum Record<'a> {
    Mmap(Mmap<'a>),
    Comm(Comm<'a>),
    Fork(Fork),
    /// The kernel had no room for `count` records.
    Lost {
        count: u64,
    },
    Aux(Aux),
    ItraceStart {
        pid: i32,
        tid: i32,
    },
    /// The trailer names the thread.
    Switch {
        out: bool,
    },
    HardwareId(u64),
    /// The kernel compiled a BPF program, or had it when recording began.
    BpfProgram {
        start: u64,
        length: u32,
        name: &'a [u8],
    },
    /// `kind` names the tracing hardware, which gives the words their meaning.
    AuxtraceInfo {
        kind: u32,
        words: Vec<u64>,
    },
    Auxtrace(Auxtrace),
    TimeConv(TimeConv),
}

#[derive(Debug)]
pub struct Mmap<'a> {
    pub mode: CpuMode,
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub executable: bool,
    pub build_id: Option<&'a [u8]>,
    /// The file's device (major and minor) and inode, which MMAP2 has in place of a build ID.
    pub inode: Option<(u32, u32, u64)>,
    pub path: &'a [u8],
}

#[derive(Debug)]
pub struct Comm<'a> {
    pub pid: i32,
    pub tid: i32,
    pub exec: bool,
    pub name: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Fork {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
    /// perf made it up for a task that was running already.
    pub synthesized: bool,
}

/// The hardware wrote `size` bytes to its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Aux {
    /// Of the first byte or, with `OVERWRITE`, of the end.
    pub offset: u64,
    pub size: u64,
    pub flags: u64,
}

impl Aux {
    pub const TRUNCATED: u64 = 1;
    pub const OVERWRITE: u64 = 2;
    pub const PARTIAL: u64 = 4;
    pub const COLLISION: u64 = 8;

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }
}

/// The recorder saved a stretch of a buffer.
#[derive(Clone, Debug)]
pub struct Auxtrace {
    /// In the buffer.
    pub offset: u64,
    pub tid: i32,
    /// -1 for a thread's buffer.
    pub cpu: i32,
    /// In the file, with its padding; as much as there is in a cut file.
    pub payload: Range<u64>,
    /// The payload is a zstd frame, as simpleperf writes it with `-z`.
    pub compressed: bool,
}

/// How a hardware counter becomes the perf clock.
#[derive(Clone, Copy, Debug)]
pub struct TimeConv {
    pub shift: u64,
    pub multiplier: u64,
    pub zero: u64,
    /// For a counter that is narrower than 64 bits: a recent full value, and its bits.
    pub short: Option<(u64, u64)>,
}

pub(super) fn build_id(padded: &[u8], size: Option<u8>) -> Option<&[u8]> {
    let id = size
        .and_then(|size| padded.get(..usize::from(size)))
        .unwrap_or(padded);
    id.iter().any(|&byte| byte != 0).then_some(id)
}

/// Reads a record's fixed fields, and leaves `fields` at what follows them. The result is `None`
/// if the record is too short for its kind, and `Some(None)` if it is of no interest.
pub(super) fn parse<'a>(
    header: RecordHeader,
    fields: &mut Cursor<'a>,
) -> Option<Option<Record<'a>>> {
    let variant = header.misc & MISC_VARIANT != 0;
    let foreign = CpuMode::of(header.misc) == CpuMode::Foreign;
    Some(Some(match header.kind {
        kind::MMAP | kind::MMAP2 => Record::Mmap(parse_mmap(header, fields)?),
        kind::COMM if !foreign => Record::Comm(Comm {
            pid: fields.i32()?,
            tid: fields.i32()?,
            exec: variant,
            name: fields.name(),
        }),
        kind::FORK if !foreign => {
            let fork = Fork {
                pid: fields.i32()?,
                parent_pid: fields.i32()?,
                tid: fields.i32()?,
                parent_tid: fields.i32()?,
                synthesized: variant,
            };
            let _time = fields.u64()?;
            Record::Fork(fork)
        }
        kind::LOST => {
            let (_id, count) = (fields.u64()?, fields.u64()?);
            Record::Lost { count }
        }
        kind::AUX => Record::Aux(Aux {
            offset: fields.u64()?,
            size: fields.u64()?,
            flags: fields.u64()?,
        }),
        kind::ITRACE_START => Record::ItraceStart {
            pid: fields.i32()?,
            tid: fields.i32()?,
        },
        kind::SWITCH | kind::SWITCH_CPU_WIDE if !foreign => Record::Switch { out: variant },
        kind::KSYMBOL => {
            const BPF: u16 = 1;
            const UNREGISTERED: u16 = 1;
            let (start, length) = (fields.u64()?, fields.u32()?);
            let (sort, flags) = (fields.u16()?, fields.u16()?);
            if sort != BPF || flags & UNREGISTERED != 0 {
                return Some(None);
            }
            let name = fields.name();
            Record::BpfProgram {
                start,
                length,
                name,
            }
        }
        kind::AUX_OUTPUT_HW_ID => Record::HardwareId(fields.u64()?),
        kind::AUXTRACE_INFO => {
            let (kind, _padding) = (fields.u32()?, fields.u32()?);
            Record::AuxtraceInfo {
                kind,
                words: fields.words().collect(),
            }
        }
        kind::TIME_CONV => Record::TimeConv(TimeConv {
            shift: fields.u64()?,
            multiplier: fields.u64()?,
            zero: fields.u64()?,
            short: parse_short_counter(fields),
        }),
        _ => return Some(None),
    }))
}

fn parse_short_counter(fields: &mut Cursor<'_>) -> Option<(u64, u64)> {
    let (cycles, mask) = (fields.u64()?, fields.u64()?);
    let (_has_zero, is_short) = (fields.u8()?, fields.u8()?);
    (is_short != 0).then_some((cycles, mask))
}

fn parse_mmap<'a>(header: RecordHeader, fields: &mut Cursor<'a>) -> Option<Mmap<'a>> {
    const PROT_EXEC: u32 = 4;
    /// `perf inject --jit` puts the mode of the file that it wrote where the protection belongs.
    const REGULAR_FILE: u32 = 0o100_000;

    let mut mmap = Mmap {
        mode: CpuMode::of(header.misc),
        pid: fields.i32()?,
        tid: fields.i32()?,
        start: fields.u64()?,
        length: fields.u64()?,
        offset: fields.u64()?,
        executable: header.misc & MISC_VARIANT == 0,
        build_id: None,
        inode: None,
        path: &[],
    };
    if header.kind == kind::MMAP2 {
        if header.misc & MISC_MMAP_BUILD_ID != 0 {
            let (size, _reserved, padded) = (fields.u8()?, fields.take(3)?, fields.take(20)?);
            mmap.build_id = build_id(padded, Some(size));
        } else {
            mmap.inode = Some((fields.u32()?, fields.u32()?, fields.u64()?));
            let _generation = fields.u64()?;
        }
        let (protection, _flags) = (fields.u32()?, fields.u32()?);
        // perf leaves the protection out of the records that it makes up for the kernel.
        mmap.executable &=
            protection & (PROT_EXEC | REGULAR_FILE) != 0 || mmap.mode == CpuMode::Kernel;
    }
    mmap.path = fields.name();
    Some(mmap)
}
