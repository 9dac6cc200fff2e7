//! The report as plain text.

use std::fmt::{self, Display, Formatter};

use super::Report;
use super::section::{Cell, Format, Section};

/// A longer cell, such as a C++ name, overflows its column and does not widen it.
const WIDEST_COLUMN: usize = 48;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}", harmless(&self.title))?;
        writeln!(out, "{}", self.summary)?;
        let mut sections = self.sections.iter();
        sections.try_for_each(|section| write_section(out, section, self.top))
    }
}

fn write_section(out: &mut Formatter, section: &Section, top: usize) -> fmt::Result {
    writeln!(out, "\n{}\n{}", section.title, section.note)?;
    if section.rows.is_empty() {
        return writeln!(out, "  none");
    }
    let columns = section.columns;
    let mut table = vec![Vec::from_iter(columns.iter().map(|c| c.0.to_owned()))];
    let rows = &section.rows[..section.rows.len().min(top)];
    table.extend(rows.iter().map(|row| {
        let cells = row.iter().zip(columns);
        Vec::from_iter(cells.map(|(cell, &(_, format))| cell.shown(format)))
    }));
    let width = |column: usize| {
        let widths = table.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0).min(WIDEST_COLUMN)
    };
    let layout = Vec::from_iter((0..columns.len()).filter_map(|column| {
        let format = columns[column].1;
        let blank = format == Format::Text && rows.iter().all(|r| matches!(r[column], Cell::Empty));
        (!blank).then(|| (column, format, width(column)))
    }));
    for row in &table {
        let cells = layout.iter().map(|&(column, format, width)| match format {
            Format::Text => format!("  {:<width$}", row[column]),
            _ => format!("  {:>width$}", row[column]),
        });
        writeln!(out, "{}", String::from_iter(cells).trim_end())?;
    }
    match section.rows.len() - rows.len() + section.left_out {
        0 => Ok(()),
        more => writeln!(out, "  and {} more (--top)", grouped(more as u64)),
    }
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
fn harmless(text: &str) -> String {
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
