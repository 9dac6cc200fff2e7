//! The report as plain text.

use std::fmt::{self, Display, Formatter};

use super::Report;
use super::section::{Cell, Format, Section, grouped, harmless};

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
