//! Samples, packets and executed ranges as lines of text.

mod dump;
mod fields;
mod line;
mod printer;

pub use dump::{RangeLines, dump_packets};
pub use fields::Fields;
pub use line::printable;
pub use printer::Printer;
