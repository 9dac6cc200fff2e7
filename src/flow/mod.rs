//! Follows the trace through the code, and gives what ran as a sequence of [`Leg`]s.

mod cache;
mod code;
mod decode;
mod hops;
mod layout;
mod reader;
mod scene;
mod scout;
mod situation;
mod track;
mod walker;

pub use cache::Cache;
pub use code::{
    BinaryId, Block, Code, Kind, LEGS_AHEAD, Leg, LegFacts, LegId, Numbered, Place, Spot, flags,
};
pub use decode::{Decoding, Output, unit_of};
pub use layout::{Layouts, SpaceId};
pub use reader::Reader;
pub use scene::{Scene, TimeSource, Timestamps};
pub use situation::Who;
pub use track::{Comm, Event, Gap, Mark, Stint, Track};
pub use walker::ExecutedRange;
