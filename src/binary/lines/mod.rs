//! A binary's source lines and inlined calls, from its DWARF.
//!
//! Both steps divide among threads: `read` takes a share of the compilation units, and `table`
//! gives a stretch of the rows.

mod conditionals;
mod files;
mod inlined;
mod names;
mod read;
mod table;
mod units;

pub use read::{LineReader, ShareLines};
pub use table::{LineRange, LineTable};
