//! Samples, packets and executed ranges as lines of text.

mod dump;
mod packet;
mod printable;
#[cfg(feature = "cli")]
mod script;

pub use dump::{RANGES_HEADER, dump_packets, dump_ranges};
pub use printable::printable;
#[cfg(feature = "cli")]
pub use script::{Fields, Lines, Printer, ScriptContext, Skip};
