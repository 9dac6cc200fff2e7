//! The source line of each instruction that ran.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::names::{Binary, Names, Place, Renamed, Text};
use super::sums::Sum;
use crate::dataset::read::Dataset;
use crate::dataset::read::name::file_name;
use crate::error::Result;
use crate::schema::Table;

/// Address ranges, by their binary and first address.
#[derive(Default)]
pub struct Lines(BTreeMap<(Binary, u64), Range>);

struct Range {
    end: u64,
    file: Text,
    line: i64,
}

impl Sum for Lines {
    fn read(dataset: &Dataset, names: &mut Names) -> Result<Self> {
        let columns = [
            "dso",
            "build_id",
            "executions",
            "address",
            "end_address",
            "file",
            "line",
        ];
        let [executions, address, end_address, file, line]: [usize; 5] = [2, 3, 4, 5, 6];
        let mut ranges = FxHashMap::default();
        dataset.scan(Table::Lines, &columns, |row| {
            if let Some(1..) = row.uint(executions)
                && let (Some(start), Some(end)) = (row.uint(address), row.uint(end_address))
                && let (Some(file), Some(line)) = (row.text(file), row.int(line))
            {
                ranges
                    .entry((names.binary(row, 0), start))
                    .or_insert_with(|| {
                        let file = names.intern(file_name(file));
                        Range { end, file, line }
                    });
            }
            Ok(())
        })?;
        Ok(Self(ranges.into_iter().collect()))
    }

    fn add(&mut self, other: Self, renamed: &Renamed) {
        for ((binary, start), range) in other.0 {
            let file = renamed.text(range.file);
            self.0
                .entry((renamed.binary(binary), start))
                .or_insert(Range { file, ..range });
        }
    }
}

impl Lines {
    /// `demo.c:29`.
    pub fn source(&self, names: &Names, place: Place) -> Option<String> {
        let (binary, address) = (place.function.binary, place.address?);
        let (_, range) = self.0.range((binary, 0)..=(binary, address)).next_back()?;
        (address < range.end).then(|| format!("{}:{}", names.text(range.file), range.line))
    }
}
