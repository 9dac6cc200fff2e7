//! Reads a table back as text, with the `parquet` crate's own row reader.

use parquet::file::reader::SerializedFileReader;
use parquet::record::{Field, Row};
use std::fs::{self, File};
use std::path::Path;

const HEXADECIMAL: [&str; 5] = ["ip", "address", "function", "flags", "opcode"];

/// In order of `stream` and `seq`, where the table has them.
pub fn lines(table: &Path, columns: &str) -> Vec<String> {
    let mut parts: Vec<_> = fs::read_dir(table)
        .unwrap()
        .map(|part| part.unwrap().path())
        .collect();
    parts.retain(|part| {
        part.extension()
            .is_some_and(|extension| extension == "parquet")
    });
    parts.sort();
    assert!(!parts.is_empty(), "{} has no file", table.display());

    let open = |part| SerializedFileReader::new(File::open(part).unwrap()).unwrap();
    let line = |row: Row| {
        let order = ["stream", "seq"].map(|name| match field(&row, name) {
            Some(Field::Int(value)) => i64::from(*value),
            Some(Field::Long(value)) => *value,
            _ => i64::MAX,
        });
        let value = |name| {
            text(
                name,
                field(&row, name).unwrap_or_else(|| panic!("no {name}")),
            )
        };
        (
            order,
            columns.split(' ').map(value).collect::<Vec<_>>().join(" "),
        )
    };
    let mut lines: Vec<_> = parts
        .iter()
        .flat_map(open)
        .map(|row| line(row.unwrap()))
        .collect();
    lines.sort_by_key(|(order, _)| *order);
    lines.into_iter().map(|(_, line)| line).collect()
}

fn field<'a>(row: &'a Row, name: &str) -> Option<&'a Field> {
    row.get_column_iter()
        .find(|(column, _)| *column == name)
        .map(|(_, field)| field)
}

fn text(name: &str, field: &Field) -> String {
    let hexadecimal = name
        .rsplit('_')
        .next()
        .is_some_and(|word| HEXADECIMAL.contains(&word));
    match field {
        Field::Null => "NULL".into(),
        Field::Str(value) => value.clone(),
        Field::Int(value) if hexadecimal => format!("{value:#x}"),
        Field::Long(value) if hexadecimal => format!("{value:#x}"),
        Field::Group(group) => {
            let fields = group
                .get_column_iter()
                .map(|(name, field)| text(name, field));
            fields.collect::<Vec<_>>().join(">")
        }
        Field::ListInternal(list) => {
            let items: Vec<_> = list
                .elements()
                .iter()
                .map(|item| text(name, item))
                .collect();
            format!("[{}]", items.join(","))
        }
        other => other.to_string(),
    }
}
