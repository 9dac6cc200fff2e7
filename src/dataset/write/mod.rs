//! Changes a dataset so that a kill or a power cut loses nothing and doubles nothing.

mod commit;
mod draft;
mod index;
mod lease;
mod migrate;
mod partial;
mod writer;

pub use commit::{Change, Committed};
pub use draft::Draft;
pub use writer::Writer;
