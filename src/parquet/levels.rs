//! Definition levels, which say which values are NULL, and repetition levels, which say where lists
//! begin ("Nested Encoding" in the README of Parquet's specification).

use parquet::schema::types::ColumnDescriptor;

use super::rle::RleWriter;

/// A run of equal bytes in a bitmap pays for its header from this length on.
const MIN_BYTE_RUN: usize = 8;

/// Packs runs of equal bits, lowest bit first.
pub fn bitmap(runs: impl Iterator<Item = (bool, usize)>) -> Vec<u8> {
    let (mut bytes, mut bits) = (Vec::new(), 0_usize);
    for (set, length) in runs {
        if let Some(last) = bytes.last_mut().filter(|_| bits % 8 != 0) {
            let above = 0xff_u8 << (bits % 8);
            *last = if set { *last | above } else { *last & !above };
        }
        bits += length;
        bytes.resize(bits.div_ceil(8), if set { 0xff } else { 0 });
    }
    bytes
}

/// Which of a column's values are not NULL.
pub enum DefinitionLevels {
    All(usize),
    Runs(Vec<(bool, usize)>),
    Bits {
        bitmap: Vec<u8>,
        len: usize,
        present: usize,
    },
}

/// The lengths of a column's lists, as runs: a length (`None` for NULL), and how many rows have it.
#[derive(Default)]
pub struct Lists(Vec<(Option<u32>, usize)>);

impl Lists {
    pub fn push(&mut self, length: Option<u32>, rows: usize) {
        match self.0.last_mut() {
            Some(last) if last.0 == length => last.1 += rows,
            _ => self.0.push((length, rows)),
        }
    }

    /// The number of rows, and of elements in all of them.
    pub fn counts(&self) -> (usize, usize) {
        self.0
            .iter()
            .fold((0, 0), |(all, elements), &(length, rows)| {
                (all + rows, elements + rows * length.unwrap_or(0) as usize)
            })
    }

    pub fn of(lengths: impl Iterator<Item = usize>) -> Self {
        Self(lengths.map(|length| (Some(length as u32), 1)).collect())
    }
}

impl DefinitionLevels {
    pub fn of(flags: impl ExactSizeIterator<Item = bool>, present: usize) -> Self {
        let len = flags.len();
        if len == present {
            return Self::All(len);
        }
        let mut bitmap = vec![0; len.div_ceil(8)];
        flags
            .enumerate()
            .for_each(|(index, set)| bitmap[index / 8] |= u8::from(set) << (index % 8));
        Self::Bits {
            bitmap,
            len,
            present,
        }
    }

    pub fn of_runs(runs: impl Iterator<Item = (bool, usize)>) -> Self {
        let (mut joined, mut last) = (Vec::new(), (true, 0));
        for (set, length) in runs {
            if set != last.0 {
                joined.push(std::mem::replace(&mut last, (set, 0)));
            }
            last.1 += length;
        }
        joined.push(last);
        Self::Runs(joined)
    }

    /// The number of values, and how many of them are not NULL.
    pub fn counts(&self) -> (usize, usize) {
        match self {
            Self::All(len) => (*len, *len),
            Self::Runs(runs) => runs.iter().fold((0, 0), |(len, present), &(set, n)| {
                (len + n, present + n * usize::from(set))
            }),
            Self::Bits { len, present, .. } => (*len, *present),
        }
    }

    /// Writes the levels that start a page. Gives their number, and how many have no value.
    pub fn put_levels(
        &self,
        column: &ColumnDescriptor,
        lists: Option<&Lists>,
        page: &mut Vec<u8>,
    ) -> (usize, usize) {
        let (len, present) = self.counts();
        let Some(Lists(lists)) = lists else {
            if column.max_def_level() > 0 {
                with_length(page, |page| self.put_flat(page));
            }
            return (len, len - present);
        };
        with_length(page, |page| {
            let mut repetition = RleWriter::new(page, 1);
            for &(length, rows) in lists {
                match length {
                    None | Some(0 | 1) => repetition.run(0, rows),
                    Some(length) => (0..rows).for_each(|_| {
                        repetition.run(0, 1);
                        repetition.run(1, length as usize - 1);
                    }),
                }
            }
            repetition.finish();
        });
        // The definition levels of an element that has a value, and of an empty list.
        let top = column.max_def_level() as u32;
        let empty = top - 1 - u32::from(column.self_type().is_optional());
        let has_null_list = || {
            lists
                .iter()
                .any(|&(length, rows)| length.is_none() && rows > 0)
        };
        assert!(
            empty > 0 || !has_null_list(),
            "{} cannot be NULL",
            column.path()
        );
        let mut flags = self.flags();
        let mut without_elements = 0;
        with_length(page, |page| {
            let mut definition = RleWriter::new(page, u32::BITS - top.leading_zeros());
            for &(length, rows) in lists {
                match length.map(|length| length as usize * rows) {
                    None => definition.run(0, rows),
                    Some(0) => definition.run(empty, rows),
                    Some(elements) if len == present => definition.run(top, elements),
                    Some(elements) => flags
                        .by_ref()
                        .take(elements)
                        .for_each(|set| definition.run(top - u32::from(!set), 1)),
                }
                without_elements += if length.unwrap_or(0) == 0 { rows } else { 0 };
            }
            definition.finish();
        });
        (len + without_elements, len + without_elements - present)
    }

    fn flags(&self) -> Box<dyn Iterator<Item = bool> + '_> {
        match self {
            Self::All(len) => Box::new(std::iter::repeat_n(true, *len)),
            Self::Runs(runs) => Box::new(
                runs.iter()
                    .flat_map(|&(set, length)| std::iter::repeat_n(set, length)),
            ),
            Self::Bits { bitmap, len, .. } => {
                Box::new((0..*len).map(|index| bitmap[index / 8] >> (index % 8) & 1 == 1))
            }
        }
    }

    /// The definition levels of a column that is in no list: 1 for a value and 0 for NULL.
    fn put_flat(&self, page: &mut Vec<u8>) {
        let mut rle = RleWriter::new(page, 1);
        match self {
            Self::All(len) => rle.run(1, *len),
            Self::Runs(runs) => runs
                .iter()
                .for_each(|&(set, length)| rle.run(set.into(), length)),
            Self::Bits { bitmap, len, .. } => {
                let (whole, mut start, mut packed_from) = (len / 8, 0, 0);
                while let Some(window) = bitmap[..whole].get(start..start + MIN_BYTE_RUN) {
                    if window != [0xff; MIN_BYTE_RUN] && window != [0; MIN_BYTE_RUN] {
                        start += MIN_BYTE_RUN;
                        continue;
                    }
                    rle.bits(&bitmap[packed_from..start]);
                    let windows = bitmap[start..whole].as_chunks::<MIN_BYTE_RUN>().0;
                    let bytes = MIN_BYTE_RUN
                        * windows
                            .iter()
                            .take_while(|next| *next == &windows[0])
                            .count();
                    rle.run((window[0] & 1).into(), 8 * bytes);
                    start += bytes;
                    packed_from = start;
                }
                rle.bits(&bitmap[packed_from..]);
            }
        }
        rle.finish();
    }
}

/// In a version 1 page, each kind of level comes after its length in bytes.
fn with_length(page: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = page.len();
    page.extend([0; 4]);
    body(page);
    let length = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
