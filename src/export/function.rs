//! A function as the viewer formats name it.

use super::Request;
use super::selection::Selection;
use crate::dataset::read::Row;
use crate::dataset::read::name::function_name;

/// The function of a row of `stacks`, `calls` or `symbols`.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub dso: Option<&'a str>,
    pub build_id: Option<&'a str>,
    pub symbol: Option<&'a str>,
    pub address: Option<u64>,
}

impl<'a> Function<'a> {
    pub const COLUMNS: &'static [&'static str] = &["dso", "build_id", "symbol", "function"];

    pub fn read(row: &Row<'a>) -> Self {
        Self {
            dso: row.text("dso"),
            build_id: row.text("build_id"),
            symbol: row.text("symbol"),
            address: row.uint("function"),
        }
    }

    /// Without `--binary`, even one whose code is missing, which no selection holds.
    pub fn is_chosen(&self, request: &Request<'_>, selection: &Selection) -> bool {
        request.binary.is_none() || selection.contains(self.dso, self.build_id)
    }

    pub fn name(&self) -> String {
        function_name(self.symbol, self.dso, self.address)
    }
}
