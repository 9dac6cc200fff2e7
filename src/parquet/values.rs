//! The values that can be put in a column.

use std::borrow::Cow;
use std::sync::Arc;

use parquet::basic::Type;

use crate::address::{BinaryAddress, FileOffset, RuntimeAddress};

/// A column's value for each item.
pub enum Values<'a> {
    /// A NULL is 0 in `ints`, and false in `present`.
    Ints {
        physical_type: Type,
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

    pub fn physical_type(&self) -> Type {
        match self {
            Self::Ints { physical_type, .. } => *physical_type,
            Self::Texts(_) => Type::BYTE_ARRAY,
        }
    }

    pub fn has_null(&self) -> bool {
        match self {
            Self::Ints { present, .. } => present.contains(&false),
            Self::Texts(texts) => texts.contains(&None),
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
            Self::Ints { ints, present, .. } => {
                ints.iter().all(|int| *int == ints[0]) && reduce(present) && reduce(ints)
            }
            Self::Texts(texts) => reduce(texts),
        }
    }
}

/// A type that can be put in a column. An unsigned number keeps its bit pattern.
pub trait Cell<'a>: Sized {
    fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a>;
}

#[inline]
fn ints<'a>(physical_type: Type, cells: impl ExactSizeIterator<Item = Option<i64>>) -> Values<'a> {
    let mut present = vec![true; cells.len()];
    let int = |(cell, present): (Option<i64>, &mut bool)| {
        *present = cell.is_some();
        cell.unwrap_or(0)
    };
    let ints = cells.zip(&mut present).map(int).collect();
    Values::Ints {
        physical_type,
        ints,
        present,
    }
}

macro_rules! integer_cells {
    ($($type:ty => $physical:ident |$cell:ident| $value:expr,)*) => {$(
        impl<'a> Cell<'a> for $type {
            #[inline]
            fn values(cells: impl ExactSizeIterator<Item = Option<Self>>) -> Values<'a> {
                ints(Type::$physical, cells.map(|cell| cell.map(|$cell| $value as i64)))
            }
        }
    )*};
}

integer_cells! {
    bool => BOOLEAN |cell| cell,
    u8 => INT32 |cell| cell,
    u16 => INT32 |cell| cell,
    i32 => INT32 |cell| cell,
    // Readers see it as signed, so the statistics must too.
    u32 => INT32 |cell| cell as i32,
    i64 => INT64 |cell| cell,
    u64 => INT64 |cell| cell,
    RuntimeAddress => INT64 |cell| cell.0,
    BinaryAddress => INT64 |cell| cell.0,
    FileOffset => INT64 |cell| cell.0,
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
