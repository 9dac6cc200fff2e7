//! The scratch folder, the recordings and the seeds that the fuzz targets share.

mod machine;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use etm2parquet::fuzzing::{self, REGISTER_BYTES, WRITE_TABLES};
use etm2parquet_testkit::frames::Formatter;
use etm2parquet_testkit::perfdata::Thread;
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::scenario::{PID, Scenario};
use etm2parquet_testkit::unit::{Protocol, Unit};

const SEEDS: u64 = 24;

/// A scratch folder with the binaries of some machines, and a recording of each.
struct Bench {
    folder: PathBuf,
    templates: Vec<Vec<u8>>,
}

static BENCH: OnceLock<Bench> = OnceLock::new();

/// The units of a machine, with the options that the bits of `variant` choose.
fn units(protocols: &[Protocol], variant: u64) -> Vec<Unit> {
    let unit = |(&protocol, cpu)| Unit {
        timestamps: variant & 1 != 0,
        return_stack: variant & 2 != 0 && protocol != Protocol::Etm3,
        cycle_counts: variant & 4 != 0,
        ..Unit::new(protocol, cpu)
    };
    protocols.iter().zip(0..).map(unit).collect()
}

/// Saves a starting input in the folder that `ETM2PARQUET_FUZZ_SEEDS` names, if it is set.
fn seed(number: u64, input: &[u8]) {
    if let Some(folder) = env::var_os("ETM2PARQUET_FUZZ_SEEDS") {
        fs::write(PathBuf::from(folder).join(format!("seed-{number}")), input).unwrap();
    }
}

fn options(number: u64) -> u8 {
    match number % 12 {
        0 => WRITE_TABLES,
        other => other as u8,
    }
}

impl Bench {
    fn new() -> Self {
        let folder = env::temp_dir().join(format!("etm2parquet-fuzz-{}", std::process::id()));
        Self {
            folder,
            templates: Vec::new(),
        }
    }

    fn record(&self, scenario: Scenario) -> Vec<u8> {
        fs::create_dir_all(&self.folder).unwrap();
        scenario.write(&self.folder).unwrap();
        fs::read(self.folder.join("perf.data")).unwrap()
    }
}

/// Prepares `trace`. Each of `machines` lists its CPUs; with several CPUs, the trace has frames.
pub fn prepare_trace(machines: &[&[Protocol]]) {
    let mut bench = Bench::new();
    for protocols in machines {
        let scenario = machine::scenario(units(protocols, 0)).hardware_ids();
        let template = bench.record(scenario.at(1 << 40).trace_on(machine::A64));
        bench.templates.push(template);
    }
    for number in 0..SEEDS {
        let (random, index) = (&mut Random(number), number as usize % machines.len());
        let protocols = machines[index];
        let (plain, units) = (units(protocols, 0), units(protocols, number / 3));
        let flips = plain[0].control_register() ^ units[0].control_register();
        let mut input = vec![index as u8, options(number)];
        input.extend(flips.to_le_bytes());
        input.resize(2 + REGISTER_BYTES, 0);
        if let [unit] = units[..] {
            input.extend(machine::wander(unit, random));
        } else {
            let mut frames = Formatter::default();
            for &unit in &units {
                let packets = machine::wander(unit, random);
                frames.push(unit.trace_id, &packets);
                if random.percent(20) {
                    frames.barrier();
                }
            }
            input.extend(frames.finish());
        }
        seed(number, &input);
    }
    _ = BENCH.set(bench);
}

/// The first byte chooses the machine.
pub fn trace(input: &[u8]) {
    let Bench { folder, templates } = BENCH.get().unwrap();
    if let Some((&machine, input)) = input.split_first() {
        let template = &templates[usize::from(machine) % templates.len()];
        fuzzing::trace(folder, template, input);
    }
}

/// Prepares `container`.
pub fn prepare_container() {
    let bench = Bench::new();
    for number in 0..SEEDS {
        let random = &mut Random(number);
        let protocol = random.pick(&[Protocol::Etm4, Protocol::Ete, Protocol::Etm3, Protocol::Ptm]);
        let units = units(&[protocol; 2], number);
        let mut scenario =
            machine::scenario(units.clone()).setup(|setup| machine::vary(setup, random));
        for unit in units.iter().cycle().take(3) {
            let packets = machine::wander(*unit, random);
            let thread = Thread::main(PID + random.below(2) as u32);
            scenario = scenario.cpu(unit.cpu).thread(thread).raw(&packets);
            scenario = scenario.end_fragment_with(random.pick(&[0, 0, 1, 2, 4]));
        }
        let file = bench.record(scenario);
        seed(number, &[&[options(number)], &file[..]].concat());
    }
    _ = BENCH.set(bench);
}

pub fn container(input: &[u8]) {
    fuzzing::container(&BENCH.get().unwrap().folder, input);
}
