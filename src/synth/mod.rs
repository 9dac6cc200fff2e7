//! From legs to rows, instruction samples, counts and call stacks.

mod call_clocks;
mod context;
mod counter;
mod counts;
mod durations;
mod rows;
mod sample_index;
mod samples;
mod slices;
pub mod spool;
pub mod stacks;
mod tasks;
mod totals;

pub use context::SynthContext;
pub use counter::{CountedBatch, Counter};
pub use counts::{BlockCount, Coverage, Edge, Profile, Profiler};
pub use rows::{LegRun, RowBatch};
pub use sample_index::SampleIndex;
pub use samples::{Hit, Samples, Stretch};
pub use slices::{PartSummary, Slice, order_slice_parts};
pub use stacks::{
    Call, Caller, CallingContext, RowPoint, StackCursor, StackHistory, StackIds, StackRow,
    StackRows,
};
pub use tasks::{profile_tasks, stack_history, stack_tasks};
pub use totals::{Positioned, RunningTotals, StreamTotals, ThreadTotals};
