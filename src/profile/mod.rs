//! A dataset's summary tables, summed over its recordings, for reports and for exports of stacks.
//!
//! The tables know different things. `stacks` has threads and callers but no addresses; `blocks`
//! and `edges` have processes and addresses; `lines` has only addresses. What joins them, in
//! `inlining` and `code`, keeps apart what is proved and what is estimated.

mod blocks;
mod branches;
mod call_tree;
mod code;
mod contexts;
mod inlining;
mod lines;
mod names;
mod stacks;
mod sums;
mod threads;
mod weight;

pub use blocks::Block;
pub use branches::{Branches, Kind};
pub use call_tree::{CallTree, ROOT};
pub use code::Code;
pub use inlining::{Detail, Frame, Inlining};
pub use lines::{Lines, Range, SourceLine};
pub use names::{Binary, Builds, Function, Names, Place, Renamed, Text};
pub use stacks::{Caller, Faulted, Keep, Stacks, StacksRequest};
pub use sums::{Progress, Sum, add, sum, sum_up};
pub use threads::{Thread, ThreadChoice, Threads};
pub use weight::{Unit, Weight};
