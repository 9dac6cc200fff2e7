//! Lists the uncompressed entries of an APK, the only ones that Android can map.

use super::file::{array, u32_at};

pub struct Entry<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    pub size: u64,
}

/// The zip format's records: their signatures, fixed lengths and fields.
mod end {
    pub const SIGNATURE: &[u8] = b"PK\x05\x06";
    pub const MAX_BYTES: usize = 22 + 0xffff;
    pub const DIRECTORY_OFFSET: u64 = 16;
}

mod directory {
    pub const SIGNATURE: [u8; 4] = *b"PK\x01\x02";
    pub const BYTES: u64 = 46;
    pub const METHOD: u64 = 10;
    pub const SIZE: u64 = 20;
    pub const NAME_LENGTH: u64 = 28;
    pub const EXTRA_LENGTH: u64 = 30;
    pub const COMMENT_LENGTH: u64 = 32;
    pub const LOCAL_OFFSET: u64 = 42;
}

mod local {
    pub const BYTES: u64 = 30;
    pub const NAME_LENGTH: u64 = 26;
    pub const EXTRA_LENGTH: u64 = 28;
}

const STORED: u64 = 0;

pub fn stored_entries(zip: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let tail = &zip[zip.len().saturating_sub(end::MAX_BYTES)..];
    let first = memchr::memmem::rfind(tail, end::SIGNATURE)
        .and_then(|record| u32_at(tail, record as u64 + end::DIRECTORY_OFFSET));
    let next = |&record: &u64| {
        let lengths = [
            directory::NAME_LENGTH,
            directory::EXTRA_LENGTH,
            directory::COMMENT_LENGTH,
        ];
        let variable: Option<u64> = lengths
            .iter()
            .map(|field| u16_at(zip, record + field))
            .sum();
        Some(record + directory::BYTES + variable?)
    };
    std::iter::successors(first.map(u64::from), next)
        .take_while(|&record| array(zip, record) == Some(directory::SIGNATURE))
        .filter(|record| u16_at(zip, record + directory::METHOD) == Some(STORED))
        .filter_map(|record| entry(zip, record))
}

fn entry(zip: &[u8], record: u64) -> Option<Entry<'_>> {
    let name_length = u16_at(zip, record + directory::NAME_LENGTH)? as usize;
    let header = u64::from(u32_at(zip, record + directory::LOCAL_OFFSET)?);
    // `zipalign` pads the local header only, so its lengths differ from the directory's.
    let variable =
        u16_at(zip, header + local::NAME_LENGTH)? + u16_at(zip, header + local::EXTRA_LENGTH)?;
    Some(Entry {
        name: zip
            .get((record + directory::BYTES) as usize..)?
            .get(..name_length)?,
        offset: header + local::BYTES + variable,
        size: u32_at(zip, record + directory::SIZE)?.into(),
    })
}

fn u16_at(zip: &[u8], offset: u64) -> Option<u64> {
    array(zip, offset).map(|bytes| u16::from_le_bytes(bytes).into())
}
