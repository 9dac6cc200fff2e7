//! How often each leg ran, and from that each block, edge and function.

mod blocks;
mod coverage;
mod profile;
mod profiler;
mod repeats;

pub use coverage::Coverage;
pub use profile::{BlockCount, Edge, Profile};
pub use profiler::Profiler;
pub use repeats::RepeatCounter;
