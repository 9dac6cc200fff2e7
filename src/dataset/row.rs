//! One row of a scanned table.

use super::file::{Column, Values};
use super::recording_row::RecordingRow;

/// Names a column of a [`Row`]: by name or, faster, by its position among those scanned.
pub trait Key: Copy {
    fn position(self, columns: &[Column<'_>]) -> Option<usize>;
}

impl Key for usize {
    fn position(self, _: &[Column<'_>]) -> Option<usize> {
        Some(self)
    }
}

impl Key for &str {
    fn position(self, columns: &[Column<'_>]) -> Option<usize> {
        columns.iter().position(|column| column.name == self)
    }
}

/// A getter gives `None` for NULL, and for a column that was not scanned or has another type.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    recording: &'a RecordingRow,
    columns: &'a [Column<'a>],
    index: usize,
}

impl<'a> Row<'a> {
    pub(super) fn new(
        recording: &'a RecordingRow,
        columns: &'a [Column<'a>],
        index: usize,
    ) -> Self {
        Self {
            recording,
            columns,
            index,
        }
    }

    /// The recording that the row belongs to.
    pub fn recording(&self) -> &'a RecordingRow {
        self.recording
    }

    /// An integer of any width, or a timestamp in microseconds.
    #[inline]
    pub fn int(&self, column: impl Key) -> Option<i64> {
        match self.values(column)? {
            Values::Integers(values) => *values.get(self.index)?,
            _ => None,
        }
    }

    /// The 64-bit pattern of an address or count.
    #[inline]
    pub fn uint(&self, column: impl Key) -> Option<u64> {
        self.int(column).map(i64::cast_unsigned)
    }

    pub fn text(&self, column: impl Key) -> Option<&'a str> {
        match self.values(column)? {
            Values::Texts(indices, strings) => strings.get((*indices.get(self.index)?)?),
            _ => None,
        }
    }

    /// What `number` makes of the text. The result is remembered for the column's equal texts, so
    /// a scan must number a column in only one way.
    #[inline]
    pub fn numbered(&self, column: impl Key, number: impl FnOnce(&str) -> u32) -> Option<u32> {
        match self.values(column)? {
            Values::Texts(indices, strings) => strings.number((*indices.get(self.index)?)?, number),
            _ => None,
        }
    }

    pub fn flag(&self, column: impl Key) -> Option<bool> {
        match self.values(column)? {
            Values::Flags(values) => values.get(self.index)?.map(|value| value != 0),
            _ => None,
        }
    }

    /// The elements of a list, or the entries of a map; none if it is NULL. Their columns are in
    /// the schema's order.
    pub fn list<K: Key>(&self, column: K) -> impl Iterator<Item = Row<'a>> + use<'a, K> {
        let (indices, fields) = match self.values(column) {
            Some(Values::List { offsets, fields }) if self.index + 1 < offsets.len() => {
                (offsets[self.index]..offsets[self.index + 1], &fields[..])
            }
            _ => (0..0, &[][..]),
        };
        let recording = self.recording;
        indices.map(move |index| Row::new(recording, fields, index))
    }

    #[inline]
    fn values(&self, column: impl Key) -> Option<&'a Values<'a>> {
        Some(&self.columns.get(column.position(self.columns)?)?.values)
    }
}
