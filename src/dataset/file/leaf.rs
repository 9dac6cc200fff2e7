//! Decodes one column chunk, a batch of rows at a time.

use std::mem::swap;
use std::sync::{Arc, LazyLock};

use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, ColumnPath, Type, TypePtr};

use super::batch::{Strings, Values};
use super::direct::Decoded;
use super::pages::{Pages, malformed};

/// A column that has no fields, or one field of a list's elements.
#[derive(Default)]
pub struct Leaf {
    /// `None` if the chunk was decoded directly.
    reader: Option<Box<Reader>>,
    kind: Kind,
    levels: Levels,
    /// The batch: a value for each row or, in a list, for each element.
    values: Vec<Option<i64>>,
    strings: Strings,
    /// In a list: where each row's elements begin in `values`, and where the last row's end.
    pub offsets: Vec<usize>,
}

#[derive(Default)]
enum Kind {
    Flags,
    #[default]
    Integers,
    Texts,
}

enum Reader {
    Flags(ColumnReaderImpl<BoolType>),
    /// Also of indices in a dictionary of strings.
    Narrow(ColumnReaderImpl<Int32Type>),
    Wide(ColumnReaderImpl<Int64Type>),
    Texts(ColumnReaderImpl<ByteArrayType>),
}

#[derive(Default)]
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
        let mut leaf = Self::default();
        let physical = leaf.begin(&column, element_level, &mut pages)?;
        leaf.reader = Some(Reader::new(column, physical, pages));
        Ok(leaf)
    }

    /// Becomes all `rows` rows of another chunk, in the buffers that it has.
    pub fn decode_whole(
        &mut self,
        column: ColumnDescPtr,
        element_level: Option<i16>,
        mut pages: Pages,
        rows: usize,
        scratch: &mut Decoded,
    ) -> Result<()> {
        let physical = self.begin(&column, element_level, &mut pages)?;
        if scratch.fill(&column, physical, pages.each()).is_some() {
            swap(&mut self.levels.definitions, &mut scratch.definitions);
            swap(&mut self.levels.repetitions, &mut scratch.repetitions);
            (self.levels).spread(
                scratch.values.iter().copied(),
                &mut self.values,
                &mut self.offsets,
            );
            if element_level.map_or(self.values.len(), |_| self.offsets.len() - 1) == rows {
                return Ok(());
            }
        }
        self.reader = Some(Reader::new(column, physical, pages));
        self.advance(rows)
    }

    /// Gives the type of the values that are left in the pages.
    fn begin(
        &mut self,
        column: &ColumnDescriptor,
        element_level: Option<i16>,
        pages: &mut Pages,
    ) -> Result<Physical> {
        self.reader = None;
        (self.levels.present, self.levels.element) = (column.max_def_level(), element_level);
        self.kind = match column.physical_type() {
            Physical::BOOLEAN => Kind::Flags,
            Physical::INT32 | Physical::INT64 => Kind::Integers,
            _ => Kind::Texts,
        };
        if let Kind::Texts = self.kind
            && let Some(strings) = pages.take_strings()?
        {
            self.strings = strings;
            return Ok(Physical::INT32);
        }
        Ok(column.physical_type())
    }

    pub fn forget_numbers(&mut self) {
        self.strings.forget_numbers();
    }

    #[cfg(test)]
    pub fn is_direct(&self) -> bool {
        self.reader.is_none()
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
        let Some(reader) = &mut self.reader else {
            return Err(malformed("a column has too few rows"));
        };
        match &mut **reader {
            Reader::Flags(reader) => {
                let flags = levels.read(reader, rows)?;
                levels.spread(flags.into_iter().map(i64::from), values, offsets);
            }
            Reader::Narrow(reader) => {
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
        match self.kind {
            Kind::Flags => Values::Flags(&self.values),
            Kind::Integers => Values::Integers(&self.values),
            Kind::Texts => Values::Texts(&self.values, &self.strings),
        }
    }
}

impl Reader {
    fn new(column: ColumnDescPtr, physical: Physical, pages: Pages) -> Box<Self> {
        let pages = Box::new(pages);
        Box::new(match physical {
            Physical::BOOLEAN => Self::Flags(ColumnReaderImpl::new(column, pages)),
            Physical::INT32 => Self::Narrow(ColumnReaderImpl::new(as_int32(&column), pages)),
            Physical::INT64 => Self::Wide(ColumnReaderImpl::new(column, pages)),
            _ => Self::Texts(ColumnReaderImpl::new(column, pages)),
        })
    }
}

/// The same levels, with values of type `INT32`.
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
