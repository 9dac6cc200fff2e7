//! However a buffer is packaged, wrapped and cut, its rows are true and its whole stretches are there.

use std::ops::Range;

use etm2parquet_testkit::frames::{NULL_ID, through_port};
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::random_flow::{
    Block, REGIONS, Walk, random_blocks, random_unit, region_code,
};
use etm2parquet_testkit::tracer::Tracer;

use crate::round_trip::without_handler;
use crate::support::*;

const SEEDS: u64 = 48;
/// For each source.
const STRETCHES: usize = 60;
/// Every protocol's A-sync ends so.
const A_SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];

/// From a Trace On to an exception.
struct Stretch {
    source: usize,
    /// Holds all of its bytes in the buffer.
    bytes: Range<usize>,
    rows: Range<usize>,
    has_sync: bool,
}

struct Buffer {
    bytes: Vec<u8>,
    stretches: Vec<Stretch>,
    /// The rows of each source.
    truth: Vec<Vec<String>>,
}

impl Buffer {
    /// A unit that is `raw` writes no frames, and is the only source.
    fn new(random: &mut Random, unit: Unit, aarch64: bool, blocks: &[Block]) -> Self {
        let count = if unit.raw { 1 } else { 1 + random.below(3) };
        let has_port = !unit.raw && random.percent(30);
        let source = |index: usize| {
            let context = Context {
                aarch64,
                ..Context::user(PID + index as u32)
            };
            let seed = random.below(1 << 30) as u64;
            (Walk::new(Random(seed), blocks), Tracer::new(unit, context))
        };
        let mut sources = Vec::from_iter((0..count).map(source));
        let (mut bytes, mut stretches) = (Vec::new(), Vec::<Stretch>::new());
        let mut frames = Formatter::default();
        for _ in 0..STRETCHES * count {
            let source = random.below(count);
            let (walk, tracer) = &mut sources[source];
            let (start, first_row) = (bytes.len(), walk.rows.len());
            walk.stretch(tracer);
            let packets = tracer.drain();
            // The padding makes the formatter repeat the ID, and gives out the stretch's last frame.
            frames
                .push(1 + source as u8, &packets)
                .push(NULL_ID, &[0; 16]);
            bytes.extend(match has_port {
                _ if unit.raw => packets.clone(),
                true => through_port(&frames.drain(), random),
                false => frames.drain(),
            });
            stretches.push(Stretch {
                source,
                bytes: start..bytes.len(),
                rows: first_row..walk.rows.len(),
                has_sync: packets.windows(A_SYNC.len()).any(|it| it == A_SYNC),
            });
        }
        Self {
            bytes,
            stretches,
            truth: sources.into_iter().map(|(walk, _)| walk.rows).collect(),
        }
    }

    /// The rows of the stretches in `kept` that follow a synchronisation point in it.
    fn certain_rows(&self, source: usize, kept: &Range<usize>) -> &[String] {
        let own = self.stretches.iter().filter(|it| it.source == source);
        let whole = own.filter(|it| kept.start <= it.bytes.start && it.bytes.end <= kept.end);
        let certain = Vec::from_iter(whole.skip_while(|it| !it.has_sync).skip(1));
        let ends = certain.first().zip(certain.last());
        ends.map_or(&[], |(first, last)| {
            &self.truth[source][first.rows.start..last.rows.end]
        })
    }
}

fn holds(all: &[String], run: &[String]) -> bool {
    run.is_empty() || all.windows(run.len()).any(|window| window == run)
}

#[test]
fn wrapped_and_cut_buffers_give_true_rows() {
    for seed in 0..SEEDS {
        let random = &mut Random(seed);
        let unit = Unit {
            raw: random.percent(25),
            ..random_unit(random)
        };
        let aarch64 = matches!(unit.protocol, Protocol::Etm4 | Protocol::Ete) && random.percent(70);
        let blocks = random_blocks(random, aarch64);
        let code = (0..REGIONS).flat_map(|region| region_code(&blocks, region, aarch64));
        let elf = [Elf::arm, Elf::aarch64][usize::from(aarch64)](Kind::Executable);
        let elf = code.fold(elf, |elf, (address, code)| elf.code(address, code));
        let buffer = Buffer::new(random, unit, aarch64, &blocks);

        let size = buffer.bytes.len();
        let kept = random.below(size / 3)..size - random.below(size / 3);
        let mut file = buffer.bytes[kept.clone()].to_vec();
        let mut command = format!(
            "convert trace.bin -o out --elf program --raw {:?}",
            unit.protocol
        );
        if random.percent(50) {
            let pointer = random.below(file.len());
            file.rotate_right(pointer);
            command += &format!(" --write-pointer {pointer}");
        }
        if unit.speculation > 0 {
            command += &format!(" --register TRCIDR8={}", unit.speculation);
        }
        let scenario = Scenario::new().file("trace.bin", file);
        let output = scenario
            .file("program", elf.to_bytes())
            .files()
            .run(&command);
        let case = format!("seed {seed}: {unit:?}: {}", output.stderr);
        assert_eq!(output.status, Some(0), "{case}");

        let lines = output.branches("stream kind from_ip to_ip insn_count");
        for (source, truth) in buffer.truth.iter().enumerate() {
            let own = |line: &String| {
                line.strip_prefix(&format!("{source} "))
                    .map(without_handler)
            };
            let rows = Vec::from_iter(lines.iter().filter_map(own));
            let certain = buffer.certain_rows(source, &kept);
            assert!(!certain.is_empty() && holds(&rows, certain), "{case}");
            // The first leg began before the cut, and the last one ends after it.
            assert!(holds(truth, &rows[2..rows.len() - 1]), "{case}");
        }
        assert_eq!(
            output.table("streams", "stream").len(),
            buffer.truth.len(),
            "{case}"
        );
    }
}
