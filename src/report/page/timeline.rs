//! Where each thread ran and where its trace has gaps, along its count of instructions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::dataset::read::{Dataset, Row};
use crate::error::Result;
use crate::report::section::add;
use crate::schema::Table;

const MAX_LANES: usize = 100;
/// The resolution of a lane, which bounds its size however many slices it has.
const CELLS: usize = 600;

#[derive(Serialize)]
pub struct Timeline {
    lanes: Vec<Lane>,
    threads_left_out: usize,
    /// Gaps next to no slice of any lane.
    gaps_left_out: usize,
}

#[derive(Default, Serialize)]
struct Lane {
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
    /// The number of gaps of each cell and reason.
    #[serde(serialize_with = "as_pairs")]
    gaps: BTreeMap<(usize, String), u64>,
}

/// Its number, and its CPU if it has one.
type Stream = (i64, Option<i64>);

/// A recording, by its index, and a `pid` and `tid` in it.
type Thread = (usize, Option<i64>, Option<i64>);

struct Gap {
    tid: Option<i64>,
    reason: String,
}

/// Gaps by their recording, `stream`, `seq` and number.
type Gaps = BTreeMap<(usize, i64, u64, usize), Gap>;

impl Timeline {
    pub fn read(dataset: &Dataset) -> Result<Self> {
        let mut lanes = read_threads(dataset)?;
        let threads_left_out = lanes.len().saturating_sub(MAX_LANES);
        lanes.truncate(MAX_LANES);
        for (_, lane) in &mut lanes {
            lane.cells = vec![None; CELLS];
        }
        let lane_of: HashMap<Thread, usize> = lanes.iter().map(|l| l.0).zip(0..).collect();

        let mut cpus = HashMap::new();
        dataset.scan(Table::Streams, &["stream", "cpu"], |row| {
            cpus.insert((recording(dataset, row), row.int("stream")), row.int("cpu"));
            Ok(())
        })?;
        let (mut gaps, nowhere) = read_gaps(dataset)?;
        let columns = [
            "pid",
            "tid",
            "stream",
            "first_seq",
            "last_seq",
            "order_known",
            "start_instruction",
            "instructions",
        ];
        dataset.scan(Table::Slices, &columns, |row| {
            let thread = (recording(dataset, row), row.int("pid"), row.int("tid"));
            if let Some(&lane) = lane_of.get(&thread) {
                lanes[lane].1.widen(row);
            }
            Ok(())
        })?;
        dataset.scan(Table::Slices, &columns, |row| {
            let recording = recording(dataset, row);
            if let Some(&lane) = lane_of.get(&(recording, row.int("pid"), row.int("tid")))
                && let Some(stream) = row.int("stream")
            {
                let cpu = cpus.get(&(recording, Some(stream))).copied().flatten();
                let (_, lane) = &mut lanes[lane];
                lane.add_slice(row, recording, (stream, cpu), &mut gaps);
            }
            Ok(())
        })?;
        Ok(Self {
            lanes: lanes.into_iter().map(|(_, lane)| lane).collect(),
            threads_left_out,
            gaps_left_out: nowhere + gaps.len(),
        })
    }
}

impl Lane {
    fn widen(&mut self, slice: &Row) {
        let start = slice.uint("start_instruction").unwrap_or(0);
        let end = start.saturating_add(slice.uint("instructions").unwrap_or(0));
        let (first, last) = self.span.unwrap_or((start, end));
        self.span = Some((first.min(start), last.max(end)));
    }

    /// Takes from `gaps` those that lie in the slice or at either end.
    fn add_slice(&mut self, slice: &Row, recording: usize, stream: Stream, gaps: &mut Gaps) {
        let count = |column| slice.uint(column).unwrap_or(0);
        let (origin, end) = self.span.unwrap_or_default();
        let start = count("start_instruction").saturating_sub(origin);
        let length = count("instructions");
        let scale = CELLS as f64 / (end - origin).max(1) as f64;
        let position = |fraction: f64| (start as f64 + length as f64 * fraction) * scale;
        let cell = |fraction| (position(fraction).ceil() as usize).min(CELLS);
        self.cells[cell(0.0)..cell(1.0)].fill(Some(stream));
        self.order_known &= slice.flag("order_known") == Some(true);

        let first = count("first_seq");
        let rows = count("last_seq").saturating_sub(first).saturating_add(1);
        let key = |seq, number| (recording, stream.0, seq, number);
        let near = gaps.range(key(first, 0)..=key(first.saturating_add(rows), usize::MAX));
        let own = near.filter(|(_, gap)| gap.tid.is_none() || gap.tid == self.tid);
        for key @ (_, _, seq, _) in Vec::from_iter(own.map(|(&key, _)| key)) {
            // Only `branches` knows each row's instructions, so they are taken to be even.
            let cell = (position((seq - first) as f64 / rows as f64) as usize).min(CELLS - 1);
            if let Some(gap) = gaps.remove(&key) {
                *self.gaps.entry((cell, gap.reason)).or_default() += 1;
            }
        }
    }
}

/// The threads that ran, the busiest first.
fn read_threads(dataset: &Dataset) -> Result<Vec<(Thread, Lane)>> {
    let mut lanes = BTreeMap::new();
    let columns = ["pid", "tid", "comm", "instructions"];
    dataset.scan(Table::Threads, &columns, |row| {
        let thread @ (_, pid, tid) = (recording(dataset, row), row.int("pid"), row.int("tid"));
        let lane = lanes.entry(thread).or_insert_with(|| Lane {
            recording: row.recording().path.clone(),
            pid,
            tid,
            order_known: true,
            ..Lane::default()
        });
        lane.names.extend(row.text("comm").map(str::to_owned));
        let instructions = row.uint("instructions").unwrap_or(0);
        add(&mut lane.instructions, instructions);
        Ok(())
    })?;
    let mut lanes = Vec::from_iter(lanes);
    lanes.sort_by_key(|(_, lane)| Reverse(lane.instructions));
    Ok(lanes)
}

/// The gaps that have a place in a stream, and the number of the others.
fn read_gaps(dataset: &Dataset) -> Result<(Gaps, usize)> {
    let (mut gaps, mut nowhere) = (Gaps::new(), 0);
    dataset.scan(Table::Gaps, &["stream", "seq", "tid", "reason"], |row| {
        if let (Some(stream), Some(seq)) = (row.int("stream"), row.uint("seq")) {
            let gap = Gap {
                tid: row.int("tid"),
                reason: row.text("reason").unwrap_or_default().to_owned(),
            };
            gaps.insert((recording(dataset, row), stream, seq, gaps.len()), gap);
        } else {
            nowhere += 1;
        }
        Ok(())
    })?;
    Ok((gaps, nowhere))
}

/// The index of the row's recording.
fn recording(dataset: &Dataset, row: &Row) -> usize {
    let recordings = dataset.recordings();
    recordings.partition_point(|other| other.recording < row.recording().recording)
}

fn as_pairs<S: serde::Serializer>(
    map: &BTreeMap<(usize, String), u64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map)
}
