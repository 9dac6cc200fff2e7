//! The records that describe the trace, gathered and put in order.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::perfdata::{Aux, Auxtrace, CpuMode, Fork, Mmap, Origin, Record, TimeConv};
use crate::recording::Moment;

/// A record's place in the file, and its trailer. There are millions, so unknown is -1 or 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleId {
    pub moment: Moment,
    time: u64,
    /// Counts the records of the file from 1.
    order: u32,
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
}

/// Sorts records by moment, and those of one moment by their order in the file.
pub type Rank = (Moment, u32);

impl SampleId {
    pub fn rank(&self) -> Rank {
        (self.moment, self.order)
    }

    pub fn time(&self) -> Option<u64> {
        (self.time != 0).then_some(self.time)
    }

    pub fn tid(&self) -> Option<i32> {
        (self.tid >= 0).then_some(self.tid)
    }

    pub fn cpu(&self) -> Option<i32> {
        (self.cpu >= 0).then_some(self.cpu)
    }
}

pub struct Mapped {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub path: Arc<str>,
    pub build_id: Option<Vec<u8>>,
    pub inode: Option<(u32, u32, u64)>,
}

/// What happened to the thread that the `sample_id` names.
pub enum TaskEvent {
    Map(Box<Mapped>),
    Comm { name: Arc<str>, exec: bool },
    Fork(Fork),
    TraceStart,
    Switch { out: bool },
}

pub struct Saved {
    /// Its moment is the latest of the records before it.
    pub sample_id: SampleId,
    pub auxtrace: Auxtrace,
}

#[derive(Default)]
pub struct SideBand {
    pub auxtrace_info: Option<(u32, Vec<u64>)>,
    pub time_conv: Option<TimeConv>,
    /// By rank, as are the next three.
    pub tasks: Vec<(SampleId, TaskEvent)>,
    pub kernel_mappings: Vec<(SampleId, Mapped)>,
    pub bpf_programs: Vec<(SampleId, Mapped)>,
    pub lost: Vec<(SampleId, u64)>,
    /// In the file's order, as are the next two.
    pub aux: Vec<(SampleId, Aux)>,
    pub saved: Vec<Saved>,
    /// Each pair of CPU and value, once.
    pub hardware_ids: Vec<(i32, u64)>,
    pub timed: bool,
    pub last_moment: Moment,

    count: u32,
    earliest_time: Option<u64>,
    latest_time: u64,
    some_lack_time: bool,
    names: FxHashSet<Arc<str>>,
    known_hardware_ids: FxHashSet<(i32, u64)>,
}

impl SideBand {
    pub fn add(&mut self, record: Record<'_>, origin: Origin) {
        self.count = self.count.saturating_add(1);
        let sample_id = SampleId {
            moment: 0,
            time: origin.time.unwrap_or(0),
            order: self.count,
            pid: origin.pid.unwrap_or(-1),
            tid: origin.tid.unwrap_or(-1),
            cpu: origin.cpu.unwrap_or(-1),
        };
        let of = |pid, tid| SampleId {
            pid,
            tid,
            ..sample_id
        };
        match record {
            Record::AuxtraceInfo { kind, words } => {
                self.auxtrace_info.get_or_insert((kind, words));
                return;
            }
            Record::TimeConv(conversion) => {
                self.time_conv = Some(conversion).filter(|known| known.multiplier != 0);
                return;
            }
            Record::Auxtrace(auxtrace) => {
                let sample_id = SampleId {
                    time: self.latest_time,
                    ..sample_id
                };
                return self.saved.push(Saved {
                    sample_id,
                    auxtrace,
                });
            }
            Record::HardwareId(value) => {
                if let Some(cpu) = origin.cpu
                    && self.known_hardware_ids.insert((cpu, value))
                {
                    self.hardware_ids.push((cpu, value));
                }
                return;
            }
            Record::BpfProgram {
                start,
                length,
                name,
            } => {
                let mapped = Mapped {
                    start,
                    length: length.into(),
                    offset: 0,
                    path: self.name(name),
                    build_id: None,
                    inode: None,
                };
                return self.bpf_programs.push((sample_id, mapped));
            }
            Record::Lost { count: 0 } => return,
            Record::Lost { count } => return self.lost.push((sample_id, count)),
            Record::Mmap(mmap) if !mmap.executable || mmap.mode == CpuMode::Foreign => return,
            Record::Mmap(mmap) => self.add_mapping(of(mmap.pid, mmap.tid), &mmap),
            Record::Comm(comm) => {
                let event = TaskEvent::Comm {
                    name: self.name(comm.name),
                    exec: comm.exec,
                };
                self.tasks.push((of(comm.pid, comm.tid), event));
            }
            Record::Fork(fork) => self
                .tasks
                .push((of(fork.pid, fork.tid), TaskEvent::Fork(fork))),
            Record::ItraceStart { pid, tid } => {
                self.tasks.push((of(pid, tid), TaskEvent::TraceStart));
            }
            Record::Switch { out } => self.tasks.push((sample_id, TaskEvent::Switch { out })),
            Record::Aux(aux) => self.aux.push((sample_id, aux)),
        }
        self.some_lack_time |= origin.time.is_none();
        self.latest_time = self.latest_time.max(sample_id.time);
        // The records that perf makes up of what ran before it have the time 0.
        let time = origin.time.filter(|&time| time != 0);
        self.earliest_time = self.earliest_time.into_iter().chain(time).min();
    }

    /// Ns from the first record that has a time to the last.
    pub fn duration(&self) -> Option<u64> {
        Some(self.latest_time - self.earliest_time?).filter(|&ns| ns > 0)
    }

    fn add_mapping(&mut self, sample_id: SampleId, mmap: &Mmap<'_>) {
        let mapped = Mapped {
            start: mmap.start,
            length: mmap.length,
            offset: mmap.offset,
            path: self.name(mmap.path),
            build_id: mmap.build_id.map(<[u8]>::to_vec),
            inode: mmap.inode,
        };
        if mmap.mode == CpuMode::Kernel || mmap.pid == -1 {
            self.kernel_mappings.push((sample_id, mapped));
        } else {
            self.tasks
                .push((sample_id, TaskEvent::Map(Box::new(mapped))));
        }
    }

    fn name(&mut self, bytes: &[u8]) -> Arc<str> {
        let text = String::from_utf8_lossy(bytes);
        self.names.get(&*text).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    /// Gives each record its moment. Times are used only if all records have them, because a
    /// time cannot be compared with a place in the file.
    pub fn settle(&mut self) {
        self.timed = !self.some_lack_time && self.latest_time != 0;
        self.last_moment = if self.timed {
            self.latest_time
        } else {
            self.count.into()
        };
        let timed = self.timed;
        let date = |sample_id: &mut SampleId| {
            sample_id.moment = if timed {
                sample_id.time
            } else {
                sample_id.order.into()
            };
        };
        fn order<T>(records: &mut Vec<(SampleId, T)>, date: impl Fn(&mut SampleId)) {
            records
                .iter_mut()
                .for_each(|(sample_id, _)| date(sample_id));
            records.sort_unstable_by_key(|(sample_id, _)| sample_id.rank());
            records.shrink_to_fit();
        }
        order(&mut self.tasks, date);
        order(&mut self.kernel_mappings, date);
        order(&mut self.bpf_programs, date);
        order(&mut self.lost, date);
        self.aux
            .iter_mut()
            .for_each(|(sample_id, _)| date(sample_id));
        self.saved
            .iter_mut()
            .for_each(|saved| date(&mut saved.sample_id));
    }
}
