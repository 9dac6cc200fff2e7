//! Android packages: ZIP archives whose libraries are stored whole, on a page boundary.

use crate::bytes::Put;
use crate::elf::PAGE;

/// An archive with one entry, whose bytes begin on its second page.
pub fn with_library(name: &str, library: &[u8]) -> Vec<u8> {
    const VERSION: u16 = 10;
    const LOCAL_HEADER_SIZE: usize = 30;

    let size = library.len() as u32;
    // What both headers say: no flags, no compression and no date, then the checksum and sizes.
    let mut entry = Vec::new();
    entry
        .u16(VERSION)
        .u64(0)
        .u32(crc32(library))
        .u32(size)
        .u32(size)
        .u16(name.len() as u16);

    let mut zip = b"PK\x03\x04".to_vec();
    let padding = PAGE as usize - LOCAL_HEADER_SIZE - name.len();
    zip.bytes(&entry)
        .u16(padding as u16)
        .bytes(name.as_bytes())
        .align(PAGE as usize);
    let directory = zip.bytes(library).len() as u32;
    zip.bytes(b"PK\x01\x02")
        .u16(VERSION)
        .bytes(&entry)
        .bytes(&[0; 16])
        .bytes(name.as_bytes());
    let directory_size = zip.len() as u32 - directory;
    zip.bytes(b"PK\x05\x06")
        .u32(0)
        .u16(1)
        .u16(1)
        .u32(directory_size)
        .u32(directory)
        .u16(0);
    zip
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    !bytes
        .iter()
        .fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
}
