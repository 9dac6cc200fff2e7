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

impl Cell {
    pub(super) fn shown(&self, format: Format) -> String {
        match (self, format) {
            (Self::Empty, _) => "-".to_owned(),
            (Self::Text(text), _) => harmless(text),
            (&Self::Integer(change @ 1..), Format::Change) => format!("+{}", grouped(change)),
            (&Self::Integer(count), _) => grouped(count),
            (Self::Real(share), Format::Share) => format!("{:.1}%", share * 100.0),
            (Self::Real(growth), Format::Growth) => format!("{:+.1}%", growth * 100.0),
            (Self::Real(mean), _) => format!("{mean:.1}"),
        }
    }
}

/// `1,234,567`.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let mut text = number.unsigned_abs().to_string();
    for position in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    if number < 0 { format!("-{text}") } else { text }
}

/// Escapes what would move a terminal's cursor or reverse the direction of its text.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let directional = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || directional {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_are_grouped_in_threes() {
        let shown = [0, 999, 1000, -123_456, 1_234_567].map(super::grouped);
        assert_eq!(shown, ["0", "999", "1,000", "-123,456", "1,234,567"]);
    }
}
