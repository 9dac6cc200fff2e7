//! A table of the report, which the terminal and the page both show.

use serde::Serialize;

#[derive(Serialize)]
pub struct Section {
    /// Names it in the page.
    pub id: &'static str,
    pub title: &'static str,
    pub note: String,
    pub columns: &'static [(&'static str, Format)],
    /// The most notable first.
    pub rows: Vec<Vec<Cell>>,
    /// Rows that did not make the cut.
    pub left_out: usize,
}

/// How a column is shown.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Text,
    Count,
    /// A count with its sign.
    Change,
    /// A fraction, in per cent.
    Share,
    /// A fraction, in per cent with its sign.
    Growth,
    Mean,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Empty,
    Text(String),
    Integer(i128),
    Real(f64),
}

impl Cell {
    pub fn ratio(part: impl Into<i128>, whole: u64) -> Self {
        match whole {
            0 => Self::Empty,
            _ => Self::Real(part.into() as f64 / whole as f64),
        }
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::Integer(count.into())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Option<String>> for Cell {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::Empty, Self::Text)
    }
}

/// Adds to a count. Only a damaged file's counts can saturate.
pub fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more);
}

pub fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
