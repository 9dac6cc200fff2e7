//! Works out from the trace how a kernel has patched its own code.
//!
//! A kernel's tables list each instruction that it may rewrite (a *site*), its two forms, and the
//! *switch* that picks one: a CPU's capability or a static key. The trace tests the switches,
//! because a form with a branch makes an atom and a form without makes none.
//!
//! 1. `window` cuts the trace at every address.
//! 2. `paths` finds all ways through the code that fit a window, with every switch free. A value
//!    on which they all agree is proved. A key may flip at any time, so it is free at every site.
//! 3. `examine` and `evidence` gather the proofs. Those of a key make a `timeline`, and the key is
//!    trusted only from one proof to the next of the same value.
//! 4. `resolve` tries the `doubts`, windows that fit both values, again with all that is known.
//! 5. `settle` gives a switch one form for the whole recording if it had one value wherever it was
//!    met. Any other site stays *open*: the code follower stops there and asks for its form at that
//!    point, and writes a `patched_code` gap if no proof covers it.

mod doubts;
mod evidence;
mod examine;
mod graph;
mod knowledge;
mod learn;
mod memo;
mod path;
mod paths;
mod resolve;
mod return_stack;
mod settle;
mod timeline;
mod window;

pub use evidence::Evidence;
pub use learn::Learning;
pub use settle::Patches;
pub use timeline::{Point, StreamUnit};
