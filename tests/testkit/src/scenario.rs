//! A recording in a few lines: code, then what happened, in order.

use crate::elf::{Elf, Kind};
use crate::isa::Instruction;
use crate::packets::{Context, Encoder, Etm3, Etm4, outcomes};
use crate::perfdata::{BuildId, Mapping, Record, Setup, Stamp, Thread, Writer};
use crate::unit::{Protocol, Unit};
use std::fs;
use std::io::Result;
use std::path::Path;

/// The process that runs the scenario's program, `/bin/program`.
pub const PID: u32 = 100;
/// The clock advances by this with each record.
const RECORD_NS: u64 = 10;

type Step = Box<dyn FnOnce(&mut Writer) -> Result<()>>;

/// Packets gather in a fragment, which a change of CPU or the scenario's end completes.
pub struct Scenario {
    setup: Setup,
    program: Elf,
    files: Vec<(String, Vec<u8>)>,
    steps: Vec<Step>,
    fragment: Option<Encoder>,
    /// CPUs that will get no further HW_ID record.
    announced: Vec<u32>,
    stamp: Stamp,
    context: Context,
    input: String,
    options: Vec<String>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self::on([Unit::new(Protocol::Etm4, 0)])
    }
}

/// The machine and its files.
impl Scenario {
    /// One CPU with ETMv4 and context IDs, without timestamps.
    pub fn new() -> Self {
        Self::default()
    }

    pub fn on(units: impl IntoIterator<Item = Unit>) -> Self {
        let setup = Setup::new(units.into_iter().collect());
        let first = setup.units.first().copied();
        let scenario = Self {
            setup,
            program: Elf::aarch64(Kind::Executable),
            files: Vec::new(),
            steps: Vec::new(),
            fragment: None,
            announced: Vec::new(),
            stamp: Stamp {
                thread: Thread::main(PID),
                cpu: first.map_or(0, |u| u.cpu),
                time: 100,
            },
            context: Context::user(PID),
            input: "perf.data".into(),
            options: Vec::new(),
        };
        match first.map(|unit| unit.protocol) {
            Some(Protocol::Etm3 | Protocol::Ptm) => scenario.aarch32(),
            _ => scenario,
        }
    }

    /// The program is a 32-bit one. This comes before its code.
    pub fn aarch32(mut self) -> Self {
        self.program = Elf::arm(Kind::Executable);
        self.context.aarch64 = false;
        self
    }

    pub fn setup(mut self, change: impl FnOnce(&mut Setup)) -> Self {
        change(&mut self.setup);
        self
    }

    pub fn without_hardware_ids(mut self) -> Self {
        self.announced = self.setup.units.iter().map(|unit| unit.cpu).collect();
        self
    }

    pub fn code(mut self, address: u64, code: impl AsRef<[Instruction]>) -> Self {
        self.program = self.program.code(address, code);
        self
    }

    pub fn function(mut self, name: &str, address: u64, code: impl AsRef<[Instruction]>) -> Self {
        self.program = self.program.function(name, address, code);
        self
    }

    /// A file in the scenario's folder.
    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), bytes.into()));
        self
    }

    /// Puts a binary in `symfs`.
    pub fn install(self, path: &str, elf: &Elf) -> Self {
        self.file(&format!("symfs{path}"), elf.to_bytes())
    }

    /// Puts a binary in the build-ID cache `debug`, under `name`, as the one with `build_id`.
    pub fn cache(self, build_id: &[u8], name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        self.file(
            &format!("debug/.build-id/{}/{}/{name}", &hex[..2], &hex[2..]),
            bytes,
        )
    }

    pub fn vmlinux(self, elf: &Elf) -> Self {
        self.file("vmlinux", elf.to_bytes())
            .options("--vmlinux vmlinux")
    }

    /// Makes the recording a `perf record --kcore` folder.
    pub fn kcore(mut self, kcore: &Elf, kallsyms: &str) -> Self {
        self.input = "perf.data/data".into();
        self.file("perf.data/kcore_dir/kcore", kcore.to_bytes())
            .file("perf.data/kcore_dir/kallsyms", kallsyms)
            .file("perf.data/kcore_dir/modules", "")
    }

    /// Options for the command that reads it, between spaces.
    pub fn options(mut self, options: &str) -> Self {
        self.options
            .extend(options.split_whitespace().map(String::from));
        self
    }

    /// Writes `perf.data` and the other files into `folder`, and gives the options.
    pub fn write(mut self, folder: &Path) -> Result<Vec<String>> {
        const PROGRAM: &str = "/bin/program";
        self = self.end_fragment();
        let (program, steps) = (self.program.clone(), std::mem::take(&mut self.steps));
        self = self
            .thread(Thread::main(PID))
            .at(0)
            .record(Record::exec("program"));
        if !program.loads().is_empty() {
            self = self.library(PROGRAM, &program, 0);
        }
        for (path, bytes) in &self.files {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, bytes)?;
        }
        let mut writer = Writer::create(&folder.join(self.input), self.setup)?;
        self.steps
            .into_iter()
            .chain(steps)
            .try_for_each(|step| step(&mut writer))?;
        writer.finish()?;
        Ok(self.options)
    }
}

/// Side-band records.
impl Scenario {
    /// Sets the clock, in nanoseconds. By default a tick is one too.
    pub fn at(mut self, time: u64) -> Self {
        self.stamp.time = time;
        self
    }

    pub fn cpu(mut self, cpu: u32) -> Self {
        self = self.end_fragment();
        self.stamp.cpu = cpu;
        self
    }

    /// Later records and packets are this thread's.
    pub fn thread(mut self, thread: Thread) -> Self {
        (self.stamp.thread, self.context.tid) = (thread, thread.tid);
        self
    }

    pub fn fork(self, child: Thread) -> Self {
        let parent = self.stamp.thread;
        self.thread(child)
            .record(Record::Fork { parent })
            .thread(parent)
    }

    pub fn record(self, record: Record) -> Self {
        self.custom(move |writer, stamp| writer.record(stamp, &record))
    }

    /// Writes whatever the other methods cannot.
    pub fn custom(mut self, step: impl FnOnce(&mut Writer, Stamp) -> Result<()> + 'static) -> Self {
        let stamp = self.stamp;
        self.stamp.time += RECORD_NS;
        self.steps.push(Box::new(move |writer| step(writer, stamp)));
        self
    }

    /// Maps a binary `bias` above its own addresses, and leaves it for the test to supply.
    pub fn map(mut self, path: &str, elf: &Elf, bias: u64) -> Self {
        for load in elf.loads() {
            let (start, size, file_offset) = (load.address + bias, load.size, load.file_offset);
            let mapping = Mapping {
                start,
                size,
                file_offset,
                path: path.into(),
            };
            self = self.record(Record::Map {
                mapping,
                build_id: None,
            });
        }
        self.build_id(path, elf, false)
    }

    pub fn library(self, path: &str, elf: &Elf, bias: u64) -> Self {
        self.install(path, elf).map(path, elf, bias)
    }

    /// Maps a kernel, `slide` above its own addresses. Its `_text` begins its first segment.
    pub fn kernel(self, elf: &Elf, slide: u64) -> Self {
        let text = elf.loads()[0];
        let (start, path) = (text.address + slide, "[kernel.kallsyms]_text".into());
        self.record(Record::KernelMap(Mapping {
            start,
            size: text.size,
            file_offset: start,
            path,
        }))
        .build_id("[kernel.kallsyms]", elf, true)
    }

    pub fn module(self, path: &str, elf: &Elf, start: u64) -> Self {
        let mapping = Mapping {
            start,
            size: elf.loads()[0].size,
            file_offset: 0,
            path: path.into(),
        };
        self.record(Record::KernelMap(mapping))
            .build_id(path, elf, true)
    }

    fn build_id(self, path: &str, elf: &Elf, kernel: bool) -> Self {
        let build_id = BuildId {
            path: path.into(),
            id: elf.build_id(),
            kernel,
        };
        self.custom(|writer, _| writer.build_id(build_id))
    }

    /// The HW_ID records of every unit, as for a test that writes its own buffers.
    pub fn hardware_ids(self) -> Self {
        self.without_hardware_ids().custom(|writer, stamp| {
            let units = writer.setup().units.clone();
            units.iter().try_for_each(|unit| {
                writer.record(
                    Stamp {
                        cpu: unit.cpu,
                        ..stamp
                    },
                    &Record::hardware_id(unit),
                )
            })
        })
    }
}

/// Packets.
impl Scenario {
    /// The exception level in later packets.
    pub fn el(mut self, el: u8) -> Self {
        self.context.el = el;
        self
    }

    pub fn trace_on(self, address: u64) -> Self {
        self.packets(|encoder, context| encoder.trace_on(address, context))
    }

    pub fn sync(self, address: u64) -> Self {
        self.packets(|encoder, context| encoder.sync(address, context))
    }

    pub fn atoms(self, atoms: &str) -> Self {
        self.packets(|encoder, _| outcomes(atoms).for_each(|taken| encoder.atom(taken)))
    }

    /// The next waypoint is taken, and the trace gives its target.
    pub fn branch_to(self, target: u64) -> Self {
        self.packets(|encoder, _| encoder.branch_to(target))
    }

    /// A context packet, for the present thread and exception level.
    pub fn context(self) -> Self {
        self.packets(|encoder, context| encoder.context(context))
    }

    /// ETMv4: execution goes on at `address`, at another exception level.
    pub fn enter(self, el: u8, address: u64) -> Self {
        let context = Context { el, ..self.context };
        self.el(el)
            .etm4(|packets| packets.address_with_context(address, context))
    }

    /// It also moves the clock past `ticks`.
    pub fn timestamp(self, ticks: u64) -> Self {
        let mut scenario = self.packets(|encoder, _| encoder.timestamp(ticks));
        scenario.stamp.time = scenario.stamp.time.max(ticks + RECORD_NS);
        scenario
    }

    pub fn raw(self, bytes: &[u8]) -> Self {
        self.packets(|encoder, _| encoder.raw(bytes))
    }

    pub fn etm4(self, write: impl FnOnce(&mut Etm4) -> &mut Etm4) -> Self {
        self.packets(|encoder, _| match encoder {
            Encoder::Etm4(packets) => _ = write(packets),
            Encoder::Etm3(_) => panic!("the unit is ETMv3 or PTM"),
        })
    }

    pub fn etm3(self, write: impl FnOnce(&mut Etm3) -> &mut Etm3) -> Self {
        self.packets(|encoder, _| match encoder {
            Encoder::Etm3(packets) => _ = write(packets),
            Encoder::Etm4(_) => panic!("the unit is ETMv4 or ETE"),
        })
    }

    pub fn end_fragment(self) -> Self {
        self.end_fragment_with(0)
    }

    /// `flags` are those of its AUX record.
    pub fn end_fragment_with(mut self, flags: u64) -> Self {
        let Some(packets) = self.fragment.take().map(|mut encoder| encoder.drain()) else {
            return self;
        };
        self.custom(move |writer, stamp| writer.fragment(stamp, &packets, flags))
    }

    fn packets(mut self, write: impl FnOnce(&mut Encoder, Context)) -> Self {
        let unit = self.setup.unit(self.stamp.cpu);
        if !self.announced.contains(&unit.cpu) {
            self.announced.push(unit.cpu);
            self = self.record(Record::hardware_id(&unit));
        }
        if self.fragment.is_none() {
            self = self.record(Record::TraceStart);
        }
        write(
            self.fragment.get_or_insert_with(|| Encoder::new(unit)),
            self.context,
        );
        self
    }
}
