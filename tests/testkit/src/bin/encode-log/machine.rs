//! A made-up two-core machine that takes turns at running the logged processes.

use crate::Result;
use crate::binary::Binary;
use crate::instruction::Effect;
use crate::log::Step;
use etm2parquet_testkit::packets::Context;
use etm2parquet_testkit::perfdata::{
    BuildId, Clock, Mapping, Record, Setup, Stamp, Thread, Writer,
};
use etm2parquet_testkit::tracer::{Exit, Tracer, Waypoint};
use etm2parquet_testkit::truth::Truth;
use etm2parquet_testkit::unit::{Protocol, Unit};
use std::fs;
use std::path::Path;
use std::rc::Rc;

const CPUS: u32 = 2;
const START_NS: u64 = 1_000_000_000_000;
const TICK_NS: u64 = 20;
/// An instruction takes a nanosecond, and an entry to the kernel this long.
const KERNEL_NS: u64 = 1_000;
const TIME_SLICE_NS: u64 = 50_000;
const TIMESTAMP_PERIOD_NS: u64 = 200;
const SYNC_PERIOD_BYTES: usize = 4096;

pub struct Process {
    pub name: String,
    pub thread: Thread,
    pub steps: std::iter::Peekable<std::vec::IntoIter<Step>>,
    pub code: Vec<(Mapping, Rc<Binary>)>,
}

impl Process {
    fn opcode(&self, pc: u64) -> Result<u32> {
        let holds = |(mapping, _): &&(Mapping, _)| pc.wrapping_sub(mapping.start) < mapping.size;
        let found = self.code.iter().rfind(holds);
        let (mapping, binary) = found.ok_or_else(|| format!("{pc:#x} is in no file"))?;
        Ok(binary.number(pc - mapping.start + mapping.file_offset, 4) as u32)
    }
}

pub struct Machine<'a> {
    writer: Writer,
    symfs: &'a Path,
    truth: Truth,
    now: u64,
    cpu: u32,
}

impl<'a> Machine<'a> {
    pub fn new(output: &Path, symfs: &'a Path) -> Result<Self> {
        let unit = |cpu| Unit {
            timestamps: true,
            ..Unit::new(Protocol::Etm4, cpu)
        };
        let mut setup = Setup::new((0..CPUS).map(unit).collect());
        setup.clock = Some(Clock::ticking_every(TICK_NS));
        let writer = Writer::create(output, setup)?;
        Ok(Self {
            writer,
            symfs,
            truth: Truth::default(),
            now: START_NS,
            cpu: 0,
        })
    }

    pub fn run(mut self, mut processes: Vec<Process>) -> Result<Truth> {
        let first = processes[0].thread;
        for unit in self.writer.setup().units.clone() {
            self.cpu = unit.cpu;
            self.record(first, Record::hardware_id(&unit))?;
        }
        for process in &processes {
            self.record(process.thread, Record::exec(&process.name))?;
        }
        while !processes.is_empty() {
            for process in &mut processes {
                self.cpu = (self.cpu + 1) % CPUS;
                self.time_slice(process)?;
            }
            self.record(first, Record::FinishedRound)?;
            processes.retain_mut(|process| process.steps.peek().is_some());
        }
        self.writer.finish()?;
        Ok(self.truth)
    }

    fn stamp(&mut self, thread: Thread) -> Stamp {
        self.now += KERNEL_NS;
        let stamp = Stamp {
            thread,
            cpu: self.cpu,
            time: self.now,
        };
        self.now += KERNEL_NS;
        stamp
    }

    fn record(&mut self, thread: Thread, record: Record) -> Result<()> {
        let stamp = self.stamp(thread);
        Ok(self.writer.record(stamp, &record)?)
    }

    fn time_slice(&mut self, process: &mut Process) -> Result<()> {
        let unit = self.writer.setup().unit(self.cpu);
        let mut tracer = Tracer::new(unit, Context::user(process.thread.tid));
        self.record(process.thread, Record::Switch { out: false })?;
        self.record(process.thread, Record::TraceStart)?;
        let end = self.now + TIME_SLICE_NS;
        while self.now < end || tracer.written() == 0 {
            match process.steps.peek() {
                Some(&Step::Ran { pc, .. }) => self.user_code(process, &mut tracer, pc, end)?,
                Some(_) => self.kernel_work(process)?,
                None => break,
            }
        }
        let stamp = self.stamp(process.thread);
        self.writer.fragment(stamp, &tracer.drain(), 0)?;
        let running = process.steps.peek().is_some();
        self.record(
            process.thread,
            if running {
                Record::Switch { out: true }
            } else {
                Record::Exit
            },
        )
    }

    fn kernel_work(&mut self, process: &mut Process) -> Result<()> {
        let Some(Step::Map(mapping, binary)) = process.steps.next() else {
            return Ok(());
        };
        let copy = self.symfs.join(binary.path.trim_start_matches('/'));
        fs::create_dir_all(copy.parent().ok_or("a binary with no folder")?)?;
        fs::write(copy, &binary.bytes)?;
        if let Some(id) = binary.build_id() {
            self.writer.build_id(BuildId {
                path: binary.path.clone(),
                id,
                kernel: false,
            })?;
        }
        process.code.push((*mapping.clone(), binary));
        self.record(
            process.thread,
            Record::Map {
                mapping: *mapping,
                build_id: None,
            },
        )
    }

    /// Traces from `pc` to the next exception, which is the timer's if none comes before `end`.
    fn user_code(
        &mut self,
        process: &mut Process,
        tracer: &mut Tracer,
        mut pc: u64,
        end: u64,
    ) -> Result<()> {
        let tally = self.truth.thread(process.thread.tid);
        let (mut timestamped, mut synchronised) = (self.now, tracer.written());
        tracer.trace_on(pc);
        tracer.timestamp(self.now / TICK_NS);
        let exit = loop {
            let next = match process.steps.peek() {
                Some(&Step::Ran { next, .. }) => next,
                Some(&Step::Signal(exit)) => break exit,
                _ => break Exit::Interrupt,
            };
            process.steps.next();
            let effect = Effect::of(process.opcode(pc)?);
            let next = match (&effect, next) {
                // A signal came, and its handler never returned to tell where the branch led.
                (Effect::Branch { .. }, None) => break Exit::Interrupt,
                (Effect::Branch { .. }, Some(next)) => next,
                _ => pc + 4,
            };
            let waypoint = effect.waypoint(pc, next);
            let from = std::mem::replace(&mut pc, next);
            self.now += 1;
            tally.instructions += 1;
            match (effect, waypoint) {
                (Effect::SystemCall, _) => {
                    tally.syscalls += 1;
                    break Exit::SystemCall;
                }
                (Effect::Barrier, _) | (_, None | Some(Waypoint::NotTaken)) => {}
                _ => tally.branch(from, next),
            }
            let Some(waypoint) = waypoint else {
                if self.now >= end {
                    break Exit::Interrupt;
                }
                continue;
            };
            tracer.waypoint(waypoint);
            if self.now - timestamped >= TIMESTAMP_PERIOD_NS {
                timestamped = self.now;
                tracer.timestamp(self.now.div_ceil(TICK_NS));
            }
            if tracer.written() - synchronised >= SYNC_PERIOD_BYTES {
                synchronised = tracer.written();
                tracer.sync(pc);
            }
        };
        tracer.exit(exit, None, pc);
        tracer.timestamp(self.now.div_ceil(TICK_NS));
        self.now += KERNEL_NS;
        Ok(())
    }
}
