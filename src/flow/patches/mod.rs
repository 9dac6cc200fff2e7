//! Works out from the trace how a kernel has patched its own code.
//!
//! A kernel's tables list each instruction that it may rewrite (a *site*), its two forms, and the
//! *switch* that picks one: a CPU's capability or a static key. The trace tests the switches,
//! because a form with a branch makes an atom and a form without makes none.
//!
//! 1. `window` cuts the trace at every address.
//! 2. `paths` finds all ways through the code that fit a window, with every switch free. A value
//!    on which they all agree is proved.
//! 3. `examine` and `evidence` gather the proofs, with their places in the trace.
//! 4. `resolve` tries the `doubts`, windows that fit both values, again with all that is proved.
//! 5. `settle` gives a switch that was proved one way its form for the whole recording. Any other
//!    site stays *open*: the code follower stops there and asks for its form at that point, and
//!    writes a `patched_code` gap if no proof covers it.

mod doubts;
mod evidence;
mod examine;
mod graph;
mod learn;
mod path;
mod paths;
mod resolve;
mod return_stack;
mod settle;
mod window;

pub use evidence::{Point, StreamUnit};
pub use learn::Learning;
pub use settle::Patches;
