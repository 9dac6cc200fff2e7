//! Lays records out in a file, without holding them in memory.

use super::record::with_header;
use super::{BuildId, Compression, Record, Setup, Stamp, aux, header};
use crate::bytes::Put;
use crate::frames::Formatter;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Result, Seek, SeekFrom, Write};
use std::path::Path;

const MAGIC: &[u8] = b"PERFILE2";
const HEADER_SIZE: u64 = 104;
const AUXTRACE_SIZE: u64 = 48;
/// Small, so that inner records straddle compressed ones.
const COMPRESSED_PIECE: usize = 50;

/// A piece of an AUX area that perf saved: an AUXTRACE record.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    /// Its CPU or, in a per-thread recording, its thread says which area.
    pub stamp: Stamp,
    pub offset: u64,
}

struct Area {
    index: u32,
    /// Where the next fragment begins.
    head: u64,
}

/// The bytes after an AUXTRACE record.
pub struct Payload<'a> {
    file: &'a mut BufWriter<File>,
    size: u64,
}

impl Payload<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    /// Zeros that take no room on disk.
    pub fn hole(&mut self, size: u64) -> Result<()> {
        self.size += size;
        self.file.seek_relative(size as i64)
    }

    pub fn size(&self) -> u64 {
        self.size
    }
}

pub struct Writer {
    setup: Setup,
    file: BufWriter<File>,
    position: u64,
    data_start: u64,
    areas: BTreeMap<u32, Area>,
    first_thread: Option<u32>,
    auxtrace_offsets: Vec<u64>,
    build_ids: Vec<BuildId>,
    compressor: Option<zstd::Encoder<'static, Vec<u8>>>,
}

impl Writer {
    pub fn create(path: &Path, setup: Setup) -> Result<Self> {
        let compressor = setup.compression.map(|_| zstd::Encoder::new(Vec::new(), 1));
        let mut writer = Self {
            setup,
            file: BufWriter::with_capacity(1 << 20, File::create(path)?),
            position: 0,
            data_start: 0,
            areas: BTreeMap::new(),
            first_thread: None,
            auxtrace_offsets: Vec::new(),
            build_ids: Vec::new(),
            compressor: compressor.transpose()?,
        };
        let start = if writer.setup.pipe {
            writer.pipe_header()
        } else {
            writer.file_header(0, 0)
        };
        writer.write(&start)?;
        writer.data_start = writer.position;
        if let Some(clock) = writer.setup.clock {
            writer.write(&header::time_conversion(clock))?;
        }
        if !writer.setup.units.is_empty() {
            writer.write(&header::auxtrace_info(&writer.setup))?;
        }
        Ok(writer)
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn build_id(&mut self, build_id: BuildId) -> Result<()> {
        if self.setup.pipe {
            self.write(&header::build_id(&build_id))?;
        } else if !self.build_ids.contains(&build_id) {
            self.build_ids.push(build_id);
        }
        Ok(())
    }

    pub fn record(&mut self, stamp: Stamp, record: &Record) -> Result<()> {
        let bytes = record.encode(stamp, self.setup.timed);
        match &mut self.compressor {
            Some(compressor) if !record.is_synthetic() => compressor.write_all(&bytes),
            _ => self.write(&bytes),
        }
    }

    /// One fragment of the stamp's CPU's packets, in frames unless its unit writes none.
    pub fn fragment(&mut self, stamp: Stamp, packets: &[u8], flags: u64) -> Result<()> {
        let unit = self.setup.unit(stamp.cpu);
        if unit.raw {
            self.saved(stamp, packets, flags | aux::RAW)
        } else {
            self.saved(stamp, &Formatter::single(unit.trace_id, packets), flags)
        }
    }

    /// An AUX record and, unless it is empty, an AUXTRACE record with its bytes.
    pub fn saved(&mut self, stamp: Stamp, bytes: &[u8], flags: u64) -> Result<()> {
        let buffer = self.aux(stamp, bytes.len() as u64, flags)?;
        if bytes.is_empty() {
            Ok(())
        } else {
            self.buffer(buffer, bytes)
        }
    }

    /// An AUX record for the area's next `size` bytes. Gives the buffer that would save them.
    pub fn aux(&mut self, stamp: Stamp, size: u64, flags: u64) -> Result<Buffer> {
        let area = self.area(stamp);
        let start = area.head;
        area.head += size.next_multiple_of(8);
        let offset = if flags & aux::OVERWRITE == 0 {
            start
        } else {
            start + size
        };
        self.record(
            stamp,
            &Record::Aux {
                offset,
                size,
                flags,
            },
        )?;
        Ok(Buffer {
            stamp,
            offset: start,
        })
    }

    pub fn buffer(&mut self, buffer: Buffer, bytes: &[u8]) -> Result<()> {
        let padding = bytes.len().next_multiple_of(8) - bytes.len();
        self.auxtrace(buffer, (bytes.len() + padding) as u64)?;
        self.write(bytes)?;
        self.write(&[0; 8][..padding])
    }

    /// Like `saved`, for a fragment too large for memory.
    pub fn streamed(
        &mut self,
        stamp: Stamp,
        flags: u64,
        fill: impl FnOnce(&mut Payload<'_>) -> Result<Stamp>,
    ) -> Result<()> {
        let offset = self.area(stamp).head;
        self.auxtrace(Buffer { stamp, offset }, 0)?;
        let size_field = self.position - AUXTRACE_SIZE + 8;
        let mut payload = Payload {
            file: &mut self.file,
            size: 0,
        };
        let end = fill(&mut payload)?;
        let (size, padded) = (payload.size, payload.size.next_multiple_of(8));
        self.position += padded;
        self.patch(size_field, &padded.to_le_bytes())?;
        self.aux(end, size, flags).map(drop)
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush_compressed()?;
        if !self.setup.pipe && !self.setup.killed {
            let data_size = self.position - self.data_start;
            let features = self.write_features()?;
            self.patch(0, &self.file_header(data_size, features))?;
        }
        self.file.flush()
    }

    fn area(&mut self, stamp: Stamp) -> &mut Area {
        let key = if self.setup.per_thread {
            stamp.thread.tid
        } else {
            stamp.cpu
        };
        let index = if self.setup.per_thread {
            self.areas.len()
        } else {
            self.setup
                .units
                .iter()
                .take_while(|unit| unit.cpu != key)
                .count()
        };
        self.areas.entry(key).or_insert(Area {
            index: index as u32,
            head: 0,
        })
    }

    fn auxtrace(&mut self, Buffer { stamp, offset }: Buffer, size: u64) -> Result<()> {
        const ANY: u32 = u32::MAX;
        self.flush_compressed()?;
        self.auxtrace_offsets.push(self.position);
        let (tid, cpu) = if self.setup.per_thread {
            (stamp.thread.tid, ANY)
        } else {
            // perf names the first traced thread in every CPU's buffer.
            (
                *self.first_thread.get_or_insert(stamp.thread.pid),
                stamp.cpu,
            )
        };
        let mut body = Vec::new();
        body.u64(size)
            .u64(offset)
            .u64(self.auxtrace_offsets.len() as u64);
        body.u32(self.area(stamp).index).u32(tid).u32(cpu).u32(0);
        self.write(&with_header(71, 0, &body))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.flush_compressed()?;
        self.position += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    fn patch(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)?;
        self.file.seek(SeekFrom::Start(self.position)).map(drop)
    }

    fn flush_compressed(&mut self) -> Result<()> {
        let (Some(compressor), Some(kind)) = (&mut self.compressor, self.setup.compression) else {
            return Ok(());
        };
        compressor.flush()?;
        for piece in std::mem::take(compressor.get_mut()).chunks(COMPRESSED_PIECE) {
            let mut body = Vec::new();
            match kind {
                Compression::Unpadded => body.bytes(piece),
                Compression::Padded => body.u64(piece.len() as u64).bytes(piece).align(8),
            };
            let record = with_header(kind as u32, 0, &body);
            self.position += record.len() as u64;
            self.file.write_all(&record)?;
        }
        Ok(())
    }

    /// The header, the events' IDs and their attributes.
    fn file_header(&self, data_size: u64, features: u64) -> Vec<u8> {
        let events = header::events(&self.setup);
        let (count, entry_size) = (events.len() as u64, u64::from(header::ATTRIBUTE_SIZE) + 16);
        let attributes = HEADER_SIZE + 8 * count;
        let mut out = MAGIC.to_vec();
        out.u64(HEADER_SIZE)
            .u64(entry_size)
            .u64(attributes)
            .u64(entry_size * count);
        out.u64(attributes + entry_size * count)
            .u64(data_size)
            .u64(0)
            .u64(0);
        out.u64(features).align(HEADER_SIZE as usize);
        for event in &events {
            out.u64(event.id);
        }
        for (index, event) in (0..).zip(&events) {
            out.bytes(&event.attribute)
                .u64(HEADER_SIZE + 8 * index)
                .u64(8);
        }
        out
    }

    fn pipe_header(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.u64(16);
        for mut event in header::events(&self.setup) {
            out.bytes(&with_header(64, 0, event.attribute.u64(event.id)));
        }
        for (number, bytes) in header::features(&self.setup) {
            out.bytes(&with_header(
                80,
                0,
                Vec::new().u64(number).bytes(&bytes).align(8),
            ));
        }
        out
    }

    /// Gives the header's bit for each.
    fn write_features(&mut self) -> Result<u64> {
        let mut features = header::features(&self.setup);
        if !self.build_ids.is_empty() {
            features.push((
                2,
                self.build_ids.iter().flat_map(header::build_id).collect(),
            ));
        }
        if !self.setup.units.is_empty() {
            let mut index = Vec::new();
            index.u64(self.auxtrace_offsets.len() as u64);
            for offset in &self.auxtrace_offsets {
                index.u64(*offset).u64(AUXTRACE_SIZE);
            }
            features.push((18, index));
        }
        features.sort();
        let mut offset = self.position + 16 * features.len() as u64;
        for (_, bytes) in &features {
            self.write(Vec::new().u64(offset).u64(bytes.len() as u64))?;
            offset += bytes.len() as u64;
        }
        features
            .iter()
            .try_for_each(|(_, bytes)| self.write(bytes))?;
        Ok(features.iter().map(|(number, _)| 1 << number).sum())
    }
}
