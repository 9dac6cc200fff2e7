//! Call stacks.
//!
//! A stack follows its thread from stream to stream, yet streams are decoded side by side. So each
//! slice part is first summarised on its own, relative to a stack that is not known yet (`relative`),
//! and the summaries are joined in the thread's order afterwards (`stitch`). Both obey `rules`.

mod function;
mod ids;
mod relative;
mod rules;
mod step;
mod stitch;

pub use function::{FunctionId, Functions};
pub use ids::StackIds;
pub use relative::{Deferred, Position, RelativeStack, StateId};
pub use step::{Move, ReturnAddress, Step};
pub use stitch::{Call, CallingContext, Stitcher};
