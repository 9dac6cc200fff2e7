//! Whose rows a stream has, and where its holes are: `slices` and `gaps`.

use rustc_hash::FxHashMap;

use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::gap::GapReason;
use crate::schema::Table;
use crate::synth::stacks::Hole;

pub struct Slice {
    pub stream: u32,
    pub seqs: std::ops::Range<u64>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub thread_order: u64,
}

pub struct Timeline {
    /// In order of stream and `seq`.
    pub slices: Vec<Slice>,
    /// By stream and the `seq` of the row after them.
    holes: FxHashMap<(u32, u64), Hole>,
}

impl Timeline {
    pub fn read(recording: &Dataset) -> Result<Self> {
        const COLUMNS: &[&str] = &[
            "stream",
            "first_seq",
            "last_seq",
            "pid",
            "tid",
            "thread_order",
        ];
        let mut slices = Vec::new();
        recording.scan(Table::Slices, COLUMNS, |row| {
            let number = |column: &str| row.uint(column).unwrap_or(0);
            let id = |column: &str| row.int(column).map(|id| id as i32);
            slices.push(Slice {
                stream: number("stream") as u32,
                seqs: number("first_seq")..number("last_seq").saturating_add(1),
                pid: id("pid"),
                tid: id("tid"),
                thread_order: number("thread_order"),
            });
            Ok(())
        })?;
        slices.sort_by_key(|slice| (slice.stream, slice.seqs.start));

        let mut holes = FxHashMap::<_, Hole>::default();
        recording.scan(Table::Gaps, &["stream", "seq", "reason"], |row| {
            if let (Some(stream), Some(seq)) = (row.uint("stream"), row.uint("seq")) {
                let reason = row.text("reason").and_then(GapReason::named);
                let hole = holes.entry((stream as u32, seq)).or_default();
                *hole = reason.map_or(Hole::Lost, Hole::of).max(*hole);
            }
            Ok(())
        })?;
        Ok(Self { slices, holes })
    }

    /// The index of the slice that holds a row.
    pub fn slice_at(&self, stream: u32, seq: u64) -> Option<usize> {
        let starts_by = |slice: &Slice| (slice.stream, slice.seqs.start) <= (stream, seq);
        let index = self.slices.partition_point(starts_by).checked_sub(1)?;
        let slice = &self.slices[index];
        (slice.stream == stream && slice.seqs.contains(&seq)).then_some(index)
    }

    pub fn hole_before(&self, stream: u32, seq: u64) -> Hole {
        self.holes.get(&(stream, seq)).copied().unwrap_or_default()
    }
}
