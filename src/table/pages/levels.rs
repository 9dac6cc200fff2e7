//! Parquet's hybrid of run-length encoding and bit-packing, and the levels that it holds: which
//! values are NULL, and where lists begin.

use parquet::schema::types::ColumnDescriptor;

use crate::varint;

/// A run of equal bytes in a bitmap pays for its header from this length on.
const SHORTEST_BYTE_RUN: usize = 8;

/// Bit-packed values come in groups of this many.
pub const GROUP_VALUES: u32 = 8;
/// The header of a value that is not repeated.
pub const RUN_OF_ONE: u8 = 1 << 1;

/// Announces that many groups of bit-packed values.
pub fn put_packed_header(out: &mut Vec<u8>, groups: usize) {
    varint::put(out, (groups as u64) << 1 | 1);
}

/// Writes runs, joining equal neighbours.
pub struct Hybrid<'a> {
    out: &'a mut Vec<u8>,
    value_bytes: usize,
    pending: (u32, usize),
}

impl<'a> Hybrid<'a> {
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

    #[inline]
    pub fn finish(&mut self) {
        if self.pending.1 > 0 {
            varint::put(self.out, (std::mem::take(&mut self.pending.1) as u64) << 1);
            self.out.extend(self.pending.0.to_le_bytes());
            self.out.truncate(self.out.len() - (4 - self.value_bytes));
        }
    }
}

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
pub enum Presence {
    All(usize),
    Runs(Vec<(bool, usize)>),
    Bits {
        bitmap: Vec<u8>,
        len: usize,
        present: usize,
    },
}

/// How a list column's elements are shared out: each length, `None` for NULL, and its rows.
#[derive(Default)]
pub struct Lists(Vec<(Option<u32>, usize)>);

impl Lists {
    pub fn push(&mut self, length: Option<u32>, rows: usize) {
        match self.0.last_mut() {
            Some(last) if last.0 == length => last.1 += rows,
            _ => self.0.push((length, rows)),
        }
    }

    pub fn of(lengths: impl Iterator<Item = usize>) -> Self {
        Self(lengths.map(|length| (Some(length as u32), 1)).collect())
    }
}

impl Presence {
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

    /// All values, and those present.
    pub fn counts(&self) -> (usize, usize) {
        match self {
            Self::All(len) => (*len, *len),
            Self::Runs(runs) => runs.iter().fold((0, 0), |(len, present), &(set, n)| {
                (len + n, present + n * usize::from(set))
            }),
            Self::Bits { len, present, .. } => (*len, *present),
        }
    }

    /// Starts a page, and gives its number of levels and how many of them hold no value.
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
            let mut repetition = Hybrid::new(page, 1);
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
        let top = column.max_def_level() as u32;
        let empty = top - 1 - u32::from(column.self_type().is_optional());
        let mut flags = self.flags();
        let mut without_elements = 0;
        with_length(page, |page| {
            let mut definition = Hybrid::new(page, u32::BITS - top.leading_zeros());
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

    fn put_flat(&self, page: &mut Vec<u8>) {
        let mut hybrid = Hybrid::new(page, 1);
        match self {
            Self::All(len) => hybrid.run(1, *len),
            Self::Runs(runs) => runs
                .iter()
                .for_each(|&(set, length)| hybrid.run(set.into(), length)),
            Self::Bits { bitmap, len, .. } => {
                let (whole, mut start, mut packed_from) = (len / 8, 0, 0);
                while let Some(window) = bitmap[..whole].get(start..start + SHORTEST_BYTE_RUN) {
                    if window != [0xff; SHORTEST_BYTE_RUN] && window != [0; SHORTEST_BYTE_RUN] {
                        start += SHORTEST_BYTE_RUN;
                        continue;
                    }
                    put_packed(&mut hybrid, &bitmap[packed_from..start]);
                    let windows = bitmap[start..whole].as_chunks::<SHORTEST_BYTE_RUN>().0;
                    let bytes = SHORTEST_BYTE_RUN
                        * windows
                            .iter()
                            .take_while(|next| *next == &windows[0])
                            .count();
                    hybrid.run((window[0] & 1).into(), 8 * bytes);
                    start += bytes;
                    packed_from = start;
                }
                put_packed(&mut hybrid, &bitmap[packed_from..]);
            }
        }
        hybrid.finish();
    }
}

fn put_packed(hybrid: &mut Hybrid<'_>, bitmap: &[u8]) {
    if !bitmap.is_empty() {
        hybrid.finish();
        put_packed_header(hybrid.out, bitmap.len());
        hybrid.out.extend_from_slice(bitmap);
    }
}

fn with_length(page: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = page.len();
    page.extend([0; 4]);
    body(page);
    let length = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
