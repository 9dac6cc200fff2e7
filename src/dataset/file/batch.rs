//! The decoded values of some rows.

use std::cell::Cell;

/// A column of a table, or a field of a list's elements.
pub struct Column<'a> {
    pub name: &'a str,
    pub values: Values<'a>,
}

/// One for each row. `None` is NULL.
pub enum Values<'a> {
    /// A nullable column that the file lacks.
    Absent,
    Integers(&'a [Option<i64>]),
    /// As 0 and 1.
    Flags(&'a [Option<i64>]),
    /// Indices in the strings.
    Texts(&'a [Option<i64>], &'a Strings),
    /// Row `n` has the elements from `offsets[n]` up to `offsets[n + 1]`.
    List {
        offsets: &'a [usize],
        fields: Vec<Column<'a>>,
    },
}

/// A column's dictionary.
#[derive(Default)]
pub struct Strings {
    text: String,
    entries: Vec<Entry>,
}

struct Entry {
    start: usize,
    end: usize,
    /// What the scan's visitor has numbered it.
    number: Cell<Option<u32>>,
}

impl Strings {
    pub fn with_capacity(bytes: usize, strings: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            entries: Vec::with_capacity(strings),
        }
    }

    pub fn push(&mut self, text: &str) {
        let start = self.text.len();
        self.text.push_str(text);
        self.entries.push(Entry {
            start,
            end: self.text.len(),
            number: Cell::new(None),
        });
    }

    /// For another scan, which may number them in another way.
    pub fn forget_numbers(&mut self) {
        (self.entries.iter_mut()).for_each(|entry| entry.number.set(None));
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: i64) -> Option<&str> {
        let entry = self.entries.get(index as usize)?;
        Some(&self.text[entry.start..entry.end])
    }

    /// Calls `number` only the first time that it is asked for this string.
    #[inline]
    pub fn number(&self, index: i64, number: impl FnOnce(&str) -> u32) -> Option<u32> {
        let entry = self.entries.get(index as usize)?;
        Some(
            entry
                .number
                .get()
                .unwrap_or_else(|| self.first_number(entry, number)),
        )
    }

    #[cold]
    fn first_number(&self, entry: &Entry, number: impl FnOnce(&str) -> u32) -> u32 {
        let number = number(&self.text[entry.start..entry.end]);
        entry.number.set(Some(number));
        number
    }
}
