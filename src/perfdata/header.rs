//! The first bytes of a perf.data, which say where everything else is.

use super::Refusal;
use super::attributes::Attributes;
use super::cursor::Cursor;

const MAGIC: &[u8; 8] = b"PERFILE2";
pub const PIPE_HEADER_SIZE: usize = 16;
const FILE_HEADER_SIZE: u64 = 104;
const SECTION_SIZE: usize = 16;

pub enum Header {
    /// Records follow at once, and carry the attributes and features too.
    Pipe,
    File(FileHeader),
}

pub struct FileHeader {
    pub data_start: usize,
    /// `None` if the recorder did not live to write it. It may lie past the end of a cut file.
    pub data_end: Option<usize>,
    /// In the order of the table that follows the data.
    pub features: Vec<u64>,
}

impl FileHeader {
    pub fn feature_table_size(&self) -> usize {
        self.features.len() * SECTION_SIZE
    }
}

/// Of a file that is not in the pipe format.
pub struct FileLayout {
    /// The offset after the last record.
    pub data_end: u64,
    /// Its first bytes as they were while it was being recorded, with 0 for the size of the data.
    pub unfinished_header: Vec<u8>,
}

impl FileLayout {
    pub fn of(file: &[u8]) -> Option<Self> {
        const DATA_SIZE_AT: usize = 48;
        let Header::File(header) = parse(file, &mut Attributes::default()).ok()? else {
            return None;
        };
        Some(Self {
            data_end: header.data_end.unwrap_or(file.len()) as u64,
            unfinished_header: [&file[..DATA_SIZE_AT], &[0; 8]].concat(),
        })
    }
}

pub fn parse(file: &[u8], attributes: &mut Attributes) -> Result<Header, Refusal> {
    check_magic(file)?;
    let cut = || {
        format!(
            "is cut short: it ends after {} bytes, before its first record. Copy or record it again",
            file.len()
        )
    };
    let mut fields = Cursor(file.get(MAGIC.len()..).ok_or_else(cut)?);
    let size = fields.u64().ok_or_else(cut)?;
    if size == PIPE_HEADER_SIZE as u64 {
        return Ok(Header::Pipe);
    }
    if size < FILE_HEADER_SIZE {
        return Err(damaged(format!("a size of {size} bytes")));
    }
    let attribute_size = fields.u64().ok_or_else(cut)?;
    let table = fields.section(file).ok_or_else(cut)?;
    let data_start = fields.u64().ok_or_else(cut)?;
    let data_size = fields.u64().ok_or_else(cut)?;
    let _event_types = fields.take(SECTION_SIZE).ok_or_else(cut)?;
    let bitmap = fields.take(32).ok_or_else(cut)?;

    if data_start < FILE_HEADER_SIZE {
        return Err(damaged(format!("records at offset {data_start}")));
    }
    if data_start > file.len() as u64 {
        return Err(cut());
    }
    read_attributes(file, table, attribute_size, attributes)
        .ok_or_else(|| damaged(format!("event attributes of {attribute_size} bytes")))?;
    // A 32-bit host writes the bitmap as 32-bit words, which are the same bytes.
    let features = (0..256).filter(|bit| bitmap[bit / 8] >> (bit % 8) & 1 == 1);
    let data_end = usize::try_from(data_start.saturating_add(data_size)).unwrap_or(usize::MAX);
    Ok(Header::File(FileHeader {
        data_start: data_start as usize,
        data_end: (data_size != 0).then_some(data_end),
        features: features.map(|bit| bit as u64).collect(),
    }))
}

fn damaged(claim: String) -> Refusal {
    format!("has a damaged header, which declares {claim}. Copy or record it again")
}

fn check_magic(file: &[u8]) -> Result<(), Refusal> {
    let cause = match &file[..file.len().min(MAGIC.len())] {
        [] => "is empty",
        start if MAGIC.starts_with(start) => return Ok(()),
        b"2ELIFREP" => {
            return Err(
                "was recorded on a big-endian machine; only little-endian perf.data files \
                        are supported"
                    .into(),
            );
        }
        b"PERFFILE" => "is in perf's first file format, which is older than CoreSight support",
        [0x7f, b'E', b'L', b'F', ..] => "is an ELF binary, not a perf.data file",
        [b'P', b'A', b'R', b'1', ..] => "is a Parquet file, not a perf.data file",
        _ => {
            return Err(
                "is not a perf.data file: it does not begin with \"PERFILE2\". If it is a \
                        bare trace buffer, give --raw. Otherwise record a trace with: perf record \
                        -e cs_etm//u -- COMMAND"
                    .into(),
            );
        }
    };
    Err(format!(
        "{cause}. Record a trace with: perf record -e cs_etm//u -- COMMAND"
    ))
}

fn read_attributes(file: &[u8], table: &[u8], size: u64, into: &mut Attributes) -> Option<()> {
    let size = usize::try_from(size)
        .ok()
        .filter(|&size| size > SECTION_SIZE && table.len().is_multiple_of(size))?;
    // Lists of IDs do not overlap in a sound file, so together they are no longer than it.
    let mut budget = file.len();
    for entry in table.chunks_exact(size) {
        let (attribute, ids) = entry.split_at(size - SECTION_SIZE);
        let ids = Cursor(ids)
            .section(file)
            .filter(|ids| ids.len() <= budget)
            .unwrap_or_default();
        budget -= ids.len();
        into.add(attribute, ids)?;
    }
    Some(())
}
