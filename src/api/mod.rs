//! What programs may call. Everything here is promised to keep working, so it is kept small.

mod convert;
mod options;
mod recording;

pub use convert::{Conversion, Outcome, Totals, convert};
pub use options::Options;
pub use recording::{Batches, Recording};
