//! One row of a scanned table.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, Fields};

use super::recording_row::RecordingRow;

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
    recording: &'a RecordingRow,
    fields: &'a Fields,
    columns: &'a [ArrayRef],
    index: usize,
}

impl<'a> Row<'a> {
    pub(super) fn all(
        recording: &'a RecordingRow,
        batch: &'a RecordBatch,
    ) -> impl Iterator<Item = Self> {
        (0..batch.num_rows()).map(move |index| Self {
            recording,
            fields: batch.schema_ref().fields(),
            columns: batch.columns(),
            index,
        })
    }

    /// The recording that the row belongs to.
    pub fn recording(&self) -> &'a RecordingRow {
        self.recording
    }

    /// An integer of any width, or a timestamp in microseconds.
    pub fn int(&self, column: impl Column) -> Option<i64> {
        let (array, index) = (self.array(column)?, self.index);
        match array.data_type() {
            DataType::Int64 => Some(array.as_primitive::<Int64Type>().value(index)),
            DataType::Int32 => Some(array.as_primitive::<Int32Type>().value(index).into()),
            DataType::Int8 => Some(array.as_primitive::<Int8Type>().value(index).into()),
            DataType::Timestamp(..) => Some(
                array
                    .as_primitive_opt::<TimestampMicrosecondType>()?
                    .value(index),
            ),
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

    /// The elements of a list, or the entries of a map; none if it is NULL. Their columns are in the schema's order.
    pub fn list<C: Column>(&self, column: C) -> impl Iterator<Item = Row<'a>> + use<'a, C> {
        let elements = self.array(column).and_then(|array| {
            let (values, offsets): (&StructArray, _) = match array.as_map_opt() {
                Some(map) => (map.entries(), map.value_offsets()),
                None => {
                    let list = array.as_list_opt::<i32>()?;
                    (list.values().as_struct_opt()?, list.value_offsets())
                }
            };
            let offset = |index| usize::try_from(*offsets.get(index)?).ok();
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
