//! Limits on what one input may unpack to.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

/// An input may unpack to this, and `MAX_RATIO` times its size more.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 1000;
const MAX_BYTES: u64 = 4 << 40;
const MAX_ENTRIES: u64 = 100_000;

/// Says whether to go on.
pub type KeepGoing<'a> = &'a (dyn Fn() -> bool + Sync);

/// Is shared by all the archives within one input, so that nesting gains nothing.
pub struct Budget<'a> {
    bytes: Cell<u64>,
    entries: Cell<u64>,
    keep_going: KeepGoing<'a>,
}

/// Why unpacking stopped.
pub enum Fault {
    Read(io::Error),
    Write(io::Error),
}

/// A reader that fails once the budget is spent.
pub struct Metered<'a, R>(R, &'a Budget<'a>);

fn past_limit(limit: String) -> io::Error {
    io::Error::new(ErrorKind::QuotaExceeded, limit)
}

impl<'a> Budget<'a> {
    pub fn new(packed_bytes: u64, keep_going: KeepGoing<'a>) -> Self {
        let bytes = packed_bytes
            .saturating_mul(MAX_RATIO)
            .saturating_add(FREE_BYTES);
        Self {
            bytes: Cell::new(bytes.min(MAX_BYTES)),
            entries: Cell::new(MAX_ENTRIES),
            keep_going,
        }
    }

    pub fn meter<R>(&'a self, reader: R) -> Metered<'a, R> {
        Metered(reader, self)
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        if !(self.keep_going)() {
            return Err(io::Error::other("interrupted"));
        }
        let left = self.bytes.get().checked_sub(bytes);
        self.bytes.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| {
            past_limit(format!(
                "it unpacks to more than the limit of {} MiB plus {MAX_RATIO} times its size, \
                 or {} TiB in all",
                FREE_BYTES >> 20,
                MAX_BYTES >> 40
            ))
        })
    }

    pub fn spend_entry(&self) -> io::Result<()> {
        let left = self.entries.get().checked_sub(1).ok_or_else(|| {
            past_limit(format!(
                "it has more than the limit of {MAX_ENTRIES} entries"
            ))
        })?;
        self.entries.set(left);
        Ok(())
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A signal ends a waiting read with an error, and the budget knows whether to try again.
        let read = self.0.read(buffer);
        self.1.spend(*read.as_ref().unwrap_or(&0) as u64).and(read)
    }
}

/// Unlike `io::copy`, it tells a damaged input from a full disk.
pub fn copy(mut from: impl Read, mut to: &File) -> Result<(), Fault> {
    let mut buffer = [0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count]).map_err(Fault::Write)?,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(Fault::Read(cause)),
        }
    }
}
