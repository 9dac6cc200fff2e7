//! The records of a perf.data file, as `linux/perf_event.h` lays them out.

use super::mode::Mode;
use super::spaces::MappingRow;

const COMM: u32 = 3;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const BUILD_ID: u32 = 67;

const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const BUILD_ID_BYTES: usize = 20;

/// These two keep a record within the 16 bits of its size.
const MAX_TEXT_BYTES: usize = 4095;
const MAX_BRANCHES: usize = 1024;

/// The process or thread ID that stands for the kernel, and for unknown.
pub const NOBODY: i32 = -1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
}

pub struct Sample {
    pub mode: Mode,
    pub ip: u64,
    pub thread: Thread,
    pub time: u64,
    pub cpu: i32,
    pub period: u64,
    /// Innermost first, each with its privilege if that is known.
    pub callers: Vec<(Option<Mode>, u64)>,
    /// Source and target, newest first.
    pub branches: Vec<[u64; 2]>,
}

/// The parts of a sample that not every file has.
#[derive(Clone, Copy)]
pub struct Fields {
    pub chains: bool,
    pub branches: bool,
}

impl Fields {
    pub fn sample_type(self) -> u64 {
        /// `PERF_SAMPLE_` IP, TID, TIME, CPU and PERIOD.
        const ALWAYS: u64 = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 7 | 1 << 8;
        const CALLCHAIN: u64 = 1 << 5;
        const BRANCH_STACK: u64 = 1 << 11;
        ALWAYS | (u64::from(self.chains) * CALLCHAIN) | (u64::from(self.branches) * BRANCH_STACK)
    }
}

impl Sample {
    pub fn record(&self, fields: Fields) -> Vec<u8> {
        // Trace does not tell of mispredictions, and perf calls every branch predicted.
        const PREDICTED: u64 = 1 << 1;
        let mut record = Record::new(SAMPLE, self.mode as u16)
            .words([self.ip])
            .ints([self.thread.pid, self.thread.tid])
            .words([self.time])
            .ints([self.cpu, 0])
            .words([self.period]);
        if fields.chains {
            record = record.list(self.chain().into_iter().map(|word| [word]));
        }
        if fields.branches {
            let branches = self.branches.iter().take(MAX_BRANCHES);
            record = record.list(branches.map(|&[from, to]| [from, to, PREDICTED]));
        }
        record.finish()
    }

    /// Each run of addresses is led by a mark of its privilege.
    fn chain(&self) -> Vec<u64> {
        let (mut chain, mut current) = (vec![self.mode.chain_mark(), self.ip], self.mode);
        for &(mode, ip) in &self.callers {
            if let Some(mode) = mode.filter(|&mode| mode != current) {
                chain.push(mode.chain_mark());
                current = mode;
            }
            chain.push(ip);
        }
        chain
    }
}

/// Makes perf forget any earlier thread of this ID and, for a main thread, its mappings.
pub fn fork(thread: Thread) -> Vec<u8> {
    let parent = if thread.pid == thread.tid {
        NOBODY
    } else {
        thread.pid
    };
    Record::new(FORK, 0)
        .ints([thread.pid, parent, thread.tid, parent])
        .words([0])
        .finish()
}

pub fn comm(thread: Thread, name: &str) -> Vec<u8> {
    Record::new(COMM, 0)
        .ints([thread.pid, thread.tid])
        .text(name)
        .finish()
}

pub fn mmap(pid: i32, mapping: &MappingRow) -> Vec<u8> {
    const READ_AND_EXECUTE: i32 = 5;
    const PRIVATE: i32 = 2;
    let (build_id, size) = padded(mapping.build_id.as_deref().unwrap_or_default());
    let identity = if size > 0 { MISC_MMAP_BUILD_ID } else { 0 };
    // The kernel's name ends with a symbol, and its offset is that symbol's address.
    let (symbol, offset) = match &mapping.anchor {
        Some(anchor) => (anchor.symbol.as_str(), anchor.ip),
        None if mapping.is_kernel_image() => ("", 0),
        None => ("", mapping.file_offset),
    };
    Record::new(MMAP2, mapping.mode as u16 | identity)
        .ints([pid, pid])
        .words([mapping.start, mapping.end - mapping.start, offset])
        .ints([size.into()])
        .bytes(&build_id)
        .ints([READ_AND_EXECUTE, PRIVATE])
        .text(&[&mapping.dso, symbol].concat())
        .finish()
}

/// An entry of the header's table of build IDs.
pub fn build_id(mapping: &MappingRow, hex: &str) -> Vec<u8> {
    let (build_id, size) = padded(hex);
    Record::new(BUILD_ID, mapping.mode as u16 | MISC_BUILD_ID_SIZE)
        .ints([NOBODY])
        .bytes(&build_id)
        .ints([size.into()])
        .text(&mapping.dso)
        .finish()
}

/// A build ID's bytes, cut or padded to perf's room for them, and how many there are.
fn padded(hex: &str) -> ([u8; BUILD_ID_BYTES], u8) {
    let (mut bytes, mut size) = ([0; BUILD_ID_BYTES], 0);
    let parse = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    for (byte, value) in bytes.iter_mut().zip((0..).step_by(2).map_while(parse)) {
        *byte = value;
        size += 1;
    }
    (bytes, size)
}

struct Record(Vec<u8>);

impl Record {
    fn new(kind: u32, misc: u16) -> Self {
        Self(Vec::new())
            .bytes(&kind.to_le_bytes())
            .bytes(&misc.to_le_bytes())
            .bytes(&[0; 2])
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn ints<const N: usize>(self, ints: [i32; N]) -> Self {
        self.bytes(ints.map(i32::to_le_bytes).as_flattened())
    }

    fn words<const N: usize>(self, words: [u64; N]) -> Self {
        self.bytes(words.map(u64::to_le_bytes).as_flattened())
    }

    /// The number of items, and then each.
    fn list<const N: usize>(self, items: impl ExactSizeIterator<Item = [u64; N]>) -> Self {
        let start = self.words([items.len() as u64]);
        items.fold(start, Self::words)
    }

    fn text(self, text: &str) -> Self {
        self.bytes(&text.as_bytes()[..text.len().min(MAX_TEXT_BYTES)])
            .bytes(&[0])
    }

    fn finish(mut self) -> Vec<u8> {
        let size = self.0.len().next_multiple_of(8);
        self.0.resize(size, 0);
        self.0[6..8].copy_from_slice(&(size as u16).to_le_bytes());
        self.0
    }
}
