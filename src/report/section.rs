//! A table of the report, which the terminal, `--json` and the page all show.

use serde::Serialize;

use crate::profile::{Function, Place, SourceLine};

pub struct Section {
    /// Names it in the page and in JSON.
    pub id: &'static str,
    pub title: &'static str,
    pub note: String,
    pub columns: &'static [(&'static str, Format)],
    /// The most notable first.
    pub rows: Vec<Vec<Cell>>,
    /// Rows that did not make the cut.
    pub left_out: usize,
    /// With no rows, it is left out of the text and the page.
    is_optional: bool,
    /// It has this many rows printed, if that is more than `--top`.
    min_rows: usize,
}

impl Section {
    pub fn new(
        id: &'static str,
        title: &'static str,
        note: impl Into<String>,
        columns: &'static [(&'static str, Format)],
        rows: Vec<Vec<Cell>>,
    ) -> Self {
        Self {
            id,
            title,
            note: note.into(),
            columns,
            rows,
            left_out: 0,
            is_optional: false,
            min_rows: 0,
        }
    }

    /// Its rows are the first of this many.
    pub fn out_of(mut self, all: usize) -> Self {
        self.left_out = all - self.rows.len();
        self
    }

    pub fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    pub fn showing_at_least(mut self, rows: usize) -> Self {
        self.min_rows = rows;
        self
    }

    pub fn is_shown(&self) -> bool {
        !(self.is_optional && self.rows.is_empty())
    }

    /// The first `top` rows, and the number of all others.
    pub fn first(&self, top: usize) -> (&[Vec<Cell>], usize) {
        let count = self.rows.len().min(top.max(self.min_rows));
        let (first, rest) = self.rows.split_at(count);
        (first, rest.len() + self.left_out)
    }
}

/// How a column is shown.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Text,
    Count,
    /// A number that is a name, so its digits are not grouped.
    Id,
    /// A count with its sign.
    Change,
    /// A fraction, in per cent.
    Share,
    /// A fraction, in per cent with its sign.
    Growth,
    Mean,
}

#[derive(Clone)]
pub enum Cell {
    Empty,
    Text(String),
    Integer(i128),
    Real(f64),
    /// The growth of something that the baseline lacks.
    New,
    Name(Name),
}

/// Names some code.
#[derive(Clone)]
pub struct Name {
    /// May be shortened.
    pub text: String,
    /// Such as `+0x1c`.
    pub suffix: String,
    pub link: Option<Link>,
}

/// Where a name leads in the page.
#[derive(Clone, Copy)]
pub enum Link {
    Function(Function),
    Place(Place, Option<SourceLine>),
}

impl Cell {
    pub fn name(text: impl Into<String>, link: Option<Link>) -> Self {
        let (text, suffix) = (text.into(), String::new());
        Self::Name(Name { text, suffix, link })
    }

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

impl From<Option<u64>> for Cell {
    fn from(count: Option<u64>) -> Self {
        count.map_or(Self::Empty, Self::from)
    }
}

impl From<Option<i64>> for Cell {
    fn from(id: Option<i64>) -> Self {
        id.map_or(Self::Empty, |id| Self::Integer(id.into()))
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

impl Cell {
    pub(super) fn shown(&self, format: Format) -> String {
        match (self, format) {
            (Self::Empty, _) => "-".to_owned(),
            (Self::New, _) => "new".to_owned(),
            (Self::Text(text), _) => harmless(text),
            (Self::Name(name), _) => harmless(&name.text) + &name.suffix,
            (&Self::Integer(change @ 1..), Format::Change) => format!("+{}", grouped(change)),
            (Self::Integer(id), Format::Id) => id.to_string(),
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

pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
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
