//! The zstd streams that `perf record -z` and `simpleperf record -z` write.

use std::io::{self, Write};

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::Refusal;

/// Records shrink some tens of times. A stream may grow by this ratio, plus `ALLOWANCE` bytes.
const MAX_RATIO: u64 = 1000;
const ALLOWANCE: u64 = 64 << 20;
const STEP: usize = 128 << 10;

pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub enum Stop {
    /// What came before is good.
    Corrupt,
    Refused(Refusal),
}

/// Decompresses in steps, so that memory does not depend on what a stream holds.
pub struct Inflater {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    budget: u64,
}

impl Inflater {
    pub fn new() -> Result<Self, Refusal> {
        let decoder = Decoder::new().map_err(|error| format!("cannot start zstd: {error}"))?;
        Ok(Self {
            decoder,
            buffer: Vec::with_capacity(STEP),
            budget: ALLOWANCE,
        })
    }

    /// Continues the stream with `input`, and hands on all that can be decompressed so far.
    pub fn feed(
        &mut self,
        input: &[u8],
        mut output: impl FnMut(&[u8]) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.budget = self
            .budget
            .saturating_add(MAX_RATIO.saturating_mul(input.len() as u64));
        let mut input = InBuffer::around(input);
        loop {
            self.buffer.clear();
            let mut step = OutBuffer::around(&mut self.buffer);
            self.decoder
                .run(&mut input, &mut step)
                .map_err(|_| Stop::Corrupt)?;
            self.budget = self.budget.checked_sub(self.buffer.len() as u64).ok_or_else(|| {
                Stop::Refused(format!(
                    "holds compressed data that grows more than {MAX_RATIO} times, which is the \
                     limit. Record it again without -z"
                ))
            })?;
            output(&self.buffer)?;
            if input.pos() == input.src.len() && self.buffer.len() < self.buffer.capacity() {
                return Ok(());
            }
        }
    }
}

/// Unpacks the payloads that are marked as compressed, under one limit for them all.
pub struct PayloadUnpacker(Inflater);

impl PayloadUnpacker {
    pub fn new() -> Result<Self, Refusal> {
        Inflater::new().map(Self)
    }

    /// Gives the number of bytes written, which falls short if the payload is damaged.
    pub fn unpack(&mut self, payload: &[u8], output: &mut impl Write) -> Result<u64, Refusal> {
        let failed = |error: io::Error| {
            format!("cannot unpack its trace: {error}. Set TMPDIR to a folder with more room")
        };
        self.0.decoder.reinit().map_err(failed)?;
        let mut written = 0;
        let outcome = self.0.feed(payload, |bytes| {
            written += bytes.len() as u64;
            output
                .write_all(bytes)
                .map_err(|error| Stop::Refused(failed(error)))
        });
        match outcome {
            Ok(()) | Err(Stop::Corrupt) => Ok(written),
            Err(Stop::Refused(refusal)) => Err(refusal),
        }
    }
}
