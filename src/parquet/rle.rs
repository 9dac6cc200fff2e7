//! Parquet's "Run Length Encoding / Bit-Packing Hybrid", which holds levels and dictionary indices.
//!
//! ```text
//! data           := run*
//! run            := rle-run | bit-packed-run
//! rle-run        := varint(count << 1)       the value, in whole bytes
//! bit-packed-run := varint(groups << 1 | 1)  8 * groups values, lowest bit first
//! ```

use crate::varint;

/// Bit-packed values come in groups of this many.
pub const GROUP_VALUES: u32 = 8;

/// The header of an RLE run of one value.
pub const RUN_OF_ONE: u8 = 1 << 1;

/// The header of a bit-packed run of that many groups.
pub fn put_packed_header(out: &mut Vec<u8>, groups: usize) {
    varint::put(out, (groups as u64) << 1 | 1);
}

/// Writes RLE runs, joining neighbours of equal value.
pub struct RleWriter<'a> {
    out: &'a mut Vec<u8>,
    value_bytes: usize,
    /// The value and length of the open run.
    pending: (u32, usize),
}

impl<'a> RleWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>, width: u32) -> Self {
        Self {
            out,
            value_bytes: width.div_ceil(8) as usize,
            pending: (0, 0),
        }
    }

    #[inline]
    pub fn run(&mut self, value: u32, length: usize) {
        if value != self.pending.0 && length > 0 {
            self.finish();
            self.pending.0 = value;
        }
        self.pending.1 += length;
    }

    /// Writes values of one bit each as a bit-packed run.
    pub fn bits(&mut self, bitmap: &[u8]) {
        if !bitmap.is_empty() {
            self.finish();
            put_packed_header(self.out, bitmap.len());
            self.out.extend_from_slice(bitmap);
        }
    }

    /// Writes the run that is still open.
    #[inline]
    pub fn finish(&mut self) {
        if self.pending.1 > 0 {
            varint::put(self.out, (std::mem::take(&mut self.pending.1) as u64) << 1);
            self.out.extend(self.pending.0.to_le_bytes());
            self.out.truncate(self.out.len() - (4 - self.value_bytes));
        }
    }
}
