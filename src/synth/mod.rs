//! From legs to rows, instruction samples, counts and call stacks.

mod analyst;
mod blocks;
mod coverage;
mod ledger;
mod order;
mod piece;
mod profile;
mod profiler;
mod samples;
mod spool;
mod stack;
mod tally;

pub use analyst::{Analysis, Analyst, Shared};
pub use coverage::{BinaryCoverage, Coverage};
pub use ledger::{Ledger, Located, StreamTotals, ThreadTotals};
pub use order::{Slice, StintRecord, order_stints};
pub use piece::Piece;
pub use profile::{BlockCount, Edge, Profile};
pub use profiler::Profiler;
pub use samples::{Hit, SampleIndex, Samples, Stretch};
pub use stack::{Call, Context, StackIds, Stitcher};
