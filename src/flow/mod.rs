//! Follows the trace through the code, and gives what ran as a sequence of [`Leg`]s.
//!
//! [`Segments`] cuts a recording's trace up, and [`decode`] turns one segment into [`LegBatch`]es.

mod batch;
mod cache;
mod context;
mod decode;
mod follow;
mod image;
mod patches;
mod pe_context;
mod readings;
mod segment;
mod state;
mod timestamp;
mod timestamps;

pub use batch::{Event, Gap, LegBatch, Mark, SlicePart};
pub use cache::Caches;
pub use context::{DecodeContext, TimeSource, TimestampUse};
pub use decode::{Checkpoint, Decoded, Guess, Hint, decode, decode_in_order};
pub use image::{
    BinaryId, Block, Code, Kind, Leg, LegFacts, LegId, LoadMap, ModuleOffset, Place, SpaceId, flags,
};
pub use patches::{Evidence, Learning, Patches};
pub use pe_context::{Comm, PeContext};
pub use readings::{Reading, ReadingKind, Readings};
pub use segment::{Reader, Segment, Segments, Sizes, unit_of};
pub use timestamp::Offsets;
pub use timestamps::Dated;
