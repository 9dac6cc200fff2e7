//! The direct decoder against its twin, the `parquet` crate's column reader.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::batch::Values;
use super::leaf::Leaf;
use super::pages::Pages;
use super::whole::Group;

/// A column of each type, in pages of 100 rows. With no encoding they have dictionaries.
fn file(values: &[Option<i64>], encoding: Option<Encoding>) -> Bytes {
    let each = || values.iter().copied();
    let list = |value: i64| (0..value & 3).map(move |index| Some(value).filter(|_| index != 1));
    let columns: [(_, ArrayRef); 6] = [
        ("wide", Arc::new(Int64Array::from_iter(each()))),
        (
            "required",
            Arc::new(Int64Array::from_iter_values(
                each().map(|it| it.unwrap_or(0)),
            )),
        ),
        (
            "narrow",
            Arc::new(Int32Array::from_iter(each().map(|it| Some(it? as i32)))),
        ),
        (
            "flag",
            Arc::new(BooleanArray::from_iter(each().map(|it| Some(it? & 1 == 0)))),
        ),
        (
            "text",
            Arc::new(StringArray::from_iter(
                each().map(|it| Some(it?.to_string())),
            )),
        ),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
                each().map(|it| it.map(list)),
            )),
        ),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut properties = WriterProperties::builder()
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100);
    for name in ["wide", "required", "narrow"]
        .iter()
        .filter(|_| encoding.is_some())
    {
        properties = properties
            .set_column_dictionary_enabled((*name).into(), false)
            .set_column_encoding((*name).into(), encoding.unwrap());
    }
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn contents(leaf: &Leaf) -> Vec<Option<String>> {
    match leaf.values() {
        Values::Texts(indices, strings) => {
            (indices.iter().map(|&it| Some(strings.get(it?)?.to_owned()))).collect()
        }
        Values::Integers(values) | Values::Flags(values) => {
            values.iter().map(|&it| Some(it?.to_string())).collect()
        }
        _ => unreachable!(),
    }
}

/// Runs of NULL and of numbers of any width.
fn values() -> impl Strategy<Value = Vec<Option<i64>>> {
    let number = (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift);
    let run = (
        prop::option::weighted(0.8, number),
        prop_oneof![Just(1), 1..30_usize],
    );
    let runs = prop::collection::vec(run, 1..40);
    runs.prop_map(|runs| {
        runs.into_iter()
            .flat_map(|(value, count)| vec![value; count])
            .collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn whole_chunks_have_the_values_that_the_library_reads(first in values(), second in values()) {
        let mut last = Group::default();
        let encodings = [None, Some(Encoding::PLAIN), Some(Encoding::DELTA_BINARY_PACKED)];
        // With the same values twice, some chunks are kept from the file before.
        for (values, encoding) in [&first, &second].into_iter().flat_map(|it| encodings.map(|e| (it, e))) {
            let (file, rows) = (Arc::new(file(values, encoding)), values.len());
            let footer = ParquetMetaDataReader::new().parse_and_finish(&*file).unwrap();
            for (index, chunk) in footer.row_group(0).columns().iter().enumerate() {
                let element_level = (chunk.column_descr().max_rep_level() > 0).then_some(2);
                let pages = Pages::read(file.clone(), chunk, rows).unwrap();
                let mut twin = Leaf::new(chunk.column_descr_ptr(), element_level, pages).unwrap();
                twin.advance(rows).unwrap();

                last.decode(index, &file, (chunk, element_level), rows).unwrap();
                let leaf = &last.leaves[index];
                prop_assert!(leaf.is_direct(), "{}", chunk.column_path());
                prop_assert_eq!(contents(leaf), contents(&twin));
                prop_assert_eq!(&leaf.offsets, &twin.offsets);
            }
        }
    }
}
