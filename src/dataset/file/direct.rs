//! Decodes a small column chunk in one go, if its pages are of the kinds that `convert` writes.
//!
//! The `parquet` crate's column reader takes longer to set up than a small chunk takes to decode.
//! Whatever is unusual or damaged gives `None` here, and is left to that reader. The formats are
//! in [Encodings.md](https://github.com/apache/parquet-format/blob/master/Encodings.md).

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

/// A chunk with more values than this, NULLs included, is not small.
pub const MAX_VALUES: usize = 1 << 17;

#[derive(Default)]
pub struct Decoded {
    /// Each is empty if the column has no such levels.
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    /// Those that are not NULL.
    pub values: Vec<i64>,
    dictionary: Vec<i64>,
}

impl Decoded {
    /// `physical` is the type of the values in the pages.
    pub fn fill<'a>(
        &mut self,
        column: &ColumnDescriptor,
        physical: Physical,
        pages: impl Iterator<Item = &'a Page>,
    ) -> Option<()> {
        self.definitions.clear();
        self.repetitions.clear();
        self.values.clear();
        self.dictionary.clear();
        let mut room = MAX_VALUES;
        for page in pages {
            let count = page.num_values() as usize;
            match page {
                Page::DictionaryPage {
                    buf,
                    encoding: Encoding::PLAIN,
                    ..
                } if self.dictionary.is_empty() => {
                    plain(buf, physical, count, &mut self.dictionary)?
                }
                Page::DataPage {
                    buf,
                    encoding,
                    def_level_encoding: Encoding::RLE,
                    rep_level_encoding: Encoding::RLE,
                    ..
                } => {
                    room = room.checked_sub(count)?;
                    self.data_page(buf, (column, physical, *encoding), count)?;
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn data_page(
        &mut self,
        mut bytes: &[u8],
        (column, physical, encoding): (&ColumnDescriptor, Physical, Encoding),
        count: usize,
    ) -> Option<()> {
        let (known, present) = (self.definitions.len(), column.max_def_level());
        levels(
            &mut bytes,
            column.max_rep_level(),
            count,
            &mut self.repetitions,
        )?;
        levels(&mut bytes, present, count, &mut self.definitions)?;
        let nulls = self.definitions[known..]
            .iter()
            .map(|&level| u32::from(level != present));
        let count = count - nulls.sum::<u32>() as usize;
        let (known, values) = (self.values.len(), &mut self.values);
        match (encoding, physical) {
            _ if count == 0 => {}
            (Encoding::PLAIN, _) => plain(bytes, physical, count, values)?,
            (Encoding::RLE_DICTIONARY, _) if self.dictionary.len() == 1 => {
                values.resize(known + count, self.dictionary[0]);
            }
            (Encoding::RLE_DICTIONARY, _) => {
                let width = bytes.split_off_first()?;
                hybrid(bytes, (*width).into(), count, values, |index| index as i64)?;
                for value in &mut values[known..] {
                    *value = *self.dictionary.get(*value as usize)?;
                }
            }
            (Encoding::DELTA_BINARY_PACKED, Physical::INT64) => delta(bytes, count, values)?,
            (Encoding::DELTA_BINARY_PACKED, Physical::INT32) => {
                delta(bytes, count, values)?;
                (values[known..].iter_mut()).for_each(|value| *value = (*value as i32).into());
            }
            _ => return None,
        }
        Some(())
    }
}

fn levels(bytes: &mut &[u8], max: i16, count: usize, out: &mut Vec<i16>) -> Option<()> {
    if max == 0 {
        return Some(());
    }
    let (length, rest) = bytes.split_first_chunk()?;
    let (runs, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    hybrid(runs, max.ilog2() as usize + 1, count, out, |level| {
        level as i16
    })
}

fn plain(bytes: &[u8], physical: Physical, count: usize, out: &mut Vec<i64>) -> Option<()> {
    match physical {
        Physical::BOOLEAN => out.extend(unpacked(bytes, 1, count)?.map(u64::cast_signed)),
        Physical::INT32 => {
            let words = bytes.as_chunks().0.get(..count)?.iter();
            out.extend(words.map(|word| i64::from(i32::from_le_bytes(*word))));
        }
        Physical::INT64 => {
            let words = bytes.as_chunks().0.get(..count)?.iter();
            out.extend(words.map(|word| i64::from_le_bytes(*word)));
        }
        _ => return None,
    }
    Some(())
}

/// The "Run Length Encoding / Bit-Packing Hybrid".
fn hybrid<T: Clone>(
    mut bytes: &[u8],
    width: usize,
    mut left: usize,
    out: &mut Vec<T>,
    convert: impl Fn(u64) -> T,
) -> Option<()> {
    out.reserve(left);
    while left > 0 {
        let header = varint(&mut bytes)?;
        let length = usize::try_from(header >> 1)
            .ok()
            .filter(|&it| it <= MAX_VALUES)?;
        let (count, size) = match header & 1 {
            0 => (length.min(left), width.div_ceil(8)),
            _ => ((8 * length).min(left), length * width),
        };
        if header & 1 == 0 {
            let value = unpacked(bytes, width, 1)?.next()?;
            out.resize(out.len() + count, convert(value));
        } else {
            out.extend(unpacked(bytes, width, count)?.map(&convert));
        }
        (bytes, left) = (&bytes[size.min(bytes.len())..], left - count);
    }
    Some(())
}

/// "Delta Encoding": blocks of a least difference, and miniblocks of what each adds to that.
fn delta(mut bytes: &[u8], count: usize, out: &mut Vec<i64>) -> Option<()> {
    let mut size = || {
        usize::try_from(varint(&mut bytes)?)
            .ok()
            .filter(|it| (1..=MAX_VALUES).contains(it))
    };
    let (block, miniblocks, stated) = (size()?, size()?, size()?);
    let each =
        Some(block / miniblocks).filter(|&each| each > 0 && each % 32 == 0 && stated == count)?;
    let mut value = zigzag(&mut bytes)?;
    out.reserve(count);
    out.push(value);
    let mut left = count - 1;
    while left > 0 {
        let least = zigzag(&mut bytes)?;
        for &width in bytes.split_off(..miniblocks)? {
            let (width, count) = (usize::from(width), each.min(left));
            out.extend(unpacked(bytes, width, count)?.map(|more| {
                value = value.wrapping_add(least).wrapping_add_unsigned(more);
                value
            }));
            (bytes, left) = (&bytes[(each / 8 * width).min(bytes.len())..], left - count);
            if left == 0 {
                break;
            }
        }
    }
    Some(())
}

/// `count` numbers of `width` bits each, lowest bits first.
#[inline]
fn unpacked(bytes: &[u8], width: usize, count: usize) -> Option<impl Iterator<Item = u64>> {
    if width > 64 || (count * width).div_ceil(8) > bytes.len() {
        return None;
    }
    let mask = ((1_u128 << width) - 1) as u64;
    Some((0..count).map(move |index| {
        let (rest, shift) = (&bytes[index * width / 8..], index * width % 8);
        match rest.first_chunk() {
            Some(word) if width <= 56 => u64::from_le_bytes(*word) >> shift & mask,
            Some(word) if rest.len() > 8 => {
                let word = u128::from(u64::from_le_bytes(*word)) | u128::from(rest[8]) << 64;
                (word >> shift) as u64 & mask
            }
            _ => {
                let word = rest.iter().rev();
                (word.fold(0, |word, &byte| word << 8 | u128::from(byte)) >> shift) as u64 & mask
            }
        }
    }))
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|number| (number >> 1).cast_signed() ^ -(number & 1).cast_signed())
}
