//! The report as plain text.

use super::Report;
use super::section::{Cell, Format, Section, grouped, harmless};
use crate::spelling::shortened;

/// A longer cell overflows its column and does not widen it.
const WIDEST_COLUMN: usize = 48;
/// The width of a name in the last column, which pushes nothing aside.
const WIDEST_NAME: usize = 80;

struct Printer {
    text: String,
    top: usize,
    full_names: bool,
    has_shortened: bool,
}

impl Report {
    pub fn text(&self, full_names: bool) -> String {
        let heading = [&self.title].into_iter().chain(&self.summary);
        text_of(
            heading.chain(&self.warning),
            &self.sections,
            self.top,
            full_names,
        )
    }
}

/// The lines of a heading, and the first `top` rows of each table.
pub fn text_of<'a>(
    heading: impl Iterator<Item = &'a String>,
    sections: &[Section],
    top: usize,
    full_names: bool,
) -> String {
    let mut printer = Printer {
        text: heading.map(|line| harmless(line) + "\n").collect(),
        top,
        full_names,
        has_shortened: false,
    };
    for section in sections.iter().filter(|section| section.is_shown()) {
        printer.section(section);
    }
    if printer.has_shortened {
        printer.text += "\nNames with … are shortened. --full-names prints them whole.\n";
    }
    printer.text
}

impl Printer {
    fn section(&mut self, section: &Section) {
        self.text += &format!("\n{}\n{}\n", section.title, section.note);
        let (columns, (rows, more)) = (section.columns, section.first(self.top));
        if rows.is_empty() {
            return self.text += "  none\n";
        }
        let mut table = vec![Vec::from_iter(columns.iter().map(|c| c.0.to_owned()))];
        for row in rows {
            let cell =
                |index: usize| self.cell(&row[index], columns[index].1, index + 1 == row.len());
            table.push((0..row.len()).map(cell).collect());
        }
        let width = |column: usize| {
            let widths = table.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let layout = Vec::from_iter((0..columns.len()).filter_map(|column| {
            let format = columns[column].1;
            let blank =
                format == Format::Text && rows.iter().all(|r| matches!(r[column], Cell::Empty));
            (!blank).then(|| (column, format, width(column)))
        }));
        for row in &table {
            let cells = layout.iter().map(|&(column, format, width)| match format {
                Format::Text => format!("  {:<width$}", row[column]),
                _ => format!("  {:>width$}", row[column]),
            });
            self.text += String::from_iter(cells).trim_end();
            self.text += "\n";
        }
        if more > 0 {
            self.text += &format!("  and {} more (--top)\n", grouped(more as u64));
        }
    }

    fn cell(&mut self, cell: &Cell, format: Format, is_last: bool) -> String {
        match cell {
            Cell::Name(name) if !self.full_names => {
                let width = if is_last { WIDEST_NAME } else { WIDEST_COLUMN };
                let short = shortened(&name.text, width - name.suffix.len());
                self.has_shortened |= short != name.text;
                harmless(&short) + &name.suffix
            }
            _ => cell.shown(format),
        }
    }
}
