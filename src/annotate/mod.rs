//! A function's instructions, each with its count, its source line and where it branched to.
//!
//! Counts, lines and names come from the dataset. Only the code's bytes come from the binary.

mod choose;
mod code;
mod counts;
mod listing;
mod source_dir;
mod sweep;
mod text;

pub use choose::Chosen;
use code::Finder;
use counts::Counts;
pub use listing::{FunctionId, Instruction, Listing, Outcomes};
pub use source_dir::SourceDir;
pub use text::Text;

use crate::binary::SearchPaths;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::schema::Table;

/// The tables that it reads.
pub const TABLES: &[Table] = &[
    Table::Binaries,
    Table::Blocks,
    Table::Edges,
    Table::Lines,
    Table::Mappings,
    Table::Symbols,
];

/// A listing for each of `functions`, in their order. Each table is scanned once for all of them.
pub fn listings(
    dataset: &Dataset,
    functions: &[FunctionId],
    search: &SearchPaths,
) -> Result<Vec<Listing>> {
    let counts = Counts::read(dataset, functions)?;
    let mut finder = Finder::read(dataset, functions, search)?;
    let listing = |function: &FunctionId| {
        let counts = counts.of(function);
        let extents = counts.extents(function);
        let code = finder.find(function, |code| sweep::misfits(code, counts, &extents));
        Listing {
            function: function.clone(),
            name: counts.name(function),
            caveat: code.as_ref().ok().and_then(|code| code.caveat()),
            instructions: code.map(|code| sweep::instructions(&code, counts, &extents)),
        }
    };
    Ok(functions.iter().map(listing).collect())
}
