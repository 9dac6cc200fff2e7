//! Cuts a recording's trace into segments, the bounded units of a decoder's work.
//!
//! A *source* is one trace unit's bytes in one fragment, with the frames removed. Small sources
//! share a segment. A long one is cut a little after an A-sync packet:
//!
//! ```text
//!            A-sync     cut
//!  ... ────────┬─────────┬──────────────┬──────── ...
//!              │ lead-in │   overhang   │
//!  first ──────┴─────────┴──────────────┘
//!              └── second ─────────────────────── ...
//! ```
//!
//! Both segments hold the lead-in and the overhang. The lead-in lets the second one's decoder guess
//! the state in which the first will end. The overhang lets the first run on to a good place to
//! stop, and look ahead for a timestamp.

mod cut;
mod excerpt;
mod look_ahead;
mod queues;
mod reader;
mod source;
mod tick_span;

pub use cut::Segments;
pub use excerpt::{End, Excerpt, Item, LostTrace, Segment, Sizes, Source, Start};
pub use look_ahead::{LookAhead, TimestampScan};
pub use reader::{Reader, unit_of};
pub use tick_span::tick_span;
