//! Where each thread ran and where its trace has gaps, along its count of instructions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::dataset::read::{Dataset, Numbering, Row};
use crate::error::Result;
use crate::profile::{Thread, Threads, add, sum};
use crate::schema::Table;

const MAX_LANES: usize = 100;
/// The resolution of a lane, which bounds its size however many slices it has.
const CELLS: usize = 600;
/// Gaps are placed this many at a time, each lot with a scan of the slices, to keep memory level.
const GAPS_AT_ONCE: usize = 1 << 19;

const SLICE_COLUMNS: &[&str] = &[
    "pid",
    "tid",
    "stream",
    "first_seq",
    "last_seq",
    "order_known",
    "start_instruction",
    "instructions",
];

#[derive(Serialize)]
pub struct Timeline {
    lanes: Vec<Lane>,
    threads_left_out: usize,
    /// Gaps next to no slice of any lane.
    gaps_left_out: u64,
}

#[derive(Default, Serialize)]
struct Lane {
    /// The index of its recording.
    #[serde(skip)]
    index: usize,
    recording: String,
    pid: Option<i64>,
    tid: Option<i64>,
    /// The name of each program that it ran.
    names: Vec<String>,
    instructions: u64,
    /// The stretch of the thread's instructions that is drawn: all, unless `convert` had a filter.
    #[serde(skip)]
    span: Option<(u64, u64)>,
    order_known: bool,
    /// For each equal part of its instructions, the stream that ran the first of them.
    cells: Vec<Option<Stream>>,
    /// Each cell and reason that has gaps, and their number.
    gaps: Vec<((usize, String), u64)>,
}

/// Its number, and its CPU if it has one.
type Stream = (i64, Option<i64>);

/// The lanes of one recording.
type Lanes<'a> = HashMap<Thread, &'a mut Lane>;

struct Gap {
    /// Its `stream` and `seq`.
    at: (i64, u64),
    tid: Option<i64>,
    /// `None` once it has its place.
    reason: Option<u32>,
}

/// The number of gaps in each lane, cell and reason.
type Marks = BTreeMap<(Thread, usize, u32), u64>;

impl Timeline {
    pub fn read(dataset: &Dataset, threads: Option<&Threads>) -> Result<Self> {
        let recordings = dataset.chunks(1);
        let (mut lanes, mut all) = (Vec::new(), 0);
        for (index, recording) in recordings.iter().enumerate() {
            let more = read_threads(recording, index, threads)?;
            all += more.len();
            lanes.extend(more);
            lanes.sort_by_key(|lane| Reverse(lane.instructions));
            lanes.truncate(MAX_LANES);
        }
        for (index, recording) in recordings.iter().enumerate() {
            let own = lanes.iter_mut().filter(|lane| lane.index == index);
            let mut own = Lanes::from_iter(own.map(|lane| ((lane.pid, lane.tid), lane)));
            if !own.is_empty() {
                draw_slices(recording, &mut own)?;
                draw_gaps(recording, &mut own)?;
            }
        }
        let gaps = sum(dataset.recordings().iter().map(|row| row.totals.gaps));
        let drawn = sum(lanes.iter().flat_map(|lane| &lane.gaps).map(|gaps| gaps.1));
        Ok(Self {
            threads_left_out: all - lanes.len(),
            lanes,
            gaps_left_out: gaps.saturating_sub(drawn),
        })
    }

    /// Each lane's recording, by its index, and thread.
    pub fn threads(&self) -> impl Iterator<Item = (usize, Thread)> {
        (self.lanes.iter()).map(|lane| (lane.index, (lane.pid, lane.tid)))
    }
}

impl Lane {
    fn widen(&mut self, slice: &Row) {
        let start = slice.uint("start_instruction").unwrap_or(0);
        let end = start.saturating_add(slice.uint("instructions").unwrap_or(0));
        let (first, last) = self.span.unwrap_or((start, end));
        self.span = Some((first.min(start), last.max(end)));
    }

    /// The place, in cells, of this fraction of one of its slices.
    fn position(&self, slice: &Row, fraction: f64) -> f64 {
        let count = |column| slice.uint(column).unwrap_or(0);
        let (origin, end) = self.span.unwrap_or_default();
        let start = count("start_instruction").saturating_sub(origin) as f64;
        let scale = CELLS as f64 / (end - origin).max(1) as f64;
        (start + count("instructions") as f64 * fraction) * scale
    }
}

fn thread_of(row: &Row) -> Thread {
    (row.int("pid"), row.int("tid"))
}

/// A lane, still empty, for each chosen thread of one recording.
fn read_threads(recording: &Dataset, index: usize, threads: Option<&Threads>) -> Result<Vec<Lane>> {
    let chosen = threads.map(|it| it.in_recording(&recording.recordings()[0].recording));
    let mut lanes = BTreeMap::new();
    let columns = ["pid", "tid", "comm", "instructions"];
    recording.scan(Table::Threads, &columns, |row| {
        let thread @ (pid, tid) = thread_of(row);
        if chosen.is_none_or(|chosen| chosen.has_thread(thread)) {
            let lane = lanes.entry(thread).or_insert_with(|| Lane {
                index,
                recording: row.recording().path.clone(),
                pid,
                tid,
                order_known: true,
                ..Lane::default()
            });
            lane.names.extend(row.text("comm").map(str::to_owned));
            add(
                &mut lane.instructions,
                row.uint("instructions").unwrap_or(0),
            );
        }
        Ok(())
    })?;
    Ok(lanes.into_values().collect())
}

fn draw_slices(recording: &Dataset, lanes: &mut Lanes) -> Result<()> {
    let mut cpus = HashMap::new();
    recording.scan(Table::Streams, &["stream", "cpu"], |row| {
        cpus.insert(row.int("stream"), row.int("cpu"));
        Ok(())
    })?;
    (lanes.values_mut()).for_each(|lane| lane.cells = vec![None; CELLS]);
    recording.scan(Table::Slices, SLICE_COLUMNS, |slice| {
        if let Some(lane) = lanes.get_mut(&thread_of(slice)) {
            lane.widen(slice);
        }
        Ok(())
    })?;
    recording.scan(Table::Slices, SLICE_COLUMNS, |slice| {
        if let Some((lane, stream)) = lanes.get_mut(&thread_of(slice)).zip(slice.int("stream")) {
            let cpu = cpus.get(&Some(stream)).copied().flatten();
            let [first, end] =
                [0.0, 1.0].map(|it| (lane.position(slice, it).ceil() as usize).min(CELLS));
            lane.cells[first..end].fill(Some((stream, cpu)));
            lane.order_known &= slice.flag("order_known") == Some(true);
        }
        Ok(())
    })
}

fn draw_gaps(recording: &Dataset, lanes: &mut Lanes) -> Result<()> {
    let (mut gaps, mut marks, mut reasons) = (Vec::new(), Marks::new(), Numbering::default());
    recording.scan(Table::Gaps, &["stream", "seq", "tid", "reason"], |row| {
        if let Some(at) = row.int(0).zip(row.uint(1)) {
            let reason = row.numbered(3, |reason| reasons.number(reason.to_owned()) as u32);
            let tid = row.int(2);
            gaps.push(Gap { at, tid, reason });
        }
        match gaps.len() {
            GAPS_AT_ONCE => place_gaps(recording, lanes, &mut gaps, &mut marks),
            _ => Ok(()),
        }
    })?;
    if !gaps.is_empty() {
        place_gaps(recording, lanes, &mut gaps, &mut marks)?;
    }
    for ((thread, cell, reason), count) in marks {
        if let Some(lane) = lanes.get_mut(&thread) {
            (lane.gaps).push(((cell, reasons[reason as usize].clone()), count));
        }
    }
    Ok(())
}

/// Gives each gap to the first slice that it lies in or at either end of, and empties `gaps`.
fn place_gaps(
    recording: &Dataset,
    lanes: &Lanes,
    gaps: &mut Vec<Gap>,
    marks: &mut Marks,
) -> Result<()> {
    gaps.sort_unstable_by_key(|gap| gap.at);
    recording.scan(Table::Slices, SLICE_COLUMNS, |slice| {
        let thread = thread_of(slice);
        let Some((lane, stream)) = lanes.get(&thread).zip(slice.int("stream")) else {
            return Ok(());
        };
        let first = slice.uint("first_seq").unwrap_or(0);
        let end = (slice.uint("last_seq").unwrap_or(0).max(first)).saturating_add(1);
        let before = gaps.partition_point(|gap| gap.at < (stream, first));
        let near = gaps[before..]
            .iter_mut()
            .take_while(|gap| gap.at <= (stream, end));
        for gap in near.filter(|gap| gap.tid.is_none() || gap.tid == lane.tid) {
            if let Some(reason) = gap.reason.take() {
                // Only `branches` knows each row's instructions, so they are taken to be even.
                let position =
                    lane.position(slice, (gap.at.1 - first) as f64 / (end - first) as f64);
                let cell = (position as usize).min(CELLS - 1);
                *marks.entry((thread, cell, reason)).or_default() += 1;
            }
        }
        Ok(())
    })?;
    gaps.clear();
    Ok(())
}
