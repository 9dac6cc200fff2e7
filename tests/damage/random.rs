//! Seeded cuts and byte changes of the corpus.
//!
//! `ETM2PARQUET_DAMAGE_CASES` is a count, or a range of seeds such as `4711..4712`.
//! `ETM2PARQUET_BIN` may name an optimised build, which is faster but checks no arithmetic.

use std::ops::Range;

use etm2parquet_testkit::random::Random;

use crate::command::convert;
use crate::corpus::{Original, original, originals};
use crate::layout::{self, Record};

const CASES: u64 = 10_000;

#[derive(Debug)]
enum Damage {
    Cut(usize),
    /// Offsets and their new bytes, all within trace.
    Trace(Vec<(usize, u8)>),
    /// The same outside trace. Any record may bear on any row, so none has to outlive it.
    Records(Vec<(usize, u8)>),
}

impl Damage {
    fn choose(original: &Original, random: &mut Random) -> Self {
        let in_trace = |offset| original.payloads.iter().any(|p| p.contains(&offset));
        let changes = |random: &mut Random, trace: bool| {
            let mut changes = Vec::new();
            for _ in 0..random.pick(&[1, 1, 2, 8]) {
                let mut offsets = std::iter::repeat_with(|| random.below(original.bytes.len()));
                let offset = offsets.find(|&offset| in_trace(offset) == trace).unwrap();
                let old = original.bytes[offset];
                let bytes = [
                    0,
                    0xff,
                    !old,
                    old ^ 1 << random.below(8),
                    random.bits() as u8,
                ];
                let new = random.pick(&bytes);
                changes.push((offset, if new == old { !old } else { new }));
            }
            changes
        };
        match random.below(3) {
            0 => Self::Cut(random.below(original.bytes.len())),
            1 => Self::Trace(changes(random, true)),
            _ => Self::Records(changes(random, false)),
        }
    }

    /// Gives how many rows had to outlive it.
    fn try_on(&self, original: &Original) -> Result<usize, String> {
        let mut bytes = original.bytes.clone();
        match self {
            Self::Cut(length) => bytes.truncate(*length),
            Self::Trace(changes) | Self::Records(changes) => {
                changes.iter().for_each(|&(at, byte)| bytes[at] = byte);
            }
        }
        let outcome = convert(&bytes, original.code.path())?;
        let first = match self {
            Self::Cut(length) => *length,
            Self::Trace(changes) => changes.iter().min().unwrap().0,
            Self::Records(_) => return Ok(0),
        };
        original.check(first, &outcome.streams()).or_else(|lost| {
            // perf may save one CPU's trace before the mappings that another CPU reported.
            let records = layout::records(&original.bytes);
            let is_cut_off = |r: &Record| r.kind == layout::MMAP2 && r.bytes.end > bytes.len();
            let is_stated = outcome.gap_reasons().iter().any(|gap| gap == "unmapped");
            match records.iter().any(is_cut_off) && is_stated {
                true => Ok(0),
                false => Err(lost),
            }
        })
    }
}

fn seeds() -> Range<u64> {
    let Ok(cases) = std::env::var("ETM2PARQUET_DAMAGE_CASES") else {
        return 0..CASES;
    };
    let (first, end) = cases.split_once("..").unwrap_or(("0", &cases));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
#[ignore = "needs the corpus"]
fn random_damage_spares_the_rows_before_it() {
    let originals = originals();
    let shares = originals
        .iter()
        .flat_map(|o| std::iter::repeat_n(o, o.share));
    let shares: Vec<_> = shares.collect();
    let (mut failures, mut rows) = (0, 0);
    for seed in seeds() {
        let random = &mut Random(seed);
        let original = random.pick(&shares);
        let damage = Damage::choose(original, random);
        match damage.try_on(original) {
            Ok(spared) => rows += spared,
            Err(failure) => {
                eprintln!("seed {seed}, {}, {damage:?}: {failure}", original.name);
                failures += 1;
            }
        }
        if seed % 500 == 499 {
            eprintln!("to seed {seed}: {failures} failures, {rows} rows spared");
        }
    }
    assert_eq!(failures, 0);
    assert!(rows > 0 || seeds().count() < 20, "no case demanded a row");
}

#[test]
#[ignore = "needs the corpus"]
fn a_lost_row_is_noticed() {
    let original = original(0);
    let mut streams = convert(&original.bytes, original.code.path())
        .unwrap()
        .streams();
    let (end, rows) = (original.bytes.len(), streams.values().map(Vec::len).sum());
    assert_eq!(original.check(end, &streams), Ok(rows));
    streams.values_mut().next().unwrap().remove(1);
    assert!(original.check(end, &streams).is_err());
}
