//! One pass over a perf.data, which goes as far as the file is sound.

use std::ops::Range;

use super::Refusal;
use super::attributes::{Attributes, Origin};
use super::compressed::{Inflater, Stop, ZSTD_MAGIC};
use super::cursor::Cursor;
use super::features::{Features, SIMPLEPERF_INITIAL_MAPS};
use super::header::{self, FileHeader, Header, PIPE_HEADER_SIZE};
use super::record::{self, Auxtrace, Record, RecordHeader, kind};

const RELEASE_STEP: usize = 4 << 20;

/// What a file holds besides its records.
#[derive(Debug, Default)]
pub struct Contents {
    pub features: Features,
    /// The offset of the first record.
    pub data_start: usize,
    /// It is in the format that perf writes to a pipe.
    pub piped: bool,
    /// Why the records ended early, if they did.
    pub damage: Option<Damage>,
    /// The trace is of user code alone.
    pub excludes_kernel: bool,
    /// The recorder never wrote the size of the data.
    pub unfinished: bool,
    /// Some features that the header promises are absent or damaged.
    pub features_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Cut,
    Corrupt { offset: u64 },
}

/// Visits the records in the file's order. `release` is told of bytes that the pass has left behind.
pub fn read(
    file: &[u8],
    release: &dyn Fn(Range<u64>),
    visit: &mut dyn FnMut(Record<'_>, Origin),
) -> Result<Contents, Refusal> {
    let mut reader = Reader {
        file,
        release,
        visit,
        attributes: Attributes::default(),
        contents: Contents::default(),
    };
    match header::parse(file, &mut reader.attributes)? {
        Header::Pipe => {
            (reader.contents.piped, reader.contents.data_start) = (true, PIPE_HEADER_SIZE);
            reader.contents.damage = reader.walk(PIPE_HEADER_SIZE..file.len())?;
        }
        Header::File(header) => reader.read_file(&header)?,
    }
    let mut contents = reader.contents;
    contents.excludes_kernel = reader.attributes.exclude_kernel();
    if contents.features.event_names.is_empty() {
        contents.features.event_names = reader.attributes.names();
    }
    Ok(contents)
}

struct Reader<'a> {
    file: &'a [u8],
    release: &'a dyn Fn(Range<u64>),
    visit: &'a mut dyn FnMut(Record<'_>, Origin),
    attributes: Attributes,
    contents: Contents,
}

/// The stream that compressed records continue, and the inner record that it has stopped in.
struct InnerStream {
    inflater: Inflater,
    pending: Vec<u8>,
}

impl Reader<'_> {
    fn read_file(&mut self, header: &FileHeader) -> Result<(), Refusal> {
        self.contents.data_start = header.data_start;
        if let Some(end) = header.data_end {
            self.read_features(header, end)?;
            self.contents.damage = self.walk(header.data_start..end)?;
            return Ok(());
        }
        self.contents.unfinished = true;
        let damage = self.walk(header.data_start..self.file.len())?;
        match damage {
            // The recorder writes the header last, so the features may be there all the same.
            Some(Damage::Corrupt { offset }) if self.is_feature_table(header, offset as usize) => {
                self.read_features(header, offset as usize)?;
            }
            _ => (self.contents.damage, self.contents.features_lost) = (damage, true),
        }
        Ok(())
    }

    /// The first section follows the table directly.
    fn is_feature_table(&self, header: &FileHeader, position: usize) -> bool {
        let first_section = self
            .file
            .get(position..)
            .and_then(|table| Cursor(table).u64());
        first_section == Some((position + header.feature_table_size()) as u64)
    }

    fn read_features(&mut self, header: &FileHeader, table: usize) -> Result<(), Refusal> {
        let mut table = Cursor(self.file.get(table..).unwrap_or_default());
        for &feature in &header.features {
            let entry = table;
            let section = table.section(self.file);
            // An absent section still tells, by its number, which recorder wrote the file.
            let added = self
                .contents
                .features
                .add(feature, section.unwrap_or_default());
            self.contents.features_lost |= section.and(added).is_none();
            if let (SIMPLEPERF_INITIAL_MAPS, Some(section)) = (feature, section) {
                let start = Cursor(entry.0).u64().unwrap_or_default() as usize;
                let damage = self.walk(start..start + section.len())?;
                self.contents.features_lost |= damage.is_some();
            }
        }
        Ok(())
    }

    /// Visits the records in `range`, which may reach past the end of a cut file.
    fn walk(&mut self, range: Range<usize>) -> Result<Option<Damage>, Refusal> {
        let end = range.end.min(self.file.len());
        let (mut position, mut released) = (range.start, range.start);
        let mut inner = None;
        while position < end {
            let corrupt = Damage::Corrupt {
                offset: position as u64,
            };
            let overrun = if end == self.file.len() {
                Damage::Cut
            } else {
                corrupt
            };
            let rest = &self.file[position..end];
            let Some(header) = RecordHeader::parse(rest) else {
                return Ok(Some(overrun));
            };
            let Some(body) = header.body(rest) else {
                return Ok(Some(if header.size > rest.len() {
                    overrun
                } else {
                    corrupt
                }));
            };
            position += header.size;
            match self.outer_record(header, body, position..end, &mut inner) {
                Ok(payload) if payload > (end - position) as u64 => return Ok(Some(overrun)),
                Ok(payload) => position += payload as usize,
                Err(Stop::Corrupt) => return Ok(Some(corrupt)),
                Err(Stop::Refused(refusal)) => return Err(refusal),
            }
            if position - released >= RELEASE_STEP {
                (self.release)(released as u64..position as u64);
                released = position;
            }
        }
        let stops_in_a_record = inner.is_some_and(|inner| !inner.pending.is_empty());
        Ok((end < range.end || stops_in_a_record).then_some(Damage::Cut))
    }

    /// Gives the size of the payload that follows the record, in `after`.
    fn outer_record(
        &mut self,
        header: RecordHeader,
        body: &[u8],
        after: Range<usize>,
        inner: &mut Option<InnerStream>,
    ) -> Result<u64, Stop> {
        let mut fields = Cursor(body);
        match header.kind {
            kind::AUXTRACE => self
                .auxtrace(fields, after, inner.is_some())
                .ok_or(Stop::Corrupt),
            kind::TRACING_DATA => {
                Ok(u64::from(fields.u32().ok_or(Stop::Corrupt)?).next_multiple_of(8))
            }
            kind::COMPRESSED => self.compressed(body, inner).map(|()| 0),
            kind::COMPRESSED2 => {
                let data = fields
                    .u64()
                    .and_then(|size| fields.take(usize::try_from(size).ok()?));
                self.compressed(data.ok_or(Stop::Corrupt)?, inner)
                    .map(|()| 0)
            }
            _ => self.record(header, body).map(|()| 0).ok_or(Stop::Corrupt),
        }
    }

    fn auxtrace(
        &mut self,
        mut fields: Cursor<'_>,
        after: Range<usize>,
        in_compressed_file: bool,
    ) -> Option<u64> {
        let (size, offset, _reference) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (_index, tid, cpu) = (fields.u32()?, fields.i32()?, fields.i32()?);
        let start = after.start as u64;
        let auxtrace = Auxtrace {
            offset,
            tid,
            cpu,
            payload: start..start + size.min(after.len() as u64),
            // The feature that would name simpleperf is absent from a cut file.
            compressed: in_compressed_file && self.file[after].starts_with(&ZSTD_MAGIC),
        };
        (self.visit)(Record::Auxtrace(auxtrace), Origin::default());
        Some(size)
    }

    fn compressed(&mut self, data: &[u8], inner: &mut Option<InnerStream>) -> Result<(), Stop> {
        let InnerStream { inflater, pending } = match inner {
            Some(inner) => inner,
            None => inner.insert(InnerStream {
                inflater: Inflater::new().map_err(Stop::Refused)?,
                pending: Vec::new(),
            }),
        };
        inflater.feed(data, |bytes| {
            pending.extend_from_slice(bytes);
            let mut rest = &pending[..];
            while let Some(header) = RecordHeader::parse(rest).filter(|h| h.size <= rest.len()) {
                let body = header.body(rest).ok_or(Stop::Corrupt)?;
                self.record(header, body).ok_or(Stop::Corrupt)?;
                rest = &rest[header.size..];
            }
            pending.drain(..pending.len() - rest.len());
            Ok(())
        })
    }

    /// Takes a record that has no payload. `None` if it is corrupt.
    fn record(&mut self, header: RecordHeader, body: &[u8]) -> Option<()> {
        let mut fields = Cursor(body);
        let features = &mut self.contents.features;
        match header.kind {
            kind::ATTRIBUTE => self.attributes.add_from_record(body)?,
            kind::BUILD_ID => features.add_build_id(header.misc, body)?,
            // The records after these two are sound even if they are not.
            kind::ID_INDEX => self.attributes.add_index(body).unwrap_or_default(),
            kind::FEATURE => {
                let feature = fields.u64()?;
                self.contents.features_lost |= features.add(feature, fields.0).is_none();
            }
            kind::AUXTRACE => return None,
            _ => {
                if let Some(record) = record::parse(header, &mut fields)? {
                    let origin = match header.kind {
                        ..kind::FIRST_OF_RECORDER => self.attributes.origin(fields.0),
                        _ => Origin::default(),
                    };
                    (self.visit)(record, origin);
                }
            }
        }
        Some(())
    }
}
