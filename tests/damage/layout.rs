//! Where a sound perf.data keeps its records and its trace, read without the converter's help.

use std::ops::Range;

pub const MMAP2: u32 = 10;
pub const AUX: u32 = 11;
pub const AUXTRACE_INFO: u32 = 70;
pub const AUXTRACE: u32 = 71;
const PIPE_HEADER_SIZE: usize = 16;

pub struct Record {
    pub kind: u32,
    pub bytes: Range<usize>,
    /// The trace that follows an AUXTRACE record; empty for any other.
    pub payload: Range<usize>,
}

fn number(file: &[u8], offset: usize, size: usize) -> usize {
    let bytes = file[offset..][..size].iter().rev();
    bytes.fold(0, |value, &byte| value << 8 | usize::from(byte))
}

pub fn records(file: &[u8]) -> Vec<Record> {
    let Range { mut start, end } = match number(file, 8, 8) {
        PIPE_HEADER_SIZE => PIPE_HEADER_SIZE..file.len(),
        _ => number(file, 40, 8)..number(file, 40, 8) + number(file, 48, 8),
    };
    let mut records = Vec::new();
    while start < end {
        let kind = number(file, start, 4) as u32;
        let bytes = start..start + number(file, start + 6, 2);
        let payload = match kind {
            AUXTRACE => bytes.end..bytes.end + number(file, start + 8, 8),
            _ => bytes.end..bytes.end,
        };
        start = payload.end;
        records.push(Record {
            kind,
            bytes,
            payload,
        });
    }
    records
}
