//! Writes recordings that are large in one way each, to measure how conversion grows.

mod machine;
mod program;
mod repeat;

use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::unit::{Protocol, Unit};
use machine::Machine;
use program::{BLOCKS_PER_FUNCTION, Library, Manner};
use std::path::Path;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: workloads KIND DIR [SIZE]
       workloads repeat FILE N DIR

Writes DIR/perf.data, DIR/perf.truth.csv (each thread's totals) and DIR/symfs.

KIND       SIZE counts                    default
cpus       CPUs                           256
processes  short processes                5000
fragments  fragments of 100 to 200 bytes  500000
huge       MiB in the one fragment        1024
bare       the same, and as trace.bin     1024
blocks     distinct blocks                1000000
erratic    MiB with no habits             32
recursion  MiB of random recursion        190

`repeat` writes a recording N times as long as FILE, which needs FILE's own symfs.";

fn libraries() -> Vec<Library> {
    (0..4).map(|index| Library::new(index, 160)).collect()
}

fn raw_units(count: u32) -> Vec<Unit> {
    (0..count)
        .map(|cpu| Unit {
            timestamps: true,
            ..Unit::trbe(cpu)
        })
        .collect()
}

/// A process on each CPU, and a sink for each 64 CPUs.
fn cpus(folder: &Path, count: usize) -> Result<()> {
    let unit = |cpu| Unit {
        timestamps: true,
        sink: Some(cpu / 64),
        trace_id: 1 + (cpu % 64) as u8,
        ..Unit::new(Protocol::Etm4, cpu)
    };
    let (libraries, cpus) = (libraries(), 0..count as u32);
    let mut machine = Machine::new(folder, cpus.clone().map(unit).collect(), &libraries)?;
    let processes = cpus.clone().map(|cpu| machine.spawn(cpu, &libraries));
    let mut processes = processes.collect::<std::io::Result<Vec<_>>>()?;
    for _round in 0..4 {
        for (cpu, process) in cpus.clone().zip(&mut processes) {
            machine.run(process, cpu, |_, bytes| bytes >= 32 << 10)?;
        }
    }
    cpus.zip(processes)
        .try_for_each(|(cpu, process)| machine.exit(process, cpu))?;
    Ok(machine.finish()?)
}

fn processes(folder: &Path, count: usize) -> Result<()> {
    let (libraries, mut random) = (libraries(), Random(1));
    let mut machine = Machine::new(folder, raw_units(4), &libraries)?;
    for cpu in (0..4).cycle().take(count) {
        let mut process = machine.spawn(cpu, &libraries)?;
        let rows = 3000 + random.below(17_000) as u64;
        machine.run(&mut process, cpu, |walk, _| {
            walk.tally.taken_branches >= rows
        })?;
        machine.exit(process, cpu)?;
    }
    Ok(machine.finish()?)
}

/// Three processes take turns on four CPUs.
fn fragments(folder: &Path, count: usize) -> Result<()> {
    let (libraries, mut random) = (libraries(), Random(1));
    let mut machine = Machine::new(folder, raw_units(4), &libraries)?;
    let processes = (0..3).map(|cpu| machine.spawn(cpu, &libraries));
    let mut processes = processes.collect::<std::io::Result<Vec<_>>>()?;
    for turn in 0..count {
        // The closing packets add 5 to 30 bytes.
        let size = 95 + random.below(75);
        machine.run(&mut processes[turn % 3], turn as u32 % 4, |_, bytes| {
            bytes >= size
        })?;
    }
    processes
        .into_iter()
        .try_for_each(|process| machine.exit(process, 0))?;
    Ok(machine.finish()?)
}

fn huge(folder: &Path, mebibytes: usize) -> Result<()> {
    one_fragment(folder, &libraries(), mebibytes, Manner::Habitual)
}

fn erratic(folder: &Path, mebibytes: usize) -> Result<()> {
    one_fragment(folder, &libraries(), mebibytes, Manner::Erratic)
}

fn recursion(folder: &Path, mebibytes: usize) -> Result<()> {
    one_fragment(folder, &[Library::recursive()], mebibytes, Manner::Erratic)
}

fn one_fragment(
    folder: &Path,
    libraries: &[Library],
    mebibytes: usize,
    manner: Manner,
) -> Result<()> {
    let machine = Machine::new(folder, vec![Unit::new(Protocol::Etm4, 0)], libraries)?;
    run_long(machine, libraries, mebibytes, manner)
}

/// The trace of `huge`, both in a perf.data and as a bare buffer.
fn bare(folder: &Path, mebibytes: usize) -> Result<()> {
    let libraries = libraries();
    let mut machine = Machine::new(folder, vec![Unit::new(Protocol::Etm4, 0)], &libraries)?;
    machine.keep_bare_buffer()?;
    run_long(machine, &libraries, mebibytes, Manner::Habitual)
}

fn run_long(
    mut machine: Machine<'_>,
    libraries: &[Library],
    mebibytes: usize,
    manner: Manner,
) -> Result<()> {
    let mut process = machine.spawn(0, libraries)?;
    process.walk.manner = manner;
    machine.run_long(&mut process, 0, mebibytes << 20)?;
    machine.exit(process, 0)?;
    Ok(machine.finish()?)
}

fn blocks(folder: &Path, count: usize) -> Result<()> {
    /// Each block then runs about as often as in the hardware trace of a compiler.
    const ROUNDS: usize = 64;
    // A few blocks in a hundred lie on no path.
    let functions = (count + count / 10).div_ceil(BLOCKS_PER_FUNCTION);
    let libraries = [Library::new(0, functions)];
    let mut machine = Machine::new(folder, raw_units(1), &libraries)?;
    let mut process = machine.spawn(0, &libraries)?;
    process.walk.manner = Manner::Exhaustive { rounds: ROUNDS };
    while process.walk.calls_from_main < ROUNDS * functions {
        machine.run(&mut process, 0, |_, bytes| bytes >= 256 << 10)?;
    }
    machine.exit(process, 0)?;
    Ok(machine.finish()?)
}

fn run(arguments: &[&str]) -> Result<()> {
    let (kind, folder, size) = match *arguments {
        ["repeat", file, runs, folder] => {
            std::fs::create_dir_all(folder)?;
            let result = repeat::write(file.as_ref(), runs.parse()?, folder.as_ref());
            return result.map_err(|error| format!("{file}: {error}").into());
        }
        [kind, folder] => (kind, folder, None),
        [kind, folder, size] => (kind, folder, Some(size.parse().map_err(|_| USAGE)?)),
        _ => return Err(USAGE.into()),
    };
    let (write, default): (fn(&Path, usize) -> Result<()>, _) = match kind {
        "cpus" => (cpus, 256),
        "processes" => (processes, 5000),
        "fragments" => (fragments, 500_000),
        "huge" => (huge, 1024),
        "bare" => (bare, 1024),
        "blocks" => (blocks, 1_000_000),
        "erratic" => (erratic, 32),
        "recursion" => (recursion, 190),
        _ => return Err(USAGE.into()),
    };
    std::fs::create_dir_all(folder)?;
    write(folder.as_ref(), size.unwrap_or(default))
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("workloads: {error}");
            ExitCode::FAILURE
        }
    }
}
