//! How often each leg ran, and from that each block, edge and function.

mod blocks;
mod coverage;
mod legs;
mod profile;
mod profiler;

pub use coverage::Coverage;
pub use legs::LegCounter;
pub use profile::{BlockCount, Edge, Profile};
pub use profiler::Profiler;
