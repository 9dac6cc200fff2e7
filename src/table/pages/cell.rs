//! A column's values, and the dictionary made of them.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::chunk::Extremes;
use crate::address::{BinaryAddress, FileOffset, RuntimeAddress};

/// The code of a NULL.
pub const NULL: u32 = u32::MAX;

/// A column's value for each item.
pub enum Values<'a> {
    /// A NULL is 0 in `ints`, and false in `present`.
    Ints {
        ints: Vec<i64>,
        present: Vec<bool>,
    },
    Texts(Vec<Option<&'a str>>),
}

impl Values<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Ints { ints, .. } => ints.len(),
            Self::Texts(texts) => texts.len(),
        }
    }

    /// Keeps only the first value if all are equal, and says whether they were.
    pub fn reduce_to_constant(&mut self) -> bool {
        fn reduce<T: PartialEq>(values: &mut Vec<T>) -> bool {
            let constant = values.iter().all(|value| *value == values[0]);
            values.truncate(if constant { 1 } else { usize::MAX });
            constant
        }
        match self {
            Self::Ints { ints, present } => {
                ints.iter().all(|int| *int == ints[0]) && reduce(present) && reduce(ints)
            }
            Self::Texts(texts) => reduce(texts),
        }
    }
}

/// What can stand in a column. An unsigned number keeps its bit pattern.
pub trait Cell<'a>: Sized {
    fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a>;
}

#[inline]
fn ints<'a>(cells: impl ExactSizeIterator<Item = Option<i64>>) -> Values<'a> {
    let mut present = vec![true; cells.len()];
    let int = |(cell, present): (Option<i64>, &mut bool)| {
        *present = cell.is_some();
        cell.unwrap_or(0)
    };
    let ints = cells.zip(&mut present).map(int).collect();
    Values::Ints { ints, present }
}

macro_rules! integer_cells {
    ($($type:ty => |$cell:ident| $value:expr,)*) => {$(
        impl<'a> Cell<'a> for $type {
            #[inline]
            fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a> {
                ints(cells.map(|cell| cell.map(|$cell| $value as i64)))
            }
        }
    )*};
}

integer_cells! {
    bool => |cell| cell,
    u8 => |cell| cell,
    u16 => |cell| cell,
    i32 => |cell| cell,
    // Only 32-bit columns hold these, so the sign must be right for their statistics.
    u32 => |cell| cell as i32,
    u64 => |cell| cell,
    RuntimeAddress => |cell| cell.0,
    BinaryAddress => |cell| cell.0,
    FileOffset => |cell| cell.0,
}

impl<'a> Cell<'a> for &'a str {
    fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a> {
        Values::Texts(cells.collect())
    }
}

impl<'a> Cell<'a> for &'a Arc<str> {
    fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a> {
        Values::Texts(cells.map(|cell| cell.map(|text| &**text)).collect())
    }
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    #[inline]
    fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a> {
        T::values(cells.map(Option::flatten))
    }
}

/// The values that are not NULL.
pub fn only_present<'a>(ints: &'a [i64], present: &[bool]) -> Cow<'a, [i64]> {
    match present.contains(&false) {
        true => {
            let (mut kept, mut ints) = (Vec::with_capacity(ints.len()), ints);
            for run in present.chunk_by(|a, b| a == b) {
                let run_ints;
                (run_ints, ints) = ints.split_at(run.len());
                kept.extend_from_slice(if run[0] { run_ints } else { &[] });
            }
            kept.into()
        }
        false => ints.into(),
    }
}

/// Numbers keys in order of first use. Gives the distinct ones, and each one's number.
pub fn number_by_first_use<K: Copy + Eq + Hash>(
    keys: impl Iterator<Item = Option<K>>,
) -> (Vec<K>, Vec<u32>) {
    /// Spares most lists any growth, and costs little to clear.
    const USUAL_KEYS: usize = 1 << 10;
    let room = keys.size_hint().0.min(USUAL_KEYS);
    let mut numbers = FxHashMap::with_capacity_and_hasher(room, FxBuildHasher);
    let (mut distinct, mut last) = (Vec::with_capacity(room), None);
    let number = |key: Option<K>| match (key, last) {
        (None, _) => NULL,
        (Some(key), Some((last, number))) if key == last => number,
        (Some(key), _) => {
            let number = *numbers.entry(key).or_insert_with(|| {
                distinct.push(key);
                distinct.len() as u32 - 1
            });
            last.insert((key, number)).1
        }
    };
    let numbers = keys.map(number).collect();
    (distinct, numbers)
}

pub struct Dictionary<'a> {
    /// In Parquet's PLAIN encoding.
    pub bytes: Vec<u8>,
    pub len: usize,
    pub extremes: Extremes<'a>,
}

impl<'a> Dictionary<'a> {
    /// With each item's code. Only integers can have `duplicates`: one entry for each item.
    pub fn new(
        column: &ColumnDescriptor,
        values: &Values<'a>,
        duplicates: bool,
    ) -> (Self, Vec<u32>) {
        match values {
            Values::Ints { ints, present } if duplicates => {
                let mut entries = 0;
                let code = |&present: &bool| {
                    entries += u32::from(present);
                    if present { entries - 1 } else { NULL }
                };
                (
                    Self::of_ints(column, &only_present(ints, present)),
                    present.iter().map(code).collect(),
                )
            }
            Values::Ints { ints, present } => {
                let (ints, codes) = number_by_first_use(
                    ints.iter()
                        .zip(present)
                        .map(|(int, present)| present.then_some(*int)),
                );
                (Self::of_ints(column, &ints), codes)
            }
            Values::Texts(texts) => {
                let (texts, codes) = number_by_first_use(texts.iter().copied());
                let mut bytes = Vec::new();
                for text in &texts {
                    bytes.extend((text.len() as u32).to_le_bytes());
                    bytes.extend_from_slice(text.as_bytes());
                }
                (
                    Self {
                        bytes,
                        len: texts.len(),
                        extremes: Extremes::of_texts(&texts),
                    },
                    codes,
                )
            }
        }
    }

    fn of_ints(column: &ColumnDescriptor, ints: &[i64]) -> Self {
        let bytes = match column.physical_type() {
            Type::INT32 => ints
                .iter()
                .map(|&int| (int as i32).to_le_bytes())
                .collect::<Vec<_>>()
                .into_flattened(),
            _ => ints
                .iter()
                .map(|int| int.to_le_bytes())
                .collect::<Vec<_>>()
                .into_flattened(),
        };
        Self {
            bytes,
            len: ints.len(),
            extremes: Extremes::of_ints(ints),
        }
    }
}
