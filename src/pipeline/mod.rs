//! The threads that take a recording from bytes to files or text.
//!
//! ```text
//! reader ─► decode, count ─► sequencer ─► sample, encode ─► writer
//!  cuts      segment to legs   in order    row group         in order
//!  segments  and stacks                    to pages
//! ```
//!
//! The reader, the sequencer and the writer have a thread each. The rest are tasks for the `workers`.
//! Tasks finish in any order, so each has a channel for its results, and a stage that needs order is
//! sent those channels in order. All cuts depend on the input alone, so the output depends neither
//! on the number of threads nor on their timing.

mod convert;
mod converted;
mod decode;
mod describe;
mod distrust;
mod engine;
mod fingerprint;
mod handover;
mod jobs;
mod learn;
mod lines;
#[cfg(feature = "cli")]
mod merge;
mod outlet;
mod pool;
mod prepare;
mod ran_in;
mod ranges;
mod read;
mod row_groups;
#[cfg(feature = "cli")]
mod script;
mod sequence;
mod start;
mod stop;
mod summarise;
mod symbols;
mod tables;
#[cfg(test)]
mod tests;
mod threads;
mod timings;
mod trial;
mod workers;
mod write;

pub use self::fingerprint::has_prefix;
pub use converted::Converted;
pub use engine::Engine;
pub use timings::Timings;
