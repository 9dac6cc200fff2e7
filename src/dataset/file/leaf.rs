//! Decodes one column chunk, a batch of rows at a time.

use std::sync::{Arc, LazyLock};

use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, ColumnPath, Type, TypePtr};

use super::batch::{Strings, Values};
use super::pages::{Pages, malformed};

/// A column that has no fields, or one field of a list's elements.
pub struct Leaf {
    reader: Reader,
    levels: Levels,
    /// The batch: a value for each row or, in a list, for each element.
    values: Vec<Option<i64>>,
    strings: Strings,
    /// In a list: where each row's elements begin in `values`, and where the last row's end.
    pub offsets: Vec<usize>,
}

enum Reader {
    Flags(ColumnReaderImpl<BoolType>),
    Narrow(ColumnReaderImpl<Int32Type>),
    Wide(ColumnReaderImpl<Int64Type>),
    /// Of a dictionary of strings.
    Indices(ColumnReaderImpl<Int32Type>),
    Texts(ColumnReaderImpl<ByteArrayType>),
}

struct Levels {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The definition level of a value that is not NULL.
    present: i16,
    /// In a list: the lowest definition level that stands for an element.
    element: Option<i16>,
}

impl Leaf {
    pub fn new(
        column: ColumnDescPtr,
        element_level: Option<i16>,
        mut pages: Pages,
    ) -> Result<Self> {
        let levels = Levels {
            definitions: Vec::new(),
            repetitions: Vec::new(),
            present: column.max_def_level(),
            element: element_level,
        };
        let strings = match column.physical_type() {
            Physical::BYTE_ARRAY => pages.take_strings()?,
            _ => None,
        };
        let pages = Box::new(pages);
        let reader = match column.physical_type() {
            _ if strings.is_some() => {
                Reader::Indices(ColumnReaderImpl::new(as_int32(&column), pages))
            }
            Physical::BOOLEAN => Reader::Flags(ColumnReaderImpl::new(column, pages)),
            Physical::INT32 => Reader::Narrow(ColumnReaderImpl::new(column, pages)),
            Physical::INT64 => Reader::Wide(ColumnReaderImpl::new(column, pages)),
            _ => Reader::Texts(ColumnReaderImpl::new(column, pages)),
        };
        Ok(Self {
            reader,
            levels,
            values: Vec::new(),
            strings: strings.unwrap_or_default(),
            offsets: Vec::new(),
        })
    }

    /// Decodes the next `rows` rows.
    pub fn advance(&mut self, rows: usize) -> Result<()> {
        let Self {
            levels,
            values,
            offsets,
            strings,
            ..
        } = self;
        match &mut self.reader {
            Reader::Flags(reader) => {
                let flags = levels.read(reader, rows)?;
                levels.spread(flags.into_iter().map(i64::from), values, offsets);
            }
            Reader::Narrow(reader) | Reader::Indices(reader) => {
                let integers = levels.read(reader, rows)?;
                levels.spread(integers.into_iter().map(i64::from), values, offsets);
            }
            Reader::Wide(reader) => {
                let integers = levels.read(reader, rows)?;
                levels.spread(integers.into_iter(), values, offsets);
            }
            Reader::Texts(reader) => {
                *strings = Strings::default();
                for text in levels.read(reader, rows)? {
                    strings.push(text.as_utf8()?);
                }
                levels.spread(
                    (0..strings.len()).map(|index| index as i64),
                    values,
                    offsets,
                );
            }
        }
        Ok(())
    }

    pub fn values(&self) -> Values<'_> {
        match self.reader {
            Reader::Flags(_) => Values::Flags(&self.values),
            Reader::Narrow(_) | Reader::Wide(_) => Values::Integers(&self.values),
            Reader::Indices(_) | Reader::Texts(_) => Values::Texts(&self.values, &self.strings),
        }
    }
}

/// The same levels, with another type of value.
fn as_int32(column: &ColumnDescriptor) -> ColumnDescPtr {
    static INT32: LazyLock<TypePtr> = LazyLock::new(|| {
        let built = Type::primitive_type_builder("index", Physical::INT32).build();
        Arc::new(built.expect("a plain INT32 is a valid type"))
    });
    let (definition, repetition) = (column.max_def_level(), column.max_rep_level());
    Arc::new(ColumnDescriptor::new(
        INT32.clone(),
        definition,
        repetition,
        ColumnPath::new(Vec::new()),
    ))
}

impl Levels {
    /// Gives the values that are not NULL, and keeps the levels.
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> Result<Vec<T::T>> {
        self.definitions.clear();
        self.repetitions.clear();
        self.definitions
            .reserve(if self.present > 0 { rows } else { 0 });
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        let mut values = Vec::with_capacity(rows);
        match reader.read_records(rows, definitions, repetitions, &mut values)? {
            (read, ..) if read == rows => Ok(values),
            _ => Err(malformed("a column has too few rows")),
        }
    }

    /// Puts the values that are not NULL in their places.
    fn spread(
        &self,
        mut dense: impl ExactSizeIterator<Item = i64>,
        values: &mut Vec<Option<i64>>,
        offsets: &mut Vec<usize>,
    ) {
        values.clear();
        values.reserve(self.definitions.len());
        let Some(element) = self.element else {
            if dense.len() >= self.definitions.len() {
                values.extend(dense.map(Some));
            } else if dense.len() == 0 {
                values.resize(self.definitions.len(), None);
            } else {
                let value = |&level: &i16| {
                    if level == self.present {
                        dense.next()
                    } else {
                        None
                    }
                };
                values.extend(self.definitions.iter().map(value));
            }
            return;
        };
        offsets.clear();
        for (&level, &repetition) in self.definitions.iter().zip(&self.repetitions) {
            if repetition == 0 {
                offsets.push(values.len());
            }
            if level >= element {
                values.push(if level == self.present {
                    dense.next()
                } else {
                    None
                });
            }
        }
        offsets.push(values.len());
    }
}
