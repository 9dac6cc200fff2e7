//! The first command that writes to a dataset of format 1 migrates it.

use std::collections::BTreeSet;
use std::path::Path;

use etm2parquet::Table;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::*;

fn columns(file: &[u8]) -> Vec<String> {
    let reader = SerializedFileReader::new(bytes::Bytes::from(file.to_vec())).unwrap();
    let schema = reader.metadata().file_metadata().schema();
    schema
        .get_fields()
        .iter()
        .map(|field| field.name().to_owned())
        .collect()
}

/// What a plain glob needs: the files of each table have the same columns.
#[track_caller]
pub fn assert_one_schema(place: &Place) {
    for table in Table::ALL {
        let files = place.tables(&format!("out/{}", table.name()));
        let schemas = BTreeSet::from_iter(files.values().map(|file| columns(file)));
        assert!(schemas.len() <= 1, "{table:?} has {schemas:?}");
    }
}

fn migrated_by(command: &str) -> Place {
    let place = Place::new();
    place.restore("out", &format_1());
    place.restore("old", &format_1());
    place.write("out/recordings/mine/README", "mine");
    place.write("perf.data", recording(2));
    place.tool(command).exits(0);
    place
}

#[test]
fn every_value_stays_and_new_columns_are_null() {
    let (old, new) = (migrated_by("list out"), migrated_by("merge old -o out"));
    assert_eq!(old.files("out")[Path::new("_format_version")], b"1\n");
    assert_eq!(new.files("out")[Path::new("_format_version")], b"2\n");
    assert_same(&new.files("old"), &format_1());
    assert!(new.path("out/recordings/mine/README").exists());
    for table in Table::ALL {
        let (name, folder) = (table.name(), format!("out/{}", table.name()));
        if matches!(table, Table::Branches | Table::Instructions) {
            assert_same(&new.files(&folder), &old.files(&folder));
            continue;
        }
        let had = columns(&old.tables(&folder).pop_first().unwrap().1);
        for column in table.schema().fields().iter().map(|field| field.name()) {
            let values = new.column(name, column);
            match had.contains(column) {
                true => assert_eq!(values, old.column(name, column), "{name}.{column}"),
                false => assert!(
                    values.iter().all(|value| value == "null"),
                    "{name}.{column}"
                ),
            }
        }
    }
    assert_eq!(
        new.tool("report out").stdout,
        old.tool("report out").exits(0).stdout
    );
    assert_eq!(
        new.files("out")[Path::new("_views.sql")],
        include_bytes!("../../schemas/views.sql")
    );
}

#[test]
fn old_and_new_recordings_then_have_one_schema() {
    let place = migrated_by("convert perf.data -o out");
    assert_eq!(place.complete_recordings().len(), 2);
    assert_one_schema(&place);
    let dated = place
        .tool("list out --since 2000-01-01")
        .exits(0)
        .says("1 of the recordings, which have no date");
    assert_eq!(dated.stdout.lines().count(), 2);

    place.tool("merge old -o fresh").exits(0);
    place.tool("remove out --recording perf.data").exits(0);
    assert_same(&place.tables("fresh"), &place.tables("out"));
}

#[test]
fn a_part_that_was_damaged_before_is_still_noticed() {
    let place = Place::new();
    let mut files = format_1();
    files
        .iter_mut()
        .find(|(name, _)| name.starts_with("branches"))
        .unwrap()
        .1
        .truncate(100);
    place.restore("out", &files);
    let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/demo");
    let mut convert = place.command("-o out --calls --itrace=bi10000il4 --tid 4002 --force");
    place.write("perf.data", recording(1));
    place.convert("perf.data").exits(0);
    place
        .tool("merge out -o copy")
        .exits(1)
        .says("out/branches/");
    Done::from(
        convert
            .args([demo, "--symfs", &format!("{demo}/symfs")])
            .output()
            .unwrap(),
    )
    .exits(0);
    place.tool("merge out -o copy").exits(0);
}
