//! Follows the trace through the code, and gives what ran as a sequence of [`Leg`]s.

mod batch;
mod cache;
mod context;
mod decode;
mod follow;
mod image;
mod look_ahead;
mod reader;
mod state;

pub use batch::{Comm, Event, Gap, LegBatch, Mark, SlicePart};
pub use cache::BlockCache;
pub use context::{DecodeContext, TimeSource, TimestampUse};
pub use decode::{Decoding, Output, unit_of};
pub use follow::ExecutedRange;
pub use image::{
    BinaryId, Block, Code, Kind, LEGS_AHEAD, Leg, LegFacts, LegId, ModuleOffset, Place, flags,
};
pub use image::{LoadMap, SpaceId};
pub use reader::Reader;
pub use state::PeContext;
