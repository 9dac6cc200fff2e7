//! The threads that take a recording from bytes to files or text.
//!
//! ```text
//! decoders ─► sequencer ─► synthesizers and encoders ─► writer
//!  any job     in order       any batch or row group    in order
//! ```
//!
//! Every arrow is a bounded channel, and every cut depends on the input alone, so neither memory
//! nor output depends on the number of threads or their timing.

mod convert;
mod decode;
mod describe;
mod encoders;
mod engine;
mod fingerprint;
mod headroom;
mod sequencer;
mod summarise;
mod text;
mod threads;
mod timings;

pub use convert::Converted;
pub use engine::Engine;
pub use timings::Timings;
