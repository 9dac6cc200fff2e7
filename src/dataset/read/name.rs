//! What reports and exports call the code that a row names.

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn binary_name(dso: Option<&str>) -> &str {
    dso.map_or("[unknown]", file_name)
}

/// Its symbol, or else where it starts: `libsqlite3.so+0x4f2a0`.
pub fn function_name(symbol: Option<&str>, dso: Option<&str>, start: Option<u64>) -> String {
    match (symbol, dso.and(start)) {
        (Some(symbol), _) => symbol.to_owned(),
        (None, Some(start)) => format!("{}+{start:#x}", binary_name(dso)),
        (None, None) => binary_name(dso).to_owned(),
    }
}
