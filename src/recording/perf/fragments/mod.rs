//! Cuts the saved trace into fragments, in the order they ran, with what was lost around them.

mod packer;
mod unclaimed;
mod windows;

use std::collections::BTreeSet;

use self::packer::{Output, Packer};
use super::buffer::{Position, Run};
use super::matching::{Matching, Report};
use super::side_band::{Rank, SampleId, SideBand};
use super::sinks::Sinks;
use super::{losses, units};
use crate::gap::Loss;
use crate::perfdata::Aux;
use crate::recording::storage::Storage;
use crate::recording::{Extents, Fragment, Framing, Moment, TraceUnit, Window};

/// The `AUX` flag of trace that is not in frames.
const RAW: u64 = 0x100;
const FRAME_SIZE: u64 = 16;

pub struct Input<'a> {
    pub records: &'a SideBand,
    pub units: &'a [TraceUnit],
    pub sinks: &'a Sinks,
    pub storage: &'a Storage,
    /// The records end early.
    pub damaged: bool,
    /// The kernel is a 32-bit one.
    pub narrow: bool,
    /// The event was on only while the traced tasks ran.
    pub follows_tasks: bool,
}

pub struct Trace {
    pub fragments: Vec<Fragment>,
    pub thread_streams: Vec<Option<i32>>,
}

pub fn build(input: &Input<'_>) -> Trace {
    let mut matching = Matching::new(input.records, input.storage, input.narrow);
    let buffers = matching.buffers.iter_mut();
    let unclaimed: Vec<_> = buffers
        .map(|buffer| buffer.take_unclaimed(input.storage))
        .collect();
    let cutter = Cutter { input, matching };

    let mut others = cutter.unclaimed_fragments(unclaimed);
    others.extend(cutter.lost_records());
    others.sort_by_key(|other| other.rank);
    let mut output = Output {
        fragments: Vec::with_capacity(cutter.matching.reports.len() + others.len() + 1),
        last_with_bytes: vec![None; cutter.matching.buffers.len()],
    };
    let mut others = others.into_iter().peekable();
    for (report, start) in cutter.matching.reports.iter().zip(cutter.window_starts()) {
        let rank = cutter.record(report).0.rank();
        while let Some(other) = others.next_if(|other| other.rank <= rank) {
            output.push(other.buffer, other.fragment);
        }
        cutter.cut(report, start, &mut output);
    }
    others.for_each(|other| output.push(other.buffer, other.fragment));

    let mut fragments = output.fragments;
    for index in output.last_with_bytes.into_iter().flatten() {
        fragments[index].last_in_buffer = true;
    }
    let cut_is_stated = fragments
        .iter()
        .flat_map(|f| [&f.lost_before, &f.lost_after])
        .flatten()
        .any(|loss| loss.detail == losses::FILE_ENDS.detail);
    if input.damaged && !cut_is_stated {
        let last = input.records.last_moment;
        fragments.push(loss_alone(losses::FILE_ENDS, last, None));
    }
    let thread_streams = match cutter.matching.per_thread {
        true => number_thread_streams(&mut fragments, &cutter.matching.owners),
        false => Vec::new(),
    };
    Trace {
        fragments,
        thread_streams,
    }
}

/// Until now a thread's stream is its buffer, but a buffer with no fragment is no stream.
fn number_thread_streams(fragments: &mut [Fragment], owners: &[i32]) -> Vec<Option<i32>> {
    let used: BTreeSet<u32> = fragments
        .iter()
        .filter_map(|fragment| fragment.stream)
        .collect();
    let used = Vec::from_iter(used);
    for stream in fragments
        .iter_mut()
        .filter_map(|fragment| fragment.stream.as_mut())
    {
        *stream = used.partition_point(|buffer| buffer < stream) as u32;
    }
    used.iter()
        .map(|&buffer| Some(owners[buffer as usize]).filter(|&tid| tid >= 0))
        .collect()
}

fn loss_alone(loss: Loss, moment: Moment, time: Option<u64>) -> Fragment {
    Fragment {
        extents: Extents::default(),
        framing: Framing::Frames { sink: 0 },
        stream: None,
        tid: None,
        window: Window {
            start: moment,
            end: moment,
        },
        time,
        lost_before: Some(Box::new(loss)),
        lost_after: None,
        last_in_buffer: false,
    }
}

/// A fragment that no `AUX` record stands for.
struct Other {
    rank: Rank,
    buffer: Option<usize>,
    fragment: Fragment,
}

struct Cutter<'a> {
    input: &'a Input<'a>,
    matching: Matching,
}

impl Cutter<'_> {
    fn record(&self, report: &Report) -> &(SampleId, Aux) {
        &self.input.records.aux[report.record as usize]
    }

    /// The unit of a CPU's buffer or, for a thread's, of the CPU that a record was made on.
    fn unit(&self, buffer: usize, sample_id: Option<&SampleId>) -> Option<u32> {
        let cpu = match self.matching.per_thread {
            true => sample_id?.cpu()?,
            false => self.matching.owners[buffer],
        };
        units::find(self.input.units, cpu)
    }

    /// A fragment with no bytes yet, and whether there are registers to decode any with.
    fn blank(
        &self,
        buffer: usize,
        sample_id: Option<&SampleId>,
        raw: bool,
        window: Window,
    ) -> (Fragment, bool) {
        let per_thread = self.matching.per_thread;
        let unit = self.unit(buffer, sample_id);
        let unnamed = per_thread && sample_id.and_then(SampleId::cpu).is_none();
        let framing = match unit.or(unnamed.then(|| units::of_unknown_cpu(self.input.units))) {
            Some(unit) if raw => Framing::Raw { unit },
            _ => Framing::Frames {
                sink: self.input.sinks.route(unit).table,
            },
        };
        let names_threads = unit.is_some_and(|unit| {
            let config = &self.input.units[unit as usize].config;
            config.context_ids() || config.vmid_is_thread_id()
        });
        let tid = if per_thread {
            Some(self.matching.owners[buffer]).filter(|&tid| tid >= 0)
        } else {
            sample_id
                .and_then(SampleId::tid)
                .filter(|_| self.input.follows_tasks && (raw || !names_threads))
        };
        let fragment = Fragment {
            extents: Extents::default(),
            framing,
            stream: if per_thread {
                Some(buffer as u32)
            } else {
                unit
            },
            tid,
            window,
            time: sample_id.and_then(SampleId::time),
            lost_before: None,
            lost_after: None,
            last_in_buffer: false,
        };
        (fragment, raw == matches!(framing, Framing::Raw { .. }))
    }

    fn cut(&self, report: &Report, start: Moment, output: &mut Output) {
        let (sample_id, aux) = self.record(report);
        let (index, raw) = (report.buffer as usize, aux.has(RAW));
        let buffer = &self.matching.buffers[index];
        let (blank, decodable) = self.blank(
            index,
            Some(sample_id),
            raw,
            Window {
                start,
                end: sample_id.moment,
            },
        );
        let mut packer = Packer::new(blank, index, output);
        let missing = |from: Position, to: Position| {
            let past_the_end = self.input.damaged && buffer.end().is_none_or(|end| to > end);
            let loss = if past_the_end {
                losses::FILE_ENDS
            } else {
                losses::NOT_SAVED
            };
            (from < to).then(|| Loss {
                bytes: Some(to.abs_diff(from)),
                ..loss
            })
        };

        let (before, after) = losses::flagged(aux, raw);
        before.into_iter().for_each(|loss| packer.lose(loss));
        let mut reached = report.positions.start;
        for mut run in buffer.saved(report.positions.clone()) {
            if run.positions.end < report.positions.end && buffer.is_padding(&run) {
                continue;
            }
            let into_frame = run.positions.start.abs_diff(report.start) % FRAME_SIZE;
            if !raw && into_frame != 0 {
                let whole = run
                    .positions
                    .start
                    .saturating_add_unsigned(FRAME_SIZE - into_frame);
                let Some(rest) = buffer.saved(whole..run.positions.end).next() else {
                    continue;
                };
                run = rest;
            }
            missing(reached, run.positions.start)
                .into_iter()
                .for_each(|loss| packer.lose(loss));
            reached = run.positions.end;
            if decodable {
                packer.add(run.extents);
            } else {
                packer.lose(undecodable(&run));
            }
        }
        let last = missing(reached, report.positions.end)
            .into_iter()
            .chain(after);
        last.for_each(|loss| packer.lose(loss));
        packer.flush();
    }

    fn lost_records(&self) -> impl Iterator<Item = Other> {
        self.input.records.lost.iter().map(|(sample_id, _)| {
            let mut fragment = loss_alone(losses::RECORDS_LOST, sample_id.moment, sample_id.time());
            fragment.stream = match self.matching.per_thread {
                true => self.matching.buffer(sample_id).map(|buffer| buffer as u32),
                false => sample_id
                    .cpu()
                    .and_then(|cpu| units::find(self.input.units, cpu)),
            };
            Other {
                rank: sample_id.rank(),
                buffer: None,
                fragment,
            }
        })
    }
}

fn undecodable(run: &Run) -> Loss {
    Loss {
        bytes: Some(run.positions.end.abs_diff(run.positions.start)),
        ..losses::NO_UNIT
    }
}
