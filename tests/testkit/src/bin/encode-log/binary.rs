//! As much of a 64-bit ELF file as it takes to say where it was mapped.

use crate::Result;
use etm2parquet_testkit::elf::PAGE;
use etm2parquet_testkit::perfdata::Mapping;
use std::path::Path;

const LOAD: u64 = 1;
const INTERPRETER: u64 = 3;
const NOTE: u64 = 4;

pub struct Binary {
    /// Its path in the recording.
    pub path: String,
    pub bytes: Vec<u8>,
}

pub struct Segment {
    kind: u64,
    executable: bool,
    file_offset: u64,
    pub address: u64,
    size: u64,
}

impl Binary {
    pub fn read(file: &Path, path: String) -> Result<Self> {
        let bytes = std::fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return Err(format!("{}: not a 64-bit little-endian ELF file", file.display()).into());
        }
        Ok(Self { path, bytes })
    }

    pub fn number(&self, offset: u64, size: usize) -> u64 {
        let bytes = &self.bytes[offset as usize..][..size];
        bytes
            .iter()
            .rev()
            .fold(0, |value, byte| value << 8 | u64::from(*byte))
    }

    pub fn entry(&self) -> u64 {
        self.number(24, 8)
    }

    fn segments(&self) -> impl Iterator<Item = Segment> {
        (0..self.number(56, 2)).map(|index| {
            let header = self.number(32, 8) + index * self.number(54, 2);
            Segment {
                kind: self.number(header, 4),
                executable: self.number(header + 4, 4) & 1 == 1,
                file_offset: self.number(header + 8, 8),
                address: self.number(header + 16, 8),
                size: self.number(header + 32, 8),
            }
        })
    }

    pub fn code(&self) -> impl Iterator<Item = Segment> {
        self.segments()
            .filter(|segment| segment.kind == LOAD && segment.executable)
    }

    /// The mappings of its code, when it is loaded `bias` above its own addresses.
    pub fn mappings(&self, bias: u64) -> impl Iterator<Item = Mapping> {
        self.code().map(move |segment| {
            let slack = segment.address % PAGE;
            Mapping {
                start: bias + segment.address - slack,
                size: (slack + segment.size).next_multiple_of(PAGE),
                file_offset: segment.file_offset - slack,
                path: self.path.clone(),
            }
        })
    }

    pub fn interpreter(&self) -> Option<String> {
        let segment = self
            .segments()
            .find(|segment| segment.kind == INTERPRETER)?;
        let path = &self.bytes[segment.file_offset as usize..][..segment.size as usize - 1];
        Some(String::from_utf8_lossy(path).into())
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        const GNU_BUILD_ID: u64 = 3;
        for segment in self.segments().filter(|segment| segment.kind == NOTE) {
            let mut note = segment.file_offset;
            while note < segment.file_offset + segment.size {
                let [name, size, kind] = [0, 4, 8].map(|field| self.number(note + field, 4));
                let value = note + 12 + name.next_multiple_of(4);
                if kind == GNU_BUILD_ID && self.bytes[note as usize + 12..].starts_with(b"GNU\0") {
                    return Some(self.bytes[value as usize..][..size as usize].to_vec());
                }
                note = value + size.next_multiple_of(4);
            }
        }
        None
    }
}
