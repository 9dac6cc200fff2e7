//! A scratch file for the summaries of stints, so that memory does not grow with the trace.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use tempfile::SpooledTempFile;

use crate::error::{Error, Result};

/// A small recording never touches the disk.
const IN_MEMORY_BYTES: usize = 1 << 20;

pub struct Spool(Mutex<SpooledTempFile>);

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(IN_MEMORY_BYTES)))
    }
}

pub fn scratch_error(cause: io::Error) -> Error {
    Error::output(
        std::env::temp_dir(),
        format!("cannot use a scratch file: {cause}. Set TMPDIR to a folder with room"),
    )
}

impl Spool {
    /// Says where the bytes begin.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let mut file = self.0.lock().expect("no thread panics while spooling");
        let start = file.seek(SeekFrom::End(0)).map_err(scratch_error)?;
        file.write_all(bytes).map_err(scratch_error)?;
        Ok(start)
    }

    pub fn read<'a>(&self, range: Range<u64>, buffer: &'a mut Vec<u8>) -> Result<Numbers<'a>> {
        buffer.resize((range.end - range.start) as usize, 0);
        let mut file = self.0.lock().expect("no thread panics while spooling");
        file.seek(SeekFrom::Start(range.start))
            .and_then(|_| file.read_exact(buffer))
            .map_err(scratch_error)?;
        Ok(Numbers(buffer))
    }
}

/// Appends a number, seven bits a byte.
#[inline]
pub fn put(bytes: &mut Vec<u8>, number: impl Into<u64>) {
    let mut number = number.into();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub fn put_option(bytes: &mut Vec<u8>, number: Option<u64>) {
    put(bytes, number.is_some());
    number.into_iter().for_each(|number| put(bytes, number));
}

/// Reads back what `put` wrote.
pub struct Numbers<'a>(&'a [u8]);

impl Numbers<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        while let Some(&byte) = self.0.split_off_first() {
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        number
    }

    pub fn take_u32(&mut self) -> u32 {
        self.take() as u32
    }

    pub fn take_option(&mut self) -> Option<u64> {
        (self.take() == 1).then(|| self.take())
    }
}
