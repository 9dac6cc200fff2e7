//! One binary's ranges and branches by calling context, from the rows of `branches`.
//!
//! `stacks` has neither call sites nor addresses, so each thread's stack is followed again, by the
//! rules of `synth::stacks` and in the same two halves:
//!
//! ```text
//! each row group:  rows ─► legs ─► summarise    counts, with the stack below unknown
//! each thread:     summaries ─► join            the context in which each passage starts
//! each row group:  counts ─► sums
//! ```
//!
//! The counts wait in a temporary file, so memory grows with the result and not with the trace.

mod join;
mod legs;
mod paths;
mod program;
mod scope;
mod summarise;
mod sums;
mod timeline;

pub use self::paths::{ContextId, Paths, recursion};
pub use self::sums::{Ending, Line, Sum};

use self::join::Join;
use self::legs::RowLegs;
use self::program::Program;
use self::summarise::{Summary, summarise};
use self::sums::Sums;
use self::timeline::Timeline;
use super::counts::Counts;
use super::request::Request;
use super::selection::Selection;
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::parallel;
use crate::schema::Table;
use crate::settings::Spelled;
use crate::synth::spool::Spool;
use crate::synth::stacks::has_address_filter;

pub const TABLES: &[Table] = {
    use Table::*;
    &[
        Binaries, Symbols, Blocks, Edges, Lines, Stacks, Slices, Gaps, Branches,
    ]
};

/// A recording with fewer rows has too few row groups to share out, and gets one thread.
const LARGE_RECORDING_ROWS: u64 = 4 << 20;

pub struct Profile {
    pub paths: Paths,
    pub lines: Vec<Line>,
    /// In no order. The sums of one line add up to its count in the flat profile.
    pub sums: Vec<Sum>,
}

impl Profile {
    /// A context keeps its innermost `depth` calls.
    pub fn read(request: &Request<'_>, selection: &Selection, depth: usize) -> Result<Self> {
        let recordings = recordings_that_ran(request.dataset, selection)?;
        let flat = Counts::read(request, selection)?;
        let sums = Sums::new(Paths::new(depth));
        let add = |recording: &Dataset, threads| add(recording, selection, &flat, &sums, threads);
        let (large, small): (Vec<_>, Vec<_>) = (recordings.into_iter())
            .partition(|one| one.recordings()[0].totals.branches >= LARGE_RECORDING_ROWS);
        for recording in &large {
            add(recording, parallel::cores())?;
        }
        let threads_each = parallel::cores().div_ceil(small.len().max(1));
        parallel::map(&small, parallel::cores(), |one| add(one, threads_each))
            .into_iter()
            .collect::<Result<()>>()?;
        let (paths, lines, sums) = sums.finish();
        Ok(Self { paths, lines, sums })
    }
}

/// Each recording in which the binary ran. All must have every branch of their threads.
fn recordings_that_ran(dataset: &Dataset, selection: &Selection) -> Result<Vec<Dataset>> {
    let mut recordings = Vec::new();
    for recording in dataset.chunks(1) {
        let mut ran = false;
        let columns = ["dso", "build_id", "instructions"];
        recording.scan(Table::Binaries, &columns, |row| {
            ran |= row.uint("instructions") > Some(0)
                && selection.contains(row.text("dso"), row.text("build_id"));
            Ok(())
        })?;
        let row = &recording.recordings()[0];
        let (options, is_kernel) = (Spelled(&row.options), selection.binaries()[0].kernel);
        // The row in which a kernel switches threads has instructions of both.
        let filters = Some(options.filters()).filter(|filters| is_kernel && !filters.is_empty());
        if let Some(option) = options.thins_branches().or(filters).filter(|_| ran) {
            let message = format!(
                "--contexts needs every branch of a thread, and {option} left some of those of \
                 {:?} out. Convert it again without that option, or choose other recordings with \
                 --recording",
                row.path
            );
            return Err(Error::input(dataset.location(), message));
        }
        recordings.extend(ran.then_some(recording));
    }
    Ok(recordings)
}

fn add(
    recording: &Dataset,
    selection: &Selection,
    flat: &Counts,
    sums: &Sums,
    threads: usize,
) -> Result<()> {
    let program = Program::read(recording, selection)?;
    let (legs, timeline) = (
        RowLegs::new(&program, flat, sums),
        Timeline::read(recording)?,
    );
    let spool = Spool::default();
    let groups = recording.row_groups(Table::Branches)?;
    let summaries = parallel::map(&groups, threads, |group| {
        summarise(group, &legs, &timeline, &spool)
    });
    let summaries = summaries.into_iter().collect::<Result<Vec<_>>>()?;
    let command_line = recording.recordings()[0].command_line.as_deref();
    let join = Join {
        legs: &legs,
        timeline: &timeline,
        spool: &spool,
        paths: &sums.paths,
        is_filtered: command_line.is_some_and(has_address_filter),
    };
    let starts = join.passage_starts(&summaries, threads)?;
    let groups = Vec::from_iter(summaries.iter().zip(&starts));
    let add =
        |&(summary, starts): &(&Summary, &Vec<_>)| summary.add_up(starts, &legs, &spool, sums);
    parallel::map(&groups, threads, add).into_iter().collect()
}
