//! `--min-length`: which calls are long enough to be exported.

use std::str::FromStr;

use crate::dataset::read::Row;
use crate::profile::Unit;

/// Each suffix, its unit, and how many of that it stands for.
const SUFFIXES: [(&str, Unit, f64); 8] = [
    ("ns", Unit::Nanoseconds, 1.0),
    ("us", Unit::Nanoseconds, 1e3),
    ("µs", Unit::Nanoseconds, 1e3),
    ("ms", Unit::Nanoseconds, 1e6),
    ("s", Unit::Nanoseconds, 1e9),
    ("t", Unit::Ticks, 1.0),
    ("c", Unit::Cycles, 1.0),
    ("i", Unit::Instructions, 1.0),
];

#[derive(Clone, Copy)]
pub struct MinLength {
    pub length: u64,
    pub unit: Unit,
}

impl MinLength {
    /// Those that the export does not read anyway.
    pub fn columns(self) -> &'static [&'static str] {
        match self.unit {
            Unit::Ticks => &["start_ticks", "end_ticks"],
            Unit::Cycles => &["cycles"],
            Unit::Nanoseconds | Unit::Instructions => &[],
        }
    }

    /// The length of a row of `calls`, if the trace gives it in this unit.
    pub fn measure(self, row: &Row<'_>) -> Option<u64> {
        let between =
            |start: &str, end: &str| Some(row.uint(end)?.saturating_sub(row.uint(start)?));
        match self.unit {
            Unit::Nanoseconds => between("start_time", "end_time"),
            Unit::Ticks => between("start_ticks", "end_ticks"),
            Unit::Cycles => row.uint("cycles"),
            Unit::Instructions => row.uint("total_instructions"),
        }
    }
}

impl FromStr for MinLength {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |&(suffix, unit, scale): &(&str, Unit, f64)| {
            let number = text
                .trim()
                .strip_suffix(suffix)?
                .trim()
                .parse::<f64>()
                .ok()?;
            let length = (number * scale).round() as u64;
            (number.is_finite() && number >= 0.0).then_some(Self { length, unit })
        };
        SUFFIXES.iter().find_map(parse).ok_or(
            "write a number and its unit: 500ns, 20us, 1.5ms or 2s, or else 1000i for \
             instructions, 1000t for ticks or 1000c for cycles",
        )
    }
}
