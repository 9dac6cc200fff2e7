//! The page encoder against its safe twin, the `parquet` crate's Arrow writer.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Int8Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use etm2parquet_testkit::random::Random;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::statistics::Statistics;

use super::dictionary::number_by_first_use;
use super::values::{Cell, Values};
use super::{Files, IndexedRows, Layout, Lists, Placeholders, Progression, RowGroup};
use crate::schema::Table;

const NAMES: [&str; 6] = ["", "a", "main", "memcpy@plt", "é\n", "zeta"];

enum Never {}

impl Placeholders for Never {
    fn resolve(&self, _: &mut [[u8; 8]]) -> crate::Result<()> {
        match *self {}
    }
}

/// Which item each row has, in one of the three layouts.
struct Rows {
    items: usize,
    of_row: Vec<u32>,
    lengths: Option<Vec<u32>>,
    indexed: Option<IndexedRows>,
}

impl Rows {
    fn new(rows: usize, random: &mut Random) -> Self {
        let mut below = |limit: usize| random.below(limit);
        let (mut of_row, mut lengths, mut items) = (Vec::new(), Vec::new(), 0);
        let (layout, longest, novelty) = (below(3), [2, 40, 3000][below(3)], [1, 4, 100][below(3)]);
        while of_row.len() < rows {
            let count = (1 + below(longest)).min(rows - of_row.len());
            match layout {
                1 => of_row.resize(of_row.len() + count, items),
                2 if items > 0 && below(novelty) > 0 => {
                    let reach = [3, 70, of_row.len()][below(3)].min(of_row.len());
                    let offset = 1 + below(reach);
                    (0..count).for_each(|_| of_row.push(of_row[of_row.len() - offset]));
                    continue;
                }
                _ => of_row.push(items),
            }
            lengths.push(count as u32);
            items += 1;
        }
        let indexed = (layout == 2).then(|| IndexedRows::new(of_row.clone()));
        Self {
            items: items as usize,
            of_row,
            lengths: (layout == 1).then_some(lengths),
            indexed,
        }
    }

    fn layout(&self) -> Layout<'_> {
        (self.indexed.as_ref().map(Layout::Indexed))
            .or(self.lengths.as_deref().map(Layout::Runs))
            .unwrap_or(Layout::Each)
    }
}

/// Puts random values in a column, and gives them as an array.
fn put_leaf(
    group: &mut RowGroup,
    name: &str,
    field: &Field,
    rows: &Rows,
    lists: Option<&Lists>,
    random: &mut Random,
) -> ArrayRef {
    let nulls_in_100 = if field.is_nullable() {
        random.pick(&[0, 1, 50, 100])
    } else {
        0
    };
    let spread = random.pick(&[1, 3, 1 << 20, u64::MAX]);
    let one_differs_in = random.pick(&[1, 1, 1, 500]);
    let value = |_| {
        let spread = if random.below(one_differs_in) == 0 {
            spread
        } else {
            1
        };
        let number = ((random.bits() % spread) as i64).wrapping_sub(1);
        let number = match field.data_type() {
            DataType::Boolean => number & 1,
            DataType::Int8 => (number as i8).into(),
            DataType::Int32 => (number as i32).into(),
            _ => number,
        };
        Some(number).filter(|_| !random.percent(nulls_in_100))
    };
    let numbers: Vec<_> = (0..rows.items).map(value).collect();
    let text = |number: Option<i64>| number.map(|number| NAMES[number.rem_euclid(6) as usize]);
    let (distinct, classes) = number_by_first_use(numbers.iter().map(Some));
    let classed = random.percent(30);
    let given = if classed {
        distinct
    } else {
        numbers.iter().collect()
    }
    .into_iter()
    .copied();
    let values: Values<'_> = match field.data_type() {
        DataType::Utf8 => Cell::values(given.map(text)),
        DataType::Boolean => Cell::values(given.map(|number| number.map(|number| number == 1))),
        DataType::Int64 => Cell::values(given),
        _ => Cell::values(given.map(|number| number.map(|number| number as i32))),
    };
    group.put(
        name,
        values,
        classed.then_some(&classes),
        rows.layout(),
        lists,
    );
    let ints = rows.of_row.iter().map(|&item| numbers[item as usize]);
    match field.data_type() {
        DataType::Utf8 => Arc::new(ints.map(text).collect::<StringArray>()),
        DataType::Boolean => Arc::new(
            ints.map(|int| int.map(|int| int == 1))
                .collect::<BooleanArray>(),
        ),
        DataType::Int8 => Arc::new(
            ints.map(|int| int.map(|int| int as i8))
                .collect::<Int8Array>(),
        ),
        DataType::Int32 => Arc::new(
            ints.map(|int| int.map(|int| int as i32))
                .collect::<Int32Array>(),
        ),
        _ => Arc::new(ints.collect::<Int64Array>()),
    }
}

fn put_list(
    group: &mut RowGroup,
    field: &Field,
    element: &Arc<Field>,
    rows: usize,
    random: &mut Random,
) -> ArrayRef {
    let DataType::Struct(fields) = element.data_type() else {
        unreachable!()
    };
    let length =
        |_| Some(random.below(4) as u32).filter(|_| !field.is_nullable() || random.below(3) > 0);
    let (lengths, mut lists): (Vec<_>, _) = ((0..rows).map(length).collect(), Lists::default());
    lengths.iter().for_each(|&length| lists.push(length, 1));
    let offsets =
        OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0) as usize));
    let elements = Rows::new(offsets[rows] as usize, random);
    let leaf = |leaf: &Arc<Field>| {
        put_leaf(
            group,
            &format!("{}.{}", field.name(), leaf.name()),
            leaf,
            &elements,
            Some(&lists),
            random,
        )
    };
    let values = StructArray::new(fields.clone(), fields.iter().map(leaf).collect(), None);
    let nulls = NullBuffer::from_iter(lengths.iter().map(Option::is_some));
    Arc::new(ListArray::new(
        element.clone(),
        offsets,
        Arc::new(values),
        Some(nulls),
    ))
}

fn put_seq(group: &mut RowGroup, rows: usize, random: &mut Random) -> ArrayRef {
    let (mut progressions, mut values, longest) = (Vec::new(), Vec::new(), random.pick(&[3, 2000]));
    while values.len() < rows {
        let len = (1 + random.below(longest)).min(rows - values.len());
        let reach = random.pick(&[2, 1 << 10, 1 << 40]);
        let (first, step) = (random.below(reach) as i64, random.below(2) as i64);
        values.extend((0..len as i64).map(|index| first + step * index));
        progressions.push(Progression { first, step, len });
    }
    group.put_progressions("seq", &progressions);
    Arc::new(Int64Array::from(values))
}

fn put_time(group: &mut RowGroup, rows: usize, random: &mut Random) -> ArrayRef {
    let (longest, nulls_in_100) = (random.pick(&[2, 60, 3000]), random.pick(&[0, 10, 100]));
    let (mut times, mut lengths, mut values, mut time) =
        (Vec::new(), Vec::new(), Vec::new(), 0_u64);
    while values.len() < rows {
        let reach = random.pick(&[2, 200, 200, 1 << 16, 1 << 40, u64::MAX]);
        time = time.wrapping_add(random.bits() % reach);
        let (time, len) = (
            Some(time).filter(|_| !random.percent(nulls_in_100)),
            (1 + random.below(longest)).min(rows - values.len()),
        );
        values.resize(values.len() + len, time.map(u64::cast_signed));
        times.push(time);
        lengths.push(len);
    }
    let mut runs = super::DeltaRuns::default();
    let all = Vec::from_iter(times.into_iter().zip(lengths));
    for close in all.chunks(40) {
        let base = close.iter().map(|(time, _)| *time).min().flatten();
        let mut row = 0;
        let above = close.iter().map(|&(time, rows)| {
            row += rows;
            Some((row - rows, u16::try_from(time? - base?).ok()?))
        });
        match above.collect::<Option<Vec<_>>>() {
            Some(above) => runs.extend(base, above[0].1, above[1..].iter().copied(), row),
            None => close.iter().for_each(|&(time, rows)| runs.push(time, rows)),
        }
    }
    group.put_delta_runs("time", runs);
    Arc::new(Int64Array::from(values))
}

/// The rows, and each column's least value, greatest value and count of NULLs.
fn read(file: File, rows: usize) -> (Vec<ArrayRef>, Vec<String>) {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let min_max = |statistics: &Statistics| {
        format!(
            "{:?}",
            (
                statistics.min_bytes_opt(),
                statistics.max_bytes_opt(),
                statistics.null_count_opt()
            )
        )
    };
    let statistics = builder
        .metadata()
        .row_group(0)
        .columns()
        .iter()
        .map(|column| min_max(column.statistics().unwrap()))
        .collect();
    (
        builder
            .with_batch_size(rows)
            .build()
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .columns()
            .to_vec(),
        statistics,
    )
}

fn check(table: Table, rows: usize, seed: u64) {
    let random = &mut Random(seed);
    let (schema, mut group) = (table.schema(), RowGroup::new(table, rows));
    let layouts = [(); 4].map(|()| Rows::new(rows, random));
    let column = |field: &Arc<Field>| match field.data_type() {
        DataType::List(element) => put_list(&mut group, field, element, rows, random),
        _ if field.name() == "seq" => put_seq(&mut group, rows, random),
        _ if field.name() == "time" => put_time(&mut group, rows, random),
        _ => put_leaf(
            &mut group,
            field.name(),
            field,
            &layouts[random.below(4)],
            None,
            random,
        ),
    };
    let batch =
        RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let destination = |table: Table, _| folder.path().join(table.name());
    let mut files = Files::new(&destination).unwrap();
    files.append(group.finish()).unwrap();
    files.finish(None::<&Never>).unwrap();
    let mut twin =
        ArrowWriter::try_new(tempfile::tempfile().unwrap(), schema.clone(), None).unwrap();
    twin.write(&batch).unwrap();

    let (ours, theirs) = (
        read(File::open(destination(table, 0)).unwrap(), rows),
        read(twin.into_inner().unwrap(), rows),
    );
    for ((field, ours), theirs) in schema.fields().iter().zip(&ours.0).zip(&theirs.0) {
        assert!(
            ours == theirs,
            "{table:?}.{} with {rows} rows and seed {seed}",
            field.name()
        );
    }
    assert_eq!(
        ours.1, theirs.1,
        "{table:?} with {rows} rows and seed {seed}"
    );
}

#[test]
fn pages_hold_the_values_and_statistics_that_the_arrow_writer_gives() {
    let tables = [
        Table::Branches,
        Table::Instructions,
        Table::Lines,
        Table::Binaries,
        Table::Calls,
    ];
    for (seed, rows) in (1..).zip([1, 2, 7, 63, 64, 65, 511, 513, 1000, 5000].repeat(3)) {
        tables
            .into_iter()
            .for_each(|table| check(table, rows, seed));
    }
}

#[test]
fn so_do_pages_of_many_zstd_blocks_and_wide_indices() {
    (1..=2).for_each(|seed| check(Table::Branches, 90_000, seed));
}

#[test]
#[should_panic(expected = "threads.instructions is given the wrong type")]
fn a_column_refuses_another_type() {
    RowGroup::new(Table::Threads, 1).put_constant("instructions", 1_u32);
}

#[test]
#[should_panic(expected = "threads.pid is given the wrong length")]
fn a_column_refuses_another_number_of_rows() {
    (RowGroup::new(Table::Threads, 3).columns(&[1, 2], Layout::Each)).put("pid", |pid| *pid);
}

#[test]
#[should_panic(expected = "inlined.line is given the wrong length")]
fn a_list_refuses_another_number_of_elements() {
    let (mut group, lists) = (RowGroup::new(Table::Lines, 1), Lists::of([3].into_iter()));
    (group.elements(&[1, 2], Layout::Each, &lists)).put("inlined.line", |line| *line);
}

#[test]
#[should_panic(expected = "threads.recording cannot be NULL")]
fn a_required_column_refuses_null() {
    RowGroup::new(Table::Threads, 1).put_constant("recording", None::<&str>);
}
