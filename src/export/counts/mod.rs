//! One binary's ranges and branches, summed over processes and recordings: what compilers read.

mod profile;
mod tables;
mod tally;
#[cfg(test)]
mod tests;
mod traces;

pub use profile::{Block, Branch, BranchKind, Counts, Range};
pub use tables::{FROM, PLACE};
pub use tally::Tally;
pub use traces::{Origin, Trace};
