//! Replays what processes and threads did, into address spaces and thread histories.

use std::collections::BTreeMap;

use super::kernel;
use super::side_band::{SampleId, SideBand, TaskEvent};
use super::user_binaries::{UserBinaries, VDSO};
use crate::binary::Wanted;
use crate::perfdata::{Features, Fork, Refusal};
use crate::recording::space_builder::{BinaryList, SpaceBuilder, guest_kernel};
use crate::recording::threads::Threads;
use crate::recording::{Exec, Mapping, Space, SpaceDirectory, TraceUnit};

/// In all processes together. A fork copies its parent's, so a small file can ask for many.
pub const MAX_MAPPINGS: usize = 5_000_000;

/// The code that `exec` maps in free addresses, after the program and its loader.
const KERNEL_PAGES: [&str; 3] = [VDSO, "[sigpage]", "[vectors]"];

pub struct Tasks {
    pub binaries: Vec<Wanted>,
    pub spaces: Vec<Space>,
    pub directory: SpaceDirectory,
    pub threads: Threads,
}

/// `narrow` says that addresses have 32 bits.
pub fn replay(
    records: &SideBand,
    features: &Features,
    narrow: bool,
    follows_tasks: bool,
    units: &[TraceUnit],
) -> Result<Tasks, Refusal> {
    let mut binaries = BinaryList::default();
    let processes = processes(records, &UserBinaries::new(features, narrow), &mut binaries)?;
    let kernel = kernel::space(records, features, narrow, units, &mut binaries);

    let mut spaces = Vec::with_capacity(processes.len() + 2);
    let finish = |(pid, space): (i32, SpaceBuilder)| (pid, space.finish(Some(pid), &mut spaces));
    let directory = SpaceDirectory {
        processes: processes.into_iter().map(finish).collect(),
        kernels: vec![Some(kernel.finish(None, &mut spaces)); units.len()],
        guest_kernel: guest_kernel(&mut binaries).finish(None, &mut spaces),
    };
    let threads = threads(records, follows_tasks);
    Ok(Tasks {
        binaries: binaries.wanted,
        spaces,
        directory,
        threads,
    })
}

/// Older perf does not flag the forks that it makes up, but gives them no time.
fn dated(fork: Fork, sample_id: &SampleId) -> Fork {
    Fork {
        synthesized: fork.synthesized || sample_id.moment == 0,
        ..fork
    }
}

fn processes(
    records: &SideBand,
    user_binaries: &UserBinaries<'_>,
    binaries: &mut BinaryList,
) -> Result<BTreeMap<i32, SpaceBuilder>, Refusal> {
    let mut processes = BTreeMap::<i32, SpaceBuilder>::new();
    let mut total = 0;
    for (sample_id, event) in &records.tasks {
        let new = match event {
            TaskEvent::Map(mapped) => {
                let binary = binaries.number(user_binaries.wanted(mapped));
                let addresses = mapped.start..mapped.start.saturating_add(mapped.length);
                if KERNEL_PAGES.contains(&&*mapped.path) {
                    processes
                        .entry(sample_id.pid)
                        .or_default()
                        .make_hole(addresses.clone());
                }
                vec![Mapping {
                    made_by: sample_id.tid(),
                    ..Mapping::new(addresses, mapped.offset, binary, sample_id.moment)
                }]
            }
            TaskEvent::Comm { exec: true, .. } => {
                let exec = Exec {
                    moment: sample_id.moment,
                    cpu: sample_id.cpu(),
                };
                processes.entry(sample_id.pid).or_default().exec(exec);
                continue;
            }
            &TaskEvent::Fork(fork)
                if fork.pid != fork.parent_pid && !dated(fork, sample_id).synthesized =>
            {
                processes
                    .entry(fork.pid)
                    .or_default()
                    .clear(sample_id.moment);
                let parent = processes.get(&fork.parent_pid);
                parent
                    .map(|parent| parent.inheritance(sample_id.moment))
                    .unwrap_or_default()
            }
            _ => continue,
        };
        let space = processes.entry(sample_id.pid).or_default();
        let before = space.count();
        new.into_iter().for_each(|mapping| space.map(mapping));
        total += space.count() - before;
        if total > MAX_MAPPINGS {
            return Err(format!(
                "has more than {MAX_MAPPINGS} executable mappings in all its processes, which is \
                 the limit. Record fewer processes, or for a shorter time"
            ));
        }
    }
    Ok(processes)
}

fn threads(records: &SideBand, follows_tasks: bool) -> Threads {
    let mut threads = Threads::default();
    let (mut has_switches, mut all_placed) = (false, true);
    for (sample_id, event) in &records.tasks {
        let &SampleId {
            moment, pid, tid, ..
        } = sample_id;
        match event {
            TaskEvent::Comm { name, exec } => threads.comm(moment, pid, tid, name.clone(), *exec),
            &TaskEvent::Fork(fork) => threads.fork(moment, dated(fork, sample_id)),
            TaskEvent::Map(_) => threads.seen(moment, pid, tid),
            TaskEvent::TraceStart | TaskEvent::Switch { .. } => {
                threads.seen(moment, pid, tid);
                has_switches |= matches!(event, TaskEvent::Switch { .. });
                match (sample_id.tid(), sample_id.cpu(), event) {
                    (tid, Some(cpu), TaskEvent::Switch { out: true }) => {
                        threads.switch_out(moment, tid, cpu)
                    }
                    (.., TaskEvent::Switch { out: true }) => {}
                    (Some(tid), Some(cpu), _) => threads.switch_in(moment, tid, cpu),
                    _ => all_placed = false,
                }
            }
        }
    }
    for (sample_id, _) in &records.aux {
        threads.seen_sometime(sample_id.pid, sample_id.tid);
    }
    // An event that follows a task starts anew each time the task runs; one on a CPU does not.
    threads.every_switch_is_known =
        (has_switches || follows_tasks) && all_placed && records.timed && records.lost.is_empty();
    threads
}
