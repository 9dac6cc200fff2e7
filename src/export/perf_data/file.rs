//! The frame of a perf.data file: header, one event, records and features.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::mode::Mode;
use super::record::{self, Fields, Sample};
use super::spaces::MappingRow;
use crate::error::Result;
use crate::export::{Request, scratch};

const HEADER_BYTES: u64 = 104;
/// `PERF_ATTR_SIZE_VER2`, the first that has `branch_sample_type`.
const ATTRIBUTE_BYTES: u64 = 80;
const SECTION_BYTES: u64 = 16;

const FEATURE_BUILD_IDS: u32 = 2;
const FEATURE_ARCHITECTURE: u32 = 6;
const FEATURE_BRANCH_STACK: u32 = 15;

/// Collects the records in a temporary file, because the header states their size.
pub struct PerfFile {
    records: BufWriter<File>,
    fields: Fields,
    /// The table's entry for each path; `None` if the path has had several build IDs.
    build_ids: BTreeMap<String, Option<Vec<u8>>>,
    longest_period: u64,
    has_kernel_samples: bool,
    pub has_samples: bool,
    pub has_a64: bool,
}

impl PerfFile {
    pub fn new(fields: Fields) -> Result<Self> {
        Ok(Self {
            records: BufWriter::new(tempfile::tempfile().map_err(scratch::error)?),
            fields,
            build_ids: BTreeMap::new(),
            longest_period: 0,
            has_kernel_samples: false,
            has_samples: false,
            has_a64: false,
        })
    }

    pub fn add(&mut self, record: &[u8]) -> Result<()> {
        self.records.write_all(record).map_err(scratch::error)
    }

    pub fn add_sample(&mut self, sample: &Sample) -> Result<()> {
        self.has_samples = true;
        self.has_kernel_samples |= sample.mode != Mode::User;
        self.longest_period = self.longest_period.max(sample.period);
        self.add(&sample.record(self.fields))
    }

    pub fn add_mapping(&mut self, pid: i32, mapping: &MappingRow) -> Result<()> {
        let entry = mapping
            .build_id
            .as_ref()
            .map(|hex| record::build_id(mapping, hex));
        let known = self
            .build_ids
            .entry(mapping.dso.clone())
            .or_insert_with(|| entry.clone());
        if *known != entry {
            *known = None;
        }
        self.add(&record::mmap(pid, mapping))
    }

    pub fn finish(self, request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
        let (event, features) = (self.event(), self.features());
        let rewound = || {
            let mut records = self.records.into_inner()?;
            let size = records.stream_position()?;
            records.rewind().map(|()| (records, size))
        };
        let (mut records, size) = rewound().map_err(scratch::error)?;

        let event_bytes = ATTRIBUTE_BYTES + SECTION_BYTES;
        let records_offset = HEADER_BYTES + event_bytes;
        let present = features.iter().map(|(feature, _)| 1 << feature).sum();
        let mut write = || {
            put(
                out,
                &[u64::from_le_bytes(*b"PERFILE2"), HEADER_BYTES, event_bytes],
            )?;
            put(
                out,
                &[HEADER_BYTES, event_bytes, records_offset, size, 0, 0],
            )?;
            put(out, &[present, 0, 0, 0])?;
            put(out, &event)?;
            io::copy(&mut records, out)?;
            let mut offset = records_offset + size + features.len() as u64 * SECTION_BYTES;
            for (_, contents) in &features {
                put(out, &[offset, contents.len() as u64])?;
                offset += contents.len() as u64;
            }
            features
                .iter()
                .try_for_each(|(_, contents)| out.write_all(contents))
        };
        write().map_err(|cause| request.write_error(cause))
    }

    /// A `perf_event_attr`, and its empty list of IDs.
    ///
    /// Without `sample_id_all` perf takes the records in file order. In order of time it would put
    /// samples in the wrong address space, since their times may be late or unknown.
    fn event(&self) -> [u64; 12] {
        const TYPE_HARDWARE: u64 = 0;
        const INSTRUCTIONS: u64 = 1;
        const EXCLUDE_KERNEL_HYPERVISOR_AND_GUEST: u64 = 1 << 5 | 1 << 6 | 1 << 20;
        const ANY_BRANCH: u64 = 1 << 3;
        let kind = TYPE_HARDWARE | ATTRIBUTE_BYTES << 32;
        let flags = if self.has_kernel_samples {
            0
        } else {
            EXCLUDE_KERNEL_HYPERVISOR_AND_GUEST
        };
        [
            kind,
            INSTRUCTIONS,
            self.longest_period,
            self.fields.sample_type(),
            0,
            flags,
            0,
            0,
            0,
            u64::from(self.fields.branches) * ANY_BRANCH,
            0,
            0,
        ]
    }

    fn features(&self) -> Vec<(u32, Vec<u8>)> {
        let build_ids = self
            .build_ids
            .values()
            .flatten()
            .flatten()
            .copied()
            .collect();
        let machine = if self.has_a64 {
            b"aarch64\0"
        } else {
            b"armv7l\0\0"
        };
        let architecture = [&(machine.len() as u32).to_le_bytes()[..], machine].concat();
        let mut features = vec![
            (FEATURE_BUILD_IDS, build_ids),
            (FEATURE_ARCHITECTURE, architecture),
        ];
        features.extend((self.fields.branches).then(|| (FEATURE_BRANCH_STACK, Vec::new())));
        features
    }
}

fn put(out: &mut dyn Write, words: &[u64]) -> io::Result<()> {
    words
        .iter()
        .try_for_each(|word| out.write_all(&word.to_le_bytes()))
}
