//! A binary's source lines and inlined calls, from its DWARF.
//!
//! Both steps divide among threads: `read` takes a share of the compilation units, and `table`
//! gives a stretch of the rows.

mod conditionals;
mod files;
mod inlined;
mod names;
mod read;
mod table;
mod units;

pub use read::{LineReader, ShareLines};
pub use table::{LineRange, LineTable};

use super::{Binary, Edits};

impl Binary {
    /// `None` if it has no lines.
    pub fn line_reader(&self) -> Option<LineReader<'_>> {
        LineReader::open(&self.content)
    }

    /// Visits the lines of the unpatched code in order of address, on this thread.
    pub fn lines(&self, visit: &mut dyn FnMut(&LineRange)) {
        let mut lines = ShareLines::default();
        if let Some(reader) = self.line_reader() {
            (reader.shares()).for_each(|share| lines.append(reader.read(&share)));
        }
        let table = LineTable::new(self, lines, &Edits::default());
        table.visit(0..table.rows(), |range| visit(&range));
    }
}
