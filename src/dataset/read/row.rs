//! One row of a scanned table.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};

use super::recording::RecordingRow;

/// Names a column of a [`Row`]: by name or, faster, by its position among those scanned.
pub trait Column: Copy {
    fn position(self, fields: &Fields) -> Option<usize>;
}

impl Column for usize {
    fn position(self, _: &Fields) -> Option<usize> {
        Some(self)
    }
}

impl Column for &str {
    fn position(self, fields: &Fields) -> Option<usize> {
        fields.iter().position(|field| field.name() == self)
    }
}

/// A getter gives `None` for NULL, and for a column that was not scanned or has another type.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) recording: &'a RecordingRow,
    pub(super) fields: &'a Fields,
    pub(super) columns: &'a [ArrayRef],
    pub(super) index: usize,
}

impl<'a> Row<'a> {
    /// The recording that the row belongs to.
    pub fn recording(&self) -> &'a RecordingRow {
        self.recording
    }

    /// An integer of any width.
    pub fn int(&self, column: impl Column) -> Option<i64> {
        let (array, index) = (self.array(column)?, self.index);
        match array.data_type() {
            DataType::Int64 => Some(array.as_primitive::<Int64Type>().value(index)),
            DataType::Int32 => Some(array.as_primitive::<Int32Type>().value(index).into()),
            DataType::Int8 => Some(array.as_primitive::<Int8Type>().value(index).into()),
            _ => None,
        }
    }

    /// The 64-bit pattern of an address or count.
    pub fn uint(&self, column: impl Column) -> Option<u64> {
        self.int(column).map(i64::cast_unsigned)
    }

    pub fn text(&self, column: impl Column) -> Option<&'a str> {
        Some(
            self.array(column)?
                .as_string_opt::<i32>()?
                .value(self.index),
        )
    }

    pub fn flag(&self, column: impl Column) -> Option<bool> {
        Some(self.array(column)?.as_boolean_opt()?.value(self.index))
    }

    /// The elements of a list; none if it is NULL. Their columns are in the schema's order.
    pub fn list<C: Column>(&self, column: C) -> impl Iterator<Item = Row<'a>> + use<'a, C> {
        let elements = self.array(column).and_then(|array| {
            let list = array.as_list_opt::<i32>()?;
            let values = list.values().as_struct_opt()?;
            let offset = |index| usize::try_from(*list.value_offsets().get(index)?).ok();
            let indices = offset(self.index)?..offset(self.index + 1)?.min(values.len());
            let recording = self.recording;
            Some(indices.map(move |index| Row {
                recording,
                fields: values.fields(),
                columns: values.columns(),
                index,
            }))
        });
        elements.into_iter().flatten()
    }

    fn array(&self, column: impl Column) -> Option<&'a dyn Array> {
        let array = self.columns.get(column.position(self.fields)?)?;
        (self.index < array.len() && array.is_valid(self.index)).then_some(array.as_ref())
    }
}

impl RecordingRow {
    pub(super) const COLUMNS: &[&str] = &[
        "path",
        "format",
        "host",
        "command_line",
        "options",
        "time_source",
        "instructions",
        "branches",
        "gaps",
        "decoded_bytes",
        "undecoded_bytes",
    ];

    pub(super) fn read(row: &Row) -> Self {
        let text = |column| row.text(column).map(str::to_owned);
        let count = |column| row.uint(column).unwrap_or(0);
        Self {
            recording: row.recording().recording.clone(),
            path: text("path").unwrap_or_default(),
            format: text("format").unwrap_or_default(),
            host: text("host"),
            command_line: text("command_line"),
            options: text("options").unwrap_or_default(),
            time_source: text("time_source").unwrap_or_default(),
            instructions: count("instructions"),
            branches: count("branches"),
            gaps: count("gaps"),
            decoded_bytes: count("decoded_bytes"),
            undecoded_bytes: count("undecoded_bytes"),
        }
    }
}
