//! A column's distinct values, and each item's index among them ("Dictionary Encoding").

use std::hash::Hash;

use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;
use rustc_hash::FxHashMap;

use super::statistics::MinMax;
use super::values::{Values, only_present};

/// Stands for NULL among dictionary indices.
pub const NULL: u32 = u32::MAX;

/// Numbers keys in order of first use. Gives the distinct keys, and the number of every key given.
pub fn number_by_first_use<K: Copy + Eq + Hash>(
    keys: impl Iterator<Item = Option<K>>,
) -> (Vec<K>, Vec<u32>) {
    let (mut numbers, mut distinct, mut last) = (FxHashMap::default(), Vec::new(), None);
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
    pub min_max: MinMax<'a>,
}

impl<'a> Dictionary<'a> {
    /// Also gives each item's index. With `duplicates`, integers get an entry for each item even
    /// if some are equal, so that columns of the same items have the same indices.
    pub fn new(
        column: &ColumnDescriptor,
        values: &Values<'a>,
        duplicates: bool,
    ) -> (Self, Vec<u32>) {
        match values {
            Values::Ints { ints, present, .. } if duplicates => {
                let mut entries = 0;
                let index = |&present: &bool| {
                    entries += u32::from(present);
                    if present { entries - 1 } else { NULL }
                };
                (
                    Self::of_ints(column, &only_present(ints, present)),
                    present.iter().map(index).collect(),
                )
            }
            Values::Ints { ints, present, .. } => {
                let (ints, indices) = number_by_first_use(
                    ints.iter()
                        .zip(present)
                        .map(|(int, present)| present.then_some(*int)),
                );
                (Self::of_ints(column, &ints), indices)
            }
            Values::Texts(texts) => {
                let (texts, indices) = number_by_first_use(texts.iter().copied());
                let mut bytes = Vec::new();
                for text in &texts {
                    bytes.extend((text.len() as u32).to_le_bytes());
                    bytes.extend_from_slice(text.as_bytes());
                }
                (
                    Self {
                        bytes,
                        len: texts.len(),
                        min_max: MinMax::of_texts(&texts),
                    },
                    indices,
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
            min_max: MinMax::of_ints(ints),
        }
    }
}
