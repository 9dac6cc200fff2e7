//! Tells what a file holds from its first bytes, looking through any compression.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use liblzma::stream::{CONCATENATED, Stream};

use crate::recording::other_kind_of_file;

/// One tar header.
pub const HEAD_BYTES: usize = 512;
/// Bounds the memory of a decompressor. `xz -9` needs 64 MiB, and `zstd --long` 128 MiB.
const MAX_WINDOW_LOG: u32 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Any perf.data, even one that the reader will refuse.
    Perf,
    Tar,
    Zip,
    Compressed(Compression),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Kind {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        Ok(Content::peek(Box::new(File::open(path)?), false)?.kind)
    }

    pub fn of(head: &[u8]) -> Self {
        const TAR_MAGIC_AT: usize = 257;
        let is_cut_magic = head.len() >= 4 && b"PERFILE2".starts_with(head);
        let magics = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];
        match head {
            _ if head.get(TAR_MAGIC_AT..).is_some_and(|rest| {
                rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar  \0")
            }) && !head.starts_with(b"PERFILE2") =>
            {
                Self::Tar
            }
            _ if is_cut_magic || magics.iter().any(|magic| head.starts_with(*magic)) => Self::Perf,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0x1f, 0x8b, 8, ..] => Self::Compressed(Compression::Gzip),
            // pzstd begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Compressed(Compression::Zstd)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Compressed(Compression::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Compressed(Compression::Bzip2),
            _ => Self::Other,
        }
    }
}

impl Compression {
    /// Each reads on past the first stream, since parallel compressors write many.
    fn decoder(self, packed: impl Read + 'static) -> io::Result<Box<dyn Read>> {
        let packed = BufReader::with_capacity(1 << 16, packed);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(1 << MAX_WINDOW_LOG, CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(packed, stream))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}

/// A file's bytes, uncompressed.
pub struct Content {
    pub kind: Kind,
    pub compressed: bool,
    /// It begins as `perf archive` begins a tarball of binaries.
    pub is_build_id_cache: bool,
    /// It is plainly no bare trace buffer, being text or a program, for example.
    pub is_no_trace: bool,
    pub bytes: Box<dyn Read>,
}

impl Content {
    pub fn open(path: &Path) -> io::Result<Self> {
        let outer = Self::peek(Box::new(File::open(path)?), false)?;
        match outer.kind {
            Kind::Compressed(compression) => Self::peek(compression.decoder(outer.bytes)?, true),
            _ => Ok(outer),
        }
    }

    fn peek(mut bytes: Box<dyn Read>, compressed: bool) -> io::Result<Self> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        bytes
            .by_ref()
            .take(HEAD_BYTES as u64)
            .read_to_end(&mut head)?;
        let kind = Kind::of(&head);
        // Only perf lists a link in there first; tar, given the folder, begins with the folder.
        let is_build_id_cache = head
            .strip_prefix(b".build-id/")
            .is_some_and(|rest| rest.get(2) == Some(&b'/'));
        Ok(Self {
            kind,
            compressed,
            is_build_id_cache,
            is_no_trace: other_kind_of_file(&head).is_some(),
            bytes: Box::new(Cursor::new(head).chain(bytes)),
        })
    }
}
