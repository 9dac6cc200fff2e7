//! Turns pages into zstd frames.
//!
//! A zstd block is a list of *sequences*, each some literal bytes and then a *match*, which copies
//! earlier bytes. Finding matches is the slow part. Most columns repeat wherever their rows do, so
//! we find the matches once, and give zstd the sequences to entropy-code.

mod frame;
mod matches;
mod sequences;

pub use frame::{Frame, compressed, raw_frame};
pub use matches::{Match, find as find_matches};
pub use sequences::Sequences;
