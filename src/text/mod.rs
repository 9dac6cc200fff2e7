//! Samples, packets and executed ranges as lines of text.

mod dump;
mod fields;
mod line;
mod printer;

pub use dump::{RANGES_HEADER, dump_packets, dump_ranges};
pub use fields::Fields;
pub use line::printable;
pub use printer::Printer;
