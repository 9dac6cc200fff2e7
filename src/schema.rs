//! The tables, read from their one definition in `schemas/`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};

/// The version of the dataset format that this build writes.
pub const FORMAT_VERSION: u32 = 2;
/// The key of [`FORMAT_VERSION`] in each file's metadata.
pub const FORMAT_VERSION_KEY: &str = "etm2parquet.schema_version";

macro_rules! tables {
    ($($variant:ident $name:literal,)*) => {
        /// A table of the dataset.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Table {
            $(#[doc = include_str!(concat!("../schemas/", $name, ".md"))] $variant,)*
        }

        impl Table {
            /// Every table. `recordings`, which marks the others as complete, is the last.
            pub const ALL: &[Table] = &[$(Table::$variant,)*];

            /// The name of its folder in a dataset.
            pub fn name(self) -> &'static str {
                match self {
                    $(Table::$variant => $name,)*
                }
            }

            fn definition(self) -> &'static str {
                match self {
                    $(Table::$variant => include_str!(concat!("../schemas/", $name, ".md")),)*
                }
            }
        }
    };
}

tables! {
    Branches "branches",
    Instructions "instructions",
    Gaps "gaps",
    Events "events",
    Streams "streams",
    Slices "slices",
    Threads "threads",
    Mappings "mappings",
    Binaries "binaries",
    Symbols "symbols",
    Blocks "blocks",
    Edges "edges",
    Lines "lines",
    Stacks "stacks",
    Calls "calls",
    Recordings "recordings",
}

impl Table {
    /// Its columns, which never depend on options or input.
    pub fn schema(self) -> SchemaRef {
        static SCHEMAS: LazyLock<HashMap<Table, SchemaRef>> = LazyLock::new(|| {
            let parse = |table: Table| Arc::new(Schema::new(fields(table.definition(), "")));
            Table::ALL.iter().map(|&t| (t, parse(t))).collect()
        });
        SCHEMAS[&self].clone()
    }
}

/// The columns named `prefix` and one more word. Those in a list or a map are `list.field`.
fn fields(definition: &str, prefix: &str) -> Vec<Field> {
    let field = |line: &str| {
        let (path, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        let name = path.strip_prefix(prefix).filter(|n| !n.contains('.'))?;
        let (spelled, _meaning) = rest.split_once(" | ")?;
        let data_type = match spelled.trim_end_matches('?') {
            "bool" => DataType::Boolean,
            "int8" => DataType::Int8,
            "int32" => DataType::Int32,
            "int64" => DataType::Int64,
            "string" => DataType::Utf8,
            // With a time zone, DuckDB could give it to Python only with pytz installed.
            "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "map" => {
                let entry = DataType::Struct(fields(definition, &format!("{path}.")).into());
                DataType::Map(Arc::new(Field::new("key_value", entry, false)), false)
            }
            "list" => {
                let element = DataType::Struct(fields(definition, &format!("{path}.")).into());
                DataType::List(Arc::new(Field::new("element", element, false)))
            }
            other => unreachable!("schemas/ gives {path} the unknown type {other}"),
        };
        Some(Field::new(name, data_type, spelled.ends_with('?')))
    };
    definition.lines().filter_map(field).collect()
}
