//! Call stacks, in which every frame is one that the trace proves. `docs/tables.md` has the rules.
//!
//! A stack follows its thread from stream to stream, yet batches are counted side by side. So the
//! work has two halves:
//!
//! ```text
//! each batch:   legs ─► moves ─► mover ─► relative ─► summary     with the stack below unknown
//! each thread:  summaries ─► follow ─► stack ─► observers: contexts, calls, weights, forks
//! ```
//!
//! Both halves obey `rules`, which decide the ordinary steps from the top of the stack alone. What
//! they leave open (holes, `longjmp`, coroutines) `recover` decides from the whole stack, and checks
//! against the returns that come later (`look_ahead`, `search`).

mod calls;
mod contexts;
mod durations;
mod fault;
mod follow;
mod forks;
mod frame;
mod function;
mod history;
mod idioms;
mod ids;
mod look_ahead;
mod mover;
mod moves;
mod recover;
mod relative;
mod rules;
mod search;
mod stack;
mod step;
mod stitch;
mod summary;
mod thread;
mod weights;

pub use calls::Call;
pub use contexts::{CallingContext, StackRow};
pub use durations::{CLOCKS, Edge, MAX_DURATION, NodeShare, PartDurations, Shares};
pub use follow::Follower;
pub use forks::Inheritances;
pub use frame::{Cause, CodeAddress, Entry, Frame, NOWHERE, Stop};
pub use function::{Description, Function, FunctionId, Functions};
pub use history::{Caller, RowPoint, StackCursor, StackHistory};
pub use idioms::{Clones, is_switch_name};
pub use ids::StackIds;
pub use mover::{Circumstances, StackMover};
pub use relative::{RelativeStack, StateId};
pub use stack::{Observer, Row};
pub use step::{Legs, Move, Step, Steps, Target, flows_into};
pub use stitch::{StackRows, Stitcher};
pub use summary::{Clocks, Event, Passage, Position};
pub use thread::{Hole, Part, Thread, has_address_filter};
