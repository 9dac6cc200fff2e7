//! A column's values, and the dictionary made of them.

use std::sync::Arc;

use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;
use rustc_hash::FxHashMap;

use super::chunk::Extremes;
use crate::address::{BinaryAddress, FileOffset, RuntimeAddress};

/// The code of a NULL.
pub const NULL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Eq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
}

impl PartialEq for Value<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => std::ptr::eq(*a, *b) || a == b,
            _ => false,
        }
    }
}

impl Value<'_> {
    pub fn int(&self) -> Option<i64> {
        if let Self::Int(value) = self {
            Some(*value)
        } else {
            None
        }
    }
}

/// What can stand in a column. An unsigned number keeps its bit pattern.
pub trait Cell<'a> {
    fn value(self) -> Value<'a>;
}

macro_rules! integer_cells {
    ($($type:ty => |$cell:ident| $value:expr,)*) => {$(
        impl<'a> Cell<'a> for $type {
            #[inline]
            fn value(self) -> Value<'a> {
                let $cell = self;
                Value::Int($value as i64)
            }
        }
    )*};
}

integer_cells! {
    bool => |cell| cell,
    u8 => |cell| cell,
    u16 => |cell| cell,
    i32 => |cell| cell,
    u32 => |cell| cell,
    u64 => |cell| cell,
    RuntimeAddress => |cell| cell.0,
    BinaryAddress => |cell| cell.0,
    FileOffset => |cell| cell.0,
}

impl<'a> Cell<'a> for &'a str {
    fn value(self) -> Value<'a> {
        Value::Text(self)
    }
}

impl<'a> Cell<'a> for &'a Arc<str> {
    fn value(self) -> Value<'a> {
        Value::Text(self)
    }
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    #[inline]
    fn value(self) -> Value<'a> {
        self.map_or(Value::Null, Cell::value)
    }
}

pub struct Dictionary<'a> {
    /// In Parquet's PLAIN encoding.
    pub bytes: Vec<u8>,
    pub len: usize,
    pub extremes: Extremes<'a>,
    narrow: bool,
}

impl<'a> Dictionary<'a> {
    fn new(column: &ColumnDescriptor) -> Self {
        Self {
            bytes: Vec::new(),
            len: 0,
            extremes: Extremes::default(),
            narrow: column.physical_type() == Type::INT32,
        }
    }

    /// Numbers values in order of first use, and gives each one's code.
    pub fn distinct(
        column: &ColumnDescriptor,
        values: impl Iterator<Item = Value<'a>>,
    ) -> (Self, Vec<u32>) {
        let mut dictionary = Self::new(column);
        let (mut ints, mut texts, mut pointers) = (
            FxHashMap::default(),
            FxHashMap::default(),
            FxHashMap::default(),
        );
        let mut last = (Value::Null, NULL);
        let code = |value: Value<'a>| {
            let code = match (value, last.0) {
                (Value::Null, _) => NULL,
                (Value::Int(a), Value::Int(b)) if a == b => last.1,
                (Value::Text(a), Value::Text(b)) if std::ptr::eq(a, b) => last.1,
                (Value::Int(int), _) => *ints.entry(int).or_insert_with(|| dictionary.add(value)),
                // Equal names mostly lie at one address, which is quicker to hash than they are.
                (Value::Text(text), _) => *(pointers.entry((text.as_ptr(), text.len())))
                    .or_insert_with(|| *texts.entry(text).or_insert_with(|| dictionary.add(value))),
            };
            last = (value, code);
            code
        };
        let codes = values.map(code).collect();
        (dictionary, codes)
    }

    /// An entry for every value but NULL, equal or not.
    pub fn one_for_each(column: &ColumnDescriptor, values: &[Value<'a>]) -> (Self, Vec<u32>) {
        let mut dictionary = Self::new(column);
        dictionary.bytes.reserve(8 * values.len());
        let codes = values.iter().map(|&value| dictionary.add(value)).collect();
        (dictionary, codes)
    }

    #[inline]
    fn add(&mut self, mut value: Value<'a>) -> u32 {
        match value {
            Value::Null => return NULL,
            Value::Int(int) if self.narrow => {
                value = Value::Int((int as i32).into());
                self.bytes.extend((int as i32).to_le_bytes());
            }
            Value::Int(int) => self.bytes.extend(int.to_le_bytes()),
            Value::Text(text) => {
                self.bytes.extend((text.len() as u32).to_le_bytes());
                self.bytes.extend_from_slice(text.as_bytes());
            }
        }
        self.extremes.add(value);
        self.len += 1;
        self.len as u32 - 1
    }
}
