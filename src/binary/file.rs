//! Opens the files that a recording names, which may be anything.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::mapped::Mapped;

/// The most that one compressed file or section, or one `kallsyms`, may hold.
pub const MAX_UNPACKED_BYTES: u64 = 2 << 30;
/// The most memory that an xz stream may ask for; `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 256 << 20;

/// Equal for two files only if they can stand for one another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    /// The length tells a stripped copy from a whole one.
    Build { id: Vec<u8>, length: usize },
    Inode {
        device: u64,
        inode: u64,
        length: u64,
        modified: (i64, i64),
    },
    /// Where a library lies in its archive, or a module's kernel in memory.
    Position(Option<u64>),
}

impl FileIdentity {
    fn of(metadata: &Metadata) -> Self {
        Self::Inode {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// Opening a FIFO blocks and opening a device can act on it, so only regular files are opened.
pub fn open(path: &Path) -> io::Result<(File, FileIdentity)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    Ok((file, FileIdentity::of(&metadata)))
}

pub fn map(path: &Path) -> io::Result<(Bytes, FileIdentity)> {
    let (file, identity) = open(path)?;
    Ok((Bytes::from_owner(Mapped::new(&file, path)?), identity))
}

/// Undoes xz, gzip or zstd, known by their magic numbers; other bytes pass unchanged.
pub fn unpack(data: Bytes) -> io::Result<Bytes> {
    let packed = &data[..];
    match packed {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let stream = liblzma::stream::Stream::new_stream_decoder(MAX_XZ_MEMORY, 0)?;
            read_all(
                liblzma::bufread::XzDecoder::new_stream(packed, stream),
                MAX_UNPACKED_BYTES,
            )
        }
        [0x1f, 0x8b, ..] => read_all(flate2::bufread::GzDecoder::new(packed), MAX_UNPACKED_BYTES),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            read_all(zstd::Decoder::with_buffer(packed)?, MAX_UNPACKED_BYTES)
        }
        _ => Ok(data),
    }
}

pub fn read_all(reader: impl Read, most_bytes: u64) -> io::Result<Bytes> {
    let mut data = Vec::new();
    reader
        .take(most_bytes.saturating_add(1))
        .read_to_end(&mut data)?;
    if data.len() as u64 > most_bytes {
        return Err(io::Error::other(format!(
            "holds more than the limit of {most_bytes} bytes"
        )));
    }
    Ok(data.into())
}

/// As much of `size` bytes from `offset` as `data` has.
pub fn part(data: &Bytes, offset: u64, size: u64) -> Bytes {
    let clip = |position: u64| position.min(data.len() as u64) as usize;
    data.slice(clip(offset)..clip(offset.saturating_add(size)))
}

/// The `N` bytes at `offset`.
pub fn array<const N: usize>(data: &[u8], offset: u64) -> Option<[u8; N]> {
    data.get(usize::try_from(offset).ok()?..)?
        .first_chunk()
        .copied()
}

pub fn u32_at(data: &[u8], offset: u64) -> Option<u32> {
    array(data, offset).map(u32::from_le_bytes)
}

/// `path`, taken as if `root` were the root.
pub fn below(root: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.join(path.strip_prefix("/").unwrap_or(path))
}
