//! A random recording of an untidy machine, for tests that compare one way of decoding with another.
//!
//! CPUs may share a sink, threads and processes take turns, binaries may be missing or replaced,
//! buffers wrap, and bytes are damaged. What the right rows are is not known.

use crate::elf::{Elf, Kind};
use crate::frames::Formatter;
use crate::packets::Context;
use crate::perfdata::{Record, Thread};
use crate::random::Random;
use crate::random_flow::{Block, REGIONS, Walk, random_blocks, random_unit, region_code};
use crate::scenario::{PID, Scenario};
use crate::tracer::Tracer;
use crate::unit::{Protocol, Unit};

const THREADS: [Thread; 3] = [
    Thread { pid: PID, tid: PID },
    Thread {
        pid: PID,
        tid: PID + 1,
    },
    Thread {
        pid: PID + 2,
        tid: PID + 2,
    },
];

/// Each source has up to `stretches` stretches of flow, of some tens of bytes each.
pub fn random_machine(seed: u64, stretches: usize) -> Scenario {
    let mut random = Random(seed);
    let first = random_unit(&mut random);
    let aarch64 = matches!(first.protocol, Protocol::Etm4 | Protocol::Ete) && random.percent(70);
    let unit = |cpu| {
        let Unit {
            trace_id,
            header_id,
            ..
        } = Unit::new(first.protocol, cpu);
        Unit {
            cpu,
            trace_id,
            header_id,
            ..first
        }
    };
    let units: Vec<_> = (0..=random.below(3) as u32).map(unit).collect();
    let per_thread = random.percent(20);
    let mut scenario = Scenario::on(units.clone()).setup(|it| it.per_thread = per_thread);
    scenario = scenario.hardware_ids();

    let [blocks, other_blocks] = [(); 2].map(|()| random_blocks(&mut random, aarch64));
    for region in 0..REGIONS {
        let (path, elf) = (format!("/lib/{region}"), library(&blocks, region, aarch64));
        scenario = match random.percent(10) {
            true => scenario.map(&path, &elf, 0),
            false => scenario.library(&path, &elf, 0),
        };
    }
    scenario = scenario.fork(THREADS[1]).fork(THREADS[2]);

    let mut walk = Walk::new(random, &blocks);
    for _fragment in 0..=walk.random.below(3) {
        let start = walk.ticks;
        let sources: Vec<_> = (units.iter())
            .map(|&unit| source(&mut walk, unit, aarch64, stretches))
            .collect();
        let random = &mut walk.random;
        walk.ticks += 1000;
        scenario = scenario.at(start + random.below((walk.ticks - start - 900) as usize) as u64);
        let (region, thread) = (random.below(REGIONS), random.pick(&THREADS));
        scenario = match random.below(6) {
            0 => (scenario.thread(thread)).library(
                "/lib/other",
                &library(&other_blocks, region, aarch64),
                0,
            ),
            1 => (scenario.thread(THREADS[2]).record(Record::exec("next"))).library(
                &format!("/lib/{region}"),
                &library(&blocks, region, aarch64),
                0,
            ),
            _ => scenario,
        };
        scenario = scenario.thread(THREADS[0]).at(walk.ticks - 500);
        if first.raw || random.percent(30) {
            for (unit, bytes) in units.iter().zip(sources) {
                scenario = scenario.cpu(unit.cpu).raw(&bytes).end_fragment();
            }
        } else {
            let frames = shared_sink(random, &units, &sources);
            scenario = scenario.custom(move |file, stamp| file.saved(stamp, &frames, 0));
        }
    }
    scenario.options("--symfs symfs")
}

fn library(blocks: &[Block], region: usize, aarch64: bool) -> Elf {
    let empty = if aarch64 { Elf::aarch64 } else { Elf::arm };
    let code = region_code(blocks, region, aarch64).into_iter();
    code.fold(empty(Kind::Executable), |elf, (address, code)| {
        elf.function(&format!("f{address:x}"), address, code)
    })
}

fn source(walk: &mut Walk<'_>, unit: Unit, aarch64: bool, stretches: usize) -> Vec<u8> {
    let mut tracer = Tracer::new(
        unit,
        Context {
            aarch64,
            ..Context::user(PID)
        },
    );
    for _ in 0..=walk.random.below(stretches) {
        if walk.random.percent(20) {
            tracer.switch_to(walk.random.pick(&THREADS).tid);
        }
        walk.stretch(&mut tracer);
    }
    let (mut bytes, random) = (tracer.drain(), &mut walk.random);
    if random.percent(30) {
        for _ in 0..3 {
            let index = random.below(bytes.len());
            bytes[index] = random.bits() as u8;
        }
    }
    if random.percent(20) {
        bytes.drain(..random.below(bytes.len() / 2));
    }
    bytes
}

/// The sources' bytes in turns of random length, with a barrier now and then.
fn shared_sink(random: &mut Random, units: &[Unit], sources: &[Vec<u8>]) -> Vec<u8> {
    let mut left: Vec<_> = sources.iter().map(Vec::as_slice).collect();
    let mut frames = Formatter::default();
    while left.iter().any(|bytes| !bytes.is_empty()) {
        let index = random.below(left.len());
        let turn;
        (turn, left[index]) = left[index].split_at(random.below(200).min(left[index].len()));
        frames.push(units[index].trace_id, turn);
        if random.percent(1) {
            frames.barrier();
        }
    }
    frames.finish()
}
