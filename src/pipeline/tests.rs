//! The rows depend on the input alone: not on caches, cuts, guesses or threads.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use etm2parquet_testkit::random_machine::random_machine;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use tempfile::TempDir;

use super::Engine;
use super::prepare::Prepared;
use crate::binary::SearchPaths;
use crate::flow::{Caches, Guess, Segments, Sizes, decode};
use crate::recording::Recording;
use crate::schema::Table;
use crate::settings::Settings;

const STRETCHES: usize = 60;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ETM2PARQUET_SEEDS").map_or(24, |seeds| seeds.parse().unwrap())
}

struct Machine {
    folder: TempDir,
    recording: Recording,
}

/// The bytes of each file.
type Files = BTreeMap<(&'static str, usize), Vec<u8>>;

impl Machine {
    fn new(seed: u64) -> Self {
        let folder = TempDir::new().unwrap();
        random_machine(seed, STRETCHES)
            .write(folder.path())
            .unwrap();
        let recording = Recording::open(
            &folder.path().join("perf.data"),
            Path::new("perf.data"),
            &Default::default(),
        );
        let recording = recording.unwrap();
        Self { folder, recording }
    }

    fn engine(&self, jobs: usize, sizes: Sizes) -> Engine {
        let settings = Settings {
            itrace: "bi97il4".parse().unwrap(),
            search: SearchPaths {
                symfs: vec![self.folder.path().join("symfs")],
                ..SearchPaths::default()
            },
            calls: true,
            ..Settings::default()
        };
        let mut engine = Engine::new(settings, NonZeroUsize::new(jobs));
        engine.sizes = sizes;
        engine
    }

    fn convert(&self, engine: &Engine) -> Files {
        let out = TempDir::new().unwrap();
        let path = |table: Table, part| out.path().join(format!("{}-{part}", table.name()));
        let converted = engine
            .convert(&self.recording, "r", &path, &|_| true)
            .unwrap();
        let parts = converted.parts.into_iter();
        let parts = parts.flat_map(|(table, count)| (0..count).map(move |part| (table, part)));
        let read = |(table, part): (Table, _)| {
            (
                (table.name(), part),
                std::fs::read(path(table, part)).unwrap(),
            )
        };
        parts.map(read).collect()
    }
}

fn with_durations(mut engine: Engine, durations: bool) -> Engine {
    engine.settings.durations = durations;
    engine
}

/// Of all tables, sorted.
fn rows(files: &Files) -> Vec<String> {
    let mut rows = Vec::new();
    for ((table, _), file) in files {
        let reader = SerializedFileReader::new(bytes::Bytes::from(file.clone())).unwrap();
        for row in reader.get_row_iter(None).unwrap() {
            let row = format!("{table} {}", row.unwrap());
            // The rounding of durations depends on the cuts.
            rows.extend(row.split(", nanoseconds").next().map(str::to_owned));
        }
    }
    rows.sort();
    rows
}

/// The `ticks` of each row of `stacks`.
fn ticks(files: &Files) -> Vec<i64> {
    let column = Table::Stacks.schema().index_of("ticks").unwrap();
    let file = bytes::Bytes::from(files[&("stacks", 0)].clone());
    let reader = SerializedFileReader::new(file).unwrap();
    let rows = reader.get_row_iter(None).unwrap();
    Vec::from_iter(rows.filter_map(|row| row.unwrap().get_long(column).ok()))
}

#[test]
fn cold_warm_and_absent_caches_give_the_same_files() {
    for seed in seeds() {
        let machine = Machine::new(seed);
        let mut plain = machine.engine(1, Sizes::default());
        plain.new_caches = Caches::absent;
        let expected = machine.convert(&plain);
        // With durations, every packet is taken on its own.
        let one_by_one =
            machine.convert(&with_durations(machine.engine(1, Sizes::default()), true));
        assert!(
            one_by_one[&("branches", 0)] == expected[&("branches", 0)],
            "seed {seed}"
        );
        let cached = machine.engine(1, Sizes::default());
        assert!(machine.convert(&cached) == expected, "seed {seed}, cold");
        assert!(machine.convert(&cached) == expected, "seed {seed}, warm");
    }
}

#[test]
fn any_segment_size_gives_the_same_rows() {
    for seed in seeds() {
        let machine = Machine::new(seed);
        let engine = |jobs, sizes| with_durations(machine.engine(jobs, sizes), seed % 2 == 0);
        let whole = machine.convert(&engine(1, Sizes::default()));
        let sizes = Sizes {
            segment: Sizes::TINY.segment + seed % 7 * 90,
            lead_in: Sizes::TINY.lead_in + seed % 5 * 30,
            batch: Sizes::TINY.batch << (seed % 4),
            ..Sizes::TINY
        };
        let cut = machine.convert(&engine(3, sizes));
        let (found, expected) = (rows(&cut), rows(&whole));
        let only_in = |a: &[String], b: &[String]| -> Vec<String> {
            let missing = a.iter().filter(|row| b.binary_search(row).is_err());
            missing.take(3).cloned().collect()
        };
        assert_eq!(
            only_in(&found, &expected),
            only_in(&expected, &found),
            "seed {seed}"
        );
        assert_eq!(found.len(), expected.len(), "seed {seed}");

        let (found, expected) = (ticks(&cut), ticks(&whole));
        let sum = |ticks: &[i64]| ticks.iter().sum::<i64>();
        assert_eq!(sum(&found), sum(&expected), "seed {seed}");
        let differences = found.iter().zip(&expected).map(|(a, b)| a.abs_diff(*b));
        assert!(differences.max() <= Some(4), "seed {seed}");
    }
}

#[test]
fn any_number_of_jobs_gives_the_same_files() {
    for seed in seeds() {
        let machine = Machine::new(seed);
        let engine = |jobs| with_durations(machine.engine(jobs, Sizes::TINY), seed % 2 == 0);
        let expected = machine.convert(&engine(1));
        for jobs in [2, 16] {
            let found = machine.convert(&engine(jobs));
            assert!(found == expected, "seed {seed}, {jobs} jobs");
        }
    }
}

/// Threads guess only when they happen to be early, so here every segment is guessed.
#[test]
fn a_guess_that_is_taken_for_right_gives_what_the_truth_gives() {
    let (mut right, mut wrong) = (0, 0);
    let sizes = Sizes {
        lead_in: 200,
        ..Sizes::TINY
    };
    for seed in seeds() {
        let machine = Machine::new(seed);
        let engine = with_durations(machine.engine(1, sizes), seed % 2 == 0);
        let prepared = Prepared::new(&engine, &machine.recording).unwrap();
        let (context, caches) = (&prepared.context().decode, &mut Caches::default());
        let mut checkpoints = BTreeMap::new();
        for segment in Segments::new(&machine.recording, sizes) {
            let truth = checkpoints.remove(&segment.stream);
            let expected = decode(context, caches, &segment, truth.clone());
            if let Some(mut guess) = Guess::new(context, caches, &segment, None) {
                guess.decode(context, caches, &segment);
                let guessed = guess.into_decoded(context, &truth.unwrap());
                *(if guessed.is_some() {
                    &mut right
                } else {
                    &mut wrong
                }) += 1;
                let is_same = |it: crate::flow::Decoded| {
                    it.batches == expected.batches && it.checkpoint == expected.checkpoint
                };
                assert!(guessed.is_none_or(is_same), "seed {seed}");
            }
            checkpoints.extend(expected.checkpoint.map(|it| (segment.stream, it)));
        }
    }
    assert!(right > wrong && wrong > 0, "{right} right, {wrong} wrong");
}

#[cfg(feature = "cli")]
#[test]
fn any_segment_size_gives_the_same_script_in_order_of_time() {
    for seed in seeds() {
        let machine = Machine::new(seed);
        let script = |jobs, sizes| {
            let (mut text, mut engine) = (Vec::new(), machine.engine(jobs, sizes));
            engine.settings.itrace = "bi97il4gs9".parse().unwrap();
            let fields = "time,cpu,callindent,ip,addr,brstack".parse().unwrap();
            let write = |more: &[u8]| {
                text.extend(more);
                std::ops::ControlFlow::Continue(())
            };
            engine.script(&machine.recording, fields, write).unwrap();
            String::from_utf8(text).unwrap()
        };
        let text = script(1, Sizes::default());
        let starts = text.lines().filter(|line| line.starts_with('['));
        let times = starts.map(|line| line.split([']', ':']).nth(1).unwrap());
        let times = Vec::from_iter(times.map(|time| (time.len(), time)));
        assert!(times.len() > 100 && times.is_sorted(), "seed {seed}");
        // With no times, streams take turns segment by segment.
        if times.iter().any(|&time| time != times[0]) {
            assert!(script(3, Sizes::TINY) == text, "seed {seed}");
        }
    }
}
