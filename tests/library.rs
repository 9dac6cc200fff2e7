//! The public API, on the bundled example, whose totals the emulator recorded.

use std::collections::BTreeMap;

use etm2parquet::arrow_array::cast::AsArray;
use etm2parquet::arrow_array::types::{Int32Type, Int64Type};
use etm2parquet::{ErrorKind, Options, Outcome, Recording, Table, convert};

const DEMO: &str = "examples/demo/perf.data";

fn options() -> Options {
    Options::default().symfs("examples/demo/symfs")
}

/// Each thread's instructions.
fn truth() -> BTreeMap<i32, i32> {
    let thread = |line: &str| {
        let mut numbers = line.split(',').map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    };
    include_str!("../examples/demo/perf.truth.csv")
        .lines()
        .skip(1)
        .map(thread)
        .collect()
}

fn instructions(options: &Options) -> BTreeMap<i32, i32> {
    let mut totals = BTreeMap::new();
    for batch in Recording::open(DEMO, options)
        .unwrap()
        .batches(Table::Branches)
        .unwrap()
    {
        let batch = batch.unwrap();
        let column = |name| batch[name].as_primitive::<Int32Type>().values().iter();
        column("tid")
            .zip(column("insn_count"))
            .for_each(|(tid, count)| *totals.entry(*tid).or_default() += count);
    }
    totals
}

#[test]
fn batches_hold_every_instruction_that_ran() {
    assert_eq!(instructions(&options()), truth());
}

#[test]
fn a_filter_keeps_one_thread() {
    let (tid, count) = truth().pop_last().unwrap();
    assert_eq!(
        instructions(&options().tid(&tid.to_string()).unwrap().jobs(1)),
        [(tid, count)].into()
    );
}

#[test]
fn durations_give_each_emulated_instruction_its_nanosecond() {
    let recording = Recording::open(DEMO, &options().durations(true)).unwrap();
    let mut nanoseconds = 0;
    for batch in recording.batches(Table::Stacks).unwrap() {
        let batch = batch.unwrap();
        let column = batch["nanoseconds"].as_primitive::<Int64Type>();
        nanoseconds += column.iter().map(Option::unwrap).sum::<i64>();
    }
    // Timestamps are rounded to ticks of 20 ns.
    let instructions = i64::from(truth().values().sum::<i32>());
    assert!((nanoseconds - instructions).abs() < instructions / 100);
}

#[test]
fn every_table_comes_with_its_stated_schema() {
    let recording =
        Recording::open(DEMO, &options().calls(true).itrace("bi100il4").unwrap()).unwrap();
    for &table in Table::ALL {
        let batches: Vec<_> = recording
            .batches(table)
            .unwrap()
            .map(Result::unwrap)
            .collect();
        assert_eq!(
            batches.is_empty(),
            matches!(table, Table::Gaps | Table::Events),
            "{table:?}"
        );
        for batch in batches {
            assert_eq!(batch.schema(), table.schema());
            assert_eq!(
                batch["recording"].as_string::<i32>().value(0),
                recording.id()
            );
        }
    }
}

#[test]
fn convert_tells_what_became_of_each_input() {
    let dataset = tempfile::tempdir().unwrap();
    let outcomes = |inputs: &[&str]| {
        convert(inputs, &dataset, &options())
            .unwrap()
            .into_iter()
            .map(|done| done.outcome)
            .collect::<Vec<_>>()
    };
    let total = truth().values().sum::<i32>() as u64;
    assert!(matches!(
        &outcomes(&[DEMO, "Cargo.toml"])[..],
        [Outcome::Converted(totals), Outcome::Failed(error)] if totals.instructions == total && error.kind() == ErrorKind::Input
    ));
    assert!(
        matches!(&outcomes(&[DEMO])[..], [Outcome::Skipped(totals)] if totals.instructions == total)
    );
}

#[test]
fn a_wrong_option_is_a_usage_error() {
    assert_eq!(options().itrace("bq").unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn an_error_gives_the_io_error_behind_it() {
    let folder = tempfile::tempdir().unwrap();
    let Err(error) = Recording::open(folder.path().join("absent.data"), &options()) else {
        panic!("an absent file was opened");
    };
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
    assert_eq!(
        cause.map(std::io::Error::kind),
        Some(std::io::ErrorKind::NotFound)
    );
}

#[test]
fn a_bare_buffer_is_opened_with_its_elf_file() {
    use etm2parquet_testkit::elf::{Elf, Kind};
    use etm2parquet_testkit::isa::a64::{NOP, RET};
    use etm2parquet_testkit::packets::{Context, Encoder};
    use etm2parquet_testkit::unit::{Protocol, Unit};

    let mut encoder = Encoder::new(Unit::new(Protocol::Etm4, 0));
    encoder.trace_on(0x40_0000, Context::user(7));
    encoder.atom(true);
    let mut ring = encoder.drain();
    ring.rotate_right(5);
    let folder = tempfile::tempdir().unwrap();
    let [buffer, elf] = ["trace.bin", "program"].map(|name| folder.path().join(name));
    std::fs::write(&buffer, ring).unwrap();
    let program = Elf::aarch64(Kind::Executable).code(0x1000, [NOP, NOP, RET]);
    std::fs::write(&elf, program.to_bytes()).unwrap();

    let options = Options::default().raw("etm4").unwrap().write_pointer(5);
    let options = options
        .elf(elf, Some(0x40_0000))
        .register("trcidr2", 0x1088);
    let [done] = &convert([buffer], folder.path().join("out"), &options.unwrap()).unwrap()[..]
    else {
        panic!("there is one input");
    };
    assert!(
        matches!(done.outcome, Outcome::Converted(totals) if totals.instructions == 3),
        "{done:?}"
    );
}
