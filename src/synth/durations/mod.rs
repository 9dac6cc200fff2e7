//! `--durations`: shares the time and the cycles of each *span* among its instructions.
//!
//! A span reaches from one reading of a clock to the next, with trace on all the while. Most lie
//! within a batch, and are shared out when that is counted (`batch`). The first and the last, the
//! batch's *edges*, go on in other batches, so their amounts are known only once the batches are in
//! order (`edges`). `stacks` adds both up for each calling context.
//!
//! ```text
//! readings      │         │      │             │
//! batches   ─────────][─────────────────][────────────
//!                tail   head      closed  tail   head
//! ```

mod batch;
mod edges;
mod spans;

pub use batch::share_batch;
pub use edges::{BatchEdges, StreamSpans};
