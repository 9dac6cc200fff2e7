//! Puts each thread's slice parts in the order they ran, and joins them into slices.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::stacks::{Hole, PartDurations};
use crate::flow::SlicePart;
use crate::recording::{Moment, Recording, Window};

#[derive(Clone, Default)]
pub struct PartSummary {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub stream: u32,
    pub first_seq: u64,
    pub rows: u64,
    pub instructions: u64,
    pub passing_instructions: u64,
    pub passes: bool,
    /// The thread's count before it.
    pub start_instruction: u64,
    /// No earlier slice part leads to it.
    pub starts_stack: bool,
    /// The latest time in the stream's earlier batches, to which earlier times in it are raised.
    pub not_before: Option<u64>,
    /// The gaps next to it in its stream.
    pub hole_before: Hole,
    pub hole_after: Hole,
    /// Where its summaries lie in the spool.
    pub stack_summary: Range<u64>,
    pub counts: Range<u64>,
    /// The number of its first relative context, among all the recording's.
    pub first_node: u64,
    /// With `--durations`.
    pub durations: Option<Box<PartDurations>>,
    pub(super) clues: Clues,
}

#[derive(Clone, Default)]
pub(super) struct Clues {
    cpu: Option<i32>,
    fragment: u32,
    switched_in: bool,
    /// It is the rest of the part before it, and so has the same clues.
    continues: bool,
    /// When it ran: at first in ticks, then on whichever scale its thread is ordered by.
    key: Option<u64>,
    /// The key is from within it, not from some time before.
    exact: bool,
}

impl PartSummary {
    pub(super) fn new(slice_part: &SlicePart) -> Self {
        let SlicePart {
            pid,
            tid,
            cpu,
            fragment,
            switched_in,
            ticks,
            earlier_ticks,
            continues,
            ..
        } = *slice_part;
        let clues = Clues {
            cpu,
            fragment,
            switched_in,
            continues,
            key: ticks.or(earlier_ticks),
            exact: ticks.is_some(),
        };
        Self {
            pid,
            tid,
            clues,
            ..Self::default()
        }
    }

    /// Every CPU has an idle thread 0, and unknown threads on two CPUs are not the same.
    fn is_one_thread(&self) -> bool {
        self.tid.is_some_and(|tid| tid != 0)
    }
}

/// A row of `slices`.
pub struct Slice {
    pub stream: u32,
    pub seqs: Range<u64>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub thread_order: u64,
    pub order_known: bool,
    pub start_instruction: u64,
    pub instructions: u64,
    passes: bool,
}

/// `slice_parts` come in the order of each stream, and leave sorted by process, thread and time.
pub fn order_slice_parts(slice_parts: &mut [PartSummary], recording: &Recording) -> Vec<Slice> {
    slice_parts.sort_by_key(|slice_part| (slice_part.pid, slice_part.tid, slice_part.stream));
    let mut slices = Vec::new();
    for thread in slice_parts.chunk_by_mut(|a, b| (a.pid, a.tid) == (b.pid, b.tid)) {
        let one_stream = thread[0].stream == thread[thread.len() - 1].stream;
        let order_known =
            one_stream || thread[0].is_one_thread() && order_thread(thread, recording);
        let first_slice = slices.len();
        let (mut instructions, mut stream) = (0, None);
        for slice_part in thread {
            let earlier_stream = stream.replace(slice_part.stream);
            slice_part.starts_stack = earlier_stream
                .is_none_or(|earlier| earlier != slice_part.stream && !slice_part.is_one_thread());
            slice_part.start_instruction = instructions;
            instructions += slice_part.instructions;
            let thread_order = (slices.len() - first_slice) as u64;
            let last: Option<&mut Slice> = slices[first_slice..].last_mut();
            match last.filter(|last| {
                (last.stream, last.seqs.end) == (slice_part.stream, slice_part.first_seq)
            }) {
                Some(last) => {
                    last.seqs.end += slice_part.rows;
                    last.instructions += slice_part.passing_instructions;
                    last.passes |= slice_part.passes;
                }
                None if slice_part.rows == 0 => {}
                None => slices.push(Slice {
                    stream: slice_part.stream,
                    seqs: slice_part.first_seq..slice_part.first_seq + slice_part.rows,
                    pid: slice_part.pid,
                    tid: slice_part.tid,
                    thread_order,
                    order_known,
                    start_instruction: slice_part.start_instruction,
                    instructions: slice_part.passing_instructions,
                    passes: slice_part.passes,
                }),
            }
        }
    }
    slices.retain(|slice| slice.passes);
    slices
}

/// Sorts a thread that ran in several streams, and says whether the order is certain.
fn order_thread(slice_parts: &mut [PartSummary], recording: &Recording) -> bool {
    // A decoder joins a thread's parts across fragments in the same way, but only within a segment.
    let stays = |a: &PartSummary, b: &PartSummary| {
        let window = |part: &PartSummary| recording.fragments[part.clues.fragment as usize].window;
        let (start, end) = (window(a).start, window(b).end);
        (a.stream, a.first_seq + a.rows) == (b.stream, b.first_seq)
            && a.tid
                .is_some_and(|tid| !recording.may_migrate(tid, Window { start, end }))
    };
    for whole in slice_parts.chunk_by_mut(|a, b| b.clues.continues || stays(a, b)) {
        let dated = whole.iter().find(|part| part.clues.exact);
        let (key, exact) = dated.map_or((whole[0].clues.key, false), |it| (it.clues.key, true));
        let fragment = whole[0].clues.fragment;
        for PartSummary { clues, .. } in whole {
            (clues.key, clues.exact, clues.fragment) = (key, exact, fragment);
        }
    }
    let by_ticks = slice_parts
        .iter()
        .all(|slice_part| slice_part.clues.key.is_some());
    if !by_ticks {
        date_by_records(slice_parts, recording);
    }
    // Whatever the clues say, a stream's own order stands.
    for stream in slice_parts.chunk_by_mut(|a, b| a.stream == b.stream) {
        let mut latest = None;
        for slice_part in stream {
            latest = latest.max(slice_part.clues.key);
            slice_part.clues.key = latest;
        }
    }
    slice_parts.sort_by_key(|slice_part| (slice_part.clues.key, slice_part.clues.fragment));
    let fragment =
        |slice_part: &PartSummary| &recording.fragments[slice_part.clues.fragment as usize];
    slice_parts.windows(2).all(|pair| {
        let (a, b) = (&pair[0], &pair[1]);
        let dated_apart = a.clues.exact && b.clues.exact && a.clues.key < b.clues.key;
        let recorded_apart = recording.timed
            && a.clues.fragment != b.clues.fragment
            && fragment(a).window.end <= fragment(b).window.start;
        a.stream == b.stream || dated_apart || recorded_apart
    })
}

/// Pairs the times at which the thread was switched in on a CPU with its slice parts there. Where
/// their numbers differ, a slice part gets the time of its fragment.
fn date_by_records(slice_parts: &mut [PartSummary], recording: &Recording) {
    let mut switches: FxHashMap<i32, Vec<Moment>> = FxHashMap::default();
    for &(moment, cpu) in slice_parts[0]
        .tid
        .map_or(&[][..], |tid| recording.switch_ins(tid))
    {
        switches.entry(cpu).or_default().push(moment);
    }
    for slice_parts in slice_parts
        .chunk_by_mut(|a, b| (a.stream, a.clues.fragment) == (b.stream, b.clues.fragment))
    {
        let window = recording.fragments[slice_parts[0].clues.fragment as usize].window;
        let on_cpu = slice_parts[0]
            .clues
            .cpu
            .and_then(|cpu| switches.get(&cpu))
            .map_or(&[][..], Vec::as_slice);
        let within = &on_cpu[on_cpu.partition_point(|&moment| moment < window.start)..];
        let within = &within[..within.partition_point(|&moment| moment <= window.end)];
        let stays = 1 + slice_parts[1..]
            .iter()
            .filter(|slice_part| slice_part.clues.switched_in)
            .count();
        let mut stay = 0;
        for (index, slice_part) in slice_parts.iter_mut().enumerate() {
            stay += usize::from(index > 0 && slice_part.clues.switched_in);
            let paired = match within {
                [only] => Some(*only),
                _ => within.get(stay).copied().filter(|_| within.len() == stays),
            };
            slice_part.clues.key = paired.or(within.last().copied()).or(Some(window.end));
            slice_part.clues.exact = paired.is_some() && recording.timed;
        }
    }
}
