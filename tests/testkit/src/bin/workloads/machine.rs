//! Runs walks on CPUs, and writes their trace, their binaries and their totals.

use crate::program::{Library, Walk, main_program};
use etm2parquet_testkit::elf::Elf;
use etm2parquet_testkit::frames::Formatter;
use etm2parquet_testkit::packets::Context;
use etm2parquet_testkit::perfdata::{BuildId, Mapping, Record, Setup, Stamp, Thread, Writer};
use etm2parquet_testkit::tracer::{Exit, Tracer};
use etm2parquet_testkit::truth::Truth;
use etm2parquet_testkit::unit::Unit;
use std::fs;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

const PROGRAM: &str = "/usr/bin/work";
const RECORD_NS: u64 = 100;
const BLOCK_NS: u64 = 3;
const SYNC_PERIOD_BYTES: usize = 4096;

pub struct Process<'a> {
    thread: Thread,
    pub walk: Walk<'a>,
}

pub struct Machine<'a> {
    folder: &'a Path,
    writer: Writer,
    truth: Truth,
    next_pid: u32,
    now: u64,
    /// Gets a copy of a long fragment.
    bare: Option<BufWriter<fs::File>>,
    /// An `--elf` option for each mapping.
    elves: String,
}

impl<'a> Machine<'a> {
    pub fn new(folder: &'a Path, units: Vec<Unit>, libraries: &[Library]) -> Result<Self> {
        let writer = Writer::create(&folder.join("perf.data"), Setup::new(units.clone()))?;
        let mut machine = Self {
            folder,
            writer,
            truth: Truth::default(),
            next_pid: 1000,
            now: 1 << 40,
            bare: None,
            elves: String::new(),
        };
        machine.install(PROGRAM, &main_program())?;
        for library in libraries {
            machine.install(&library.path, &library.elf)?;
        }
        for unit in &units {
            machine.record(Thread::main(1000), unit.cpu, Record::hardware_id(unit))?;
        }
        Ok(machine)
    }

    /// Also writes the long fragment as the bare buffer `trace.bin`, and its options as `trace.args`.
    pub fn keep_bare_buffer(&mut self) -> Result<()> {
        self.bare = Some(BufWriter::new(fs::File::create(
            self.folder.join("trace.bin"),
        )?));
        Ok(())
    }

    /// Starts a process, with the libraries at addresses of its own.
    pub fn spawn<'l>(&mut self, cpu: u32, libraries: &'l [Library]) -> Result<Process<'l>> {
        let thread = Thread::main(self.next_pid);
        self.next_pid += 1;
        let base = 0xff00_0000_0000 + u64::from(thread.pid) * 0x3_1000;
        let placed: Vec<_> = libraries.iter().zip((base..).step_by(1 << 28)).collect();
        self.record(thread, cpu, Record::exec("work"))?;
        self.map(thread, cpu, PROGRAM, &main_program(), 0)?;
        for (library, bias) in &placed {
            self.map(thread, cpu, &library.path, &library.elf, *bias)?;
        }
        Ok(Process {
            thread,
            walk: Walk::new(placed, thread.pid.into()),
        })
    }

    /// One fragment, which lasts until `done` says so of the walk and the bytes of packets.
    pub fn run(
        &mut self,
        process: &mut Process<'_>,
        cpu: u32,
        done: impl Fn(&Walk<'_>, usize) -> bool,
    ) -> Result<()> {
        let Process { thread, walk } = process;
        self.record(*thread, cpu, Record::TraceStart)?;
        let unit = self.writer.setup().unit(cpu);
        let mut packets = Vec::new();
        trace(unit, *thread, walk, &mut self.now, done, |bytes| {
            packets.extend(bytes);
            Ok(())
        })?;
        let stamp = self.stamp(*thread, cpu);
        if unit.raw {
            return self.writer.fragment(stamp, &packets, 0);
        }
        self.writer.saved(
            stamp,
            &Formatter::default().push(unit.trace_id, &packets).finish(),
            0,
        )
    }

    /// One fragment of at least `size` bytes of frames, which is never whole in memory.
    pub fn run_long(&mut self, process: &mut Process<'_>, cpu: u32, size: usize) -> Result<()> {
        let Process { thread, walk } = process;
        self.record(*thread, cpu, Record::TraceStart)?;
        let (unit, stamp) = (self.writer.setup().unit(cpu), self.stamp(*thread, cpu));
        let done = |_: &Walk<'_>, bytes| bytes >= size.div_ceil(16) * 15;
        let mut frames = Formatter::default();
        self.writer.streamed(stamp, 0, |payload| {
            let mut write = |frames: Vec<u8>| {
                (self.bare.iter_mut()).try_for_each(|bare| bare.write_all(&frames))?;
                payload.write(&frames)
            };
            trace(unit, *thread, walk, &mut self.now, done, |bytes| {
                write(frames.push(unit.trace_id, bytes).drain())
            })?;
            write(frames.finish())?;
            Ok(Stamp {
                time: self.now,
                ..stamp
            })
        })
    }

    pub fn exit(&mut self, process: Process<'_>, cpu: u32) -> Result<()> {
        *self.truth.thread(process.thread.tid) = process.walk.tally;
        self.record(process.thread, cpu, Record::Exit)
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()?;
        if let Some(mut bare) = self.bare {
            bare.flush()?;
            fs::write(
                self.folder.join("trace.args"),
                format!("--raw=etm4\n{}", self.elves),
            )?;
        }
        fs::write(self.folder.join("perf.truth.csv"), self.truth.to_string())
    }

    fn install(&mut self, path: &str, elf: &Elf) -> Result<()> {
        let file = self.folder.join(format!("symfs{path}"));
        fs::create_dir_all(file.parent().unwrap_or(self.folder))?;
        fs::write(file, elf.to_bytes())?;
        self.writer.build_id(BuildId {
            path: path.into(),
            id: elf.build_id(),
            kernel: false,
        })
    }

    fn map(&mut self, thread: Thread, cpu: u32, path: &str, elf: &Elf, bias: u64) -> Result<()> {
        let load = elf.loads()[0];
        let (start, size, file_offset) = (load.address + bias, load.size, load.file_offset);
        self.elves += &format!("--elf={}/symfs{path}@{start:#x}\n", self.folder.display());
        let mapping = Mapping {
            start,
            size,
            file_offset,
            path: path.into(),
        };
        self.record(
            thread,
            cpu,
            Record::Map {
                mapping,
                build_id: None,
            },
        )
    }

    fn stamp(&mut self, thread: Thread, cpu: u32) -> Stamp {
        self.now += RECORD_NS;
        Stamp {
            thread,
            cpu,
            time: self.now,
        }
    }

    fn record(&mut self, thread: Thread, cpu: u32, record: Record) -> Result<()> {
        let stamp = self.stamp(thread, cpu);
        self.writer.record(stamp, &record)
    }
}

/// Gives `output` a fragment's packets, one synchronisation period at a time.
fn trace(
    unit: Unit,
    thread: Thread,
    walk: &mut Walk<'_>,
    now: &mut u64,
    done: impl Fn(&Walk<'_>, usize) -> bool,
    mut output: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut tracer = Tracer::new(unit, Context::user(thread.tid));
    let mut drained = 0;
    *now += RECORD_NS;
    tracer.trace_on(walk.pc());
    tracer.timestamp(*now);
    while !done(walk, drained + tracer.written()) {
        walk.step(&mut tracer);
        *now += BLOCK_NS;
        if tracer.written() >= SYNC_PERIOD_BYTES {
            let packets = tracer.drain();
            drained += packets.len();
            output(&packets)?;
            tracer.sync(walk.pc());
            tracer.timestamp(*now);
        }
    }
    tracer.exit(Exit::Interrupt, None, walk.pc());
    tracer.timestamp(*now);
    output(&tracer.drain())
}
