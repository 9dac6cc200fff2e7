//! The statistics of a column chunk, by which readers skip row groups.

use parquet::basic::Type;
use parquet::file::statistics::Statistics;

use crate::cpu::vectorised;

/// Longer strings would swell the file's footer, and get no statistics.
const MAX_TEXT_BYTES: usize = 256;

/// The least and the greatest value.
#[derive(Clone, Copy, Default)]
pub struct MinMax<'a> {
    ints: Option<(i64, i64)>,
    texts: Option<(&'a str, &'a str)>,
}

impl<'a> MinMax<'a> {
    pub fn of_ints(ints: &[i64]) -> Self {
        let widen = |(least, greatest): (i64, i64), &int: &i64| (least.min(int), greatest.max(int));
        let ends = vectorised(
            #[inline(always)]
            || ints.iter().fold((i64::MAX, i64::MIN), widen),
        );
        Self {
            ints: Some(ends).filter(|_| !ints.is_empty()),
            texts: None,
        }
    }

    pub fn of_texts(texts: &[&'a str]) -> Self {
        Self {
            ints: None,
            texts: texts.iter().copied().min().zip(texts.iter().copied().max()),
        }
    }

    pub fn statistics(&self, physical_type: Type, nulls: usize) -> Statistics {
        let ((least, greatest), nulls) = (self.ints.unzip(), Some(nulls as u64));
        match physical_type {
            Type::BOOLEAN => Statistics::boolean(
                least.map(|n| n == 1),
                greatest.map(|n| n == 1),
                None,
                nulls,
                false,
            ),
            Type::INT32 => Statistics::int32(
                least.map(|n| n as i32),
                greatest.map(|n| n as i32),
                None,
                nulls,
                false,
            ),
            Type::INT64 => Statistics::int64(least, greatest, None, nulls, false),
            _ => {
                let (least, greatest) = self
                    .texts
                    .filter(|(a, b)| a.len().max(b.len()) <= MAX_TEXT_BYTES)
                    .unzip();
                Statistics::byte_array(
                    least.map(Into::into),
                    greatest.map(Into::into),
                    None,
                    nulls,
                    false,
                )
            }
        }
    }
}
