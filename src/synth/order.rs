//! Puts each thread's stints in the order they ran, and joins them into slices.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::flow::Stint;
use crate::recording::{Moment, Recording};

#[derive(Clone, Default)]
pub struct StintRecord {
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
    /// No earlier stint leads to it.
    pub starts_stack: bool,
    pub cloned: bool,
    /// An instruction sample lies in it.
    pub sampled: bool,
    /// Where its summaries lie in the spool.
    pub stack_summary: Range<u64>,
    pub counts: Range<u64>,
    /// The number of its first relative context, among all the recording's.
    pub first_node: u64,
    /// Until the stints are in order, how many IDs it needs.
    pub first_call_id: u64,
    pub(super) clues: Clues,
}

#[derive(Clone, Default)]
pub(super) struct Clues {
    cpu: Option<i32>,
    fragment: u32,
    switched_in: bool,
    /// When it ran: at first in ticks, then on whichever scale its thread is ordered by.
    key: Option<u64>,
    /// The key is from within it, not from some time before.
    exact: bool,
}

impl StintRecord {
    pub(super) fn new(stint: &Stint) -> Self {
        let Stint {
            pid,
            tid,
            cpu,
            fragment,
            switched_in,
            ticks,
            earlier_ticks,
            ..
        } = *stint;
        let clues = Clues {
            cpu,
            fragment,
            switched_in,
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

/// `stints` come in the order of each stream, and leave sorted by process, thread and time.
pub fn order_stints(stints: &mut [StintRecord], recording: &Recording) -> Vec<Slice> {
    stints.sort_by_key(|stint| (stint.pid, stint.tid, stint.stream));
    let (mut slices, mut call_id) = (Vec::new(), 0);
    for thread in stints.chunk_by_mut(|a, b| (a.pid, a.tid) == (b.pid, b.tid)) {
        let one_stream = thread[0].stream == thread[thread.len() - 1].stream;
        let order_known =
            one_stream || thread[0].is_one_thread() && order_thread(thread, recording);
        let first_slice = slices.len();
        let (mut instructions, mut stream) = (0, None);
        for stint in thread {
            let earlier_stream = stream.replace(stint.stream);
            stint.starts_stack = earlier_stream
                .is_none_or(|earlier| earlier != stint.stream && !stint.is_one_thread());
            stint.start_instruction = instructions;
            instructions += stint.instructions;
            call_id += std::mem::replace(&mut stint.first_call_id, call_id);
            let thread_order = (slices.len() - first_slice) as u64;
            let last: Option<&mut Slice> = slices[first_slice..].last_mut();
            match last
                .filter(|last| (last.stream, last.seqs.end) == (stint.stream, stint.first_seq))
            {
                Some(last) => {
                    last.seqs.end += stint.rows;
                    last.instructions += stint.passing_instructions;
                    last.passes |= stint.passes;
                }
                None if stint.rows == 0 => {}
                None => slices.push(Slice {
                    stream: stint.stream,
                    seqs: stint.first_seq..stint.first_seq + stint.rows,
                    pid: stint.pid,
                    tid: stint.tid,
                    thread_order,
                    order_known,
                    start_instruction: stint.start_instruction,
                    instructions: stint.passing_instructions,
                    passes: stint.passes,
                }),
            }
        }
    }
    slices.retain(|slice| slice.passes);
    slices
}

/// Sorts a thread that ran in several streams, and says whether the order is certain.
fn order_thread(stints: &mut [StintRecord], recording: &Recording) -> bool {
    let by_ticks = stints.iter().all(|stint| stint.clues.key.is_some());
    if !by_ticks {
        date_by_records(stints, recording);
    }
    // Whatever the clues say, a stream's own order stands.
    for stream in stints.chunk_by_mut(|a, b| a.stream == b.stream) {
        let mut latest = None;
        for stint in stream {
            latest = latest.max(stint.clues.key);
            stint.clues.key = latest;
        }
    }
    stints.sort_by_key(|stint| (stint.clues.key, stint.clues.fragment));
    let fragment = |stint: &StintRecord| &recording.fragments[stint.clues.fragment as usize];
    stints.windows(2).all(|pair| {
        let (a, b) = (&pair[0], &pair[1]);
        let dated_apart = a.clues.exact && b.clues.exact && a.clues.key < b.clues.key;
        let recorded_apart = recording.timed
            && a.clues.fragment != b.clues.fragment
            && fragment(a).window.end <= fragment(b).window.start;
        a.stream == b.stream || dated_apart || recorded_apart
    })
}

/// Pairs the times at which the thread was switched in on a CPU with its stints there. Where
/// their numbers differ, a stint gets the time of its fragment.
fn date_by_records(stints: &mut [StintRecord], recording: &Recording) {
    let mut switches: FxHashMap<i32, Vec<Moment>> = FxHashMap::default();
    for &(moment, cpu) in stints[0]
        .tid
        .map_or(&[][..], |tid| recording.switch_ins(tid))
    {
        switches.entry(cpu).or_default().push(moment);
    }
    for stints in
        stints.chunk_by_mut(|a, b| (a.stream, a.clues.fragment) == (b.stream, b.clues.fragment))
    {
        let window = recording.fragments[stints[0].clues.fragment as usize].window;
        let on_cpu = stints[0]
            .clues
            .cpu
            .and_then(|cpu| switches.get(&cpu))
            .map_or(&[][..], Vec::as_slice);
        let within = &on_cpu[on_cpu.partition_point(|&moment| moment < window.start)..];
        let within = &within[..within.partition_point(|&moment| moment <= window.end)];
        let stays = 1 + stints[1..]
            .iter()
            .filter(|stint| stint.clues.switched_in)
            .count();
        let mut stay = 0;
        for (index, stint) in stints.iter_mut().enumerate() {
            stay += usize::from(index > 0 && stint.clues.switched_in);
            let paired = match within {
                [only] => Some(*only),
                _ => within.get(stay).copied().filter(|_| within.len() == stays),
            };
            stint.clues.key = paired.or(within.last().copied()).or(Some(window.end));
            stint.clues.exact = paired.is_some() && recording.timed;
        }
    }
}
