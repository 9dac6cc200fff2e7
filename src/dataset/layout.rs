//! The names of a dataset's files, relative to its folder.

use crate::schema::Table;

pub const VIEWS: &str = "_views.sql";
/// Holds the dataset's format version. Readers share a lock on it.
pub const FORMAT: &str = "_format_version";
/// The folder of manifest entries, which let a later run skip an input without reading it.
pub const MANIFEST: &str = "_inputs";
/// The folder of locks, and of files that are being written.
pub const UNFINISHED: &str = "_unfinished";
pub const UNFINISHED_SUFFIX: &str = ".unfinished";
/// In a bucket, the folder of the objects that stand in for locks.
pub const LEASES: &str = "_unfinished/leases";
/// The folder of replacements and removals that have been decided, and must be carried out.
pub const JOURNALS: &str = "_journal";
/// The index of partial recordings: an empty file for each, in a folder for its lineage's key.
pub const PARTIAL: &str = "_partial";

pub fn part(table: Table, id: &str, part: usize) -> String {
    format!("{}/{id}-{part:05}.parquet", table.name())
}

/// The file that marks a recording as complete.
pub fn marker(id: &str) -> String {
    part(Table::Recordings, id, 0)
}

/// The name that a part has until it is committed.
pub fn staged_part(table: Table, id: &str, part: usize) -> String {
    let table = table.name();
    format!("{UNFINISHED}/.{id}-{table}-{part:05}{UNFINISHED_SUFFIX}")
}

pub fn staged_marker(id: &str) -> String {
    staged_part(Table::Recordings, id, 0)
}

/// The tables whose files a marker lists: all but its own.
pub fn part_tables() -> impl Iterator<Item = Table> + Clone {
    (Table::ALL.iter().copied()).filter(|&table| table != Table::Recordings)
}

/// Whether `text` has the form of the `recording` column.
pub fn is_id(text: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    (text.strip_prefix('r')).is_some_and(|hex| hex.len() == 32 && hex.bytes().all(is_digit))
}

/// The recording and the number of the part that has this file name.
pub fn parse_part(file_name: &str) -> Option<(&str, usize)> {
    let (id, part) = file_name.strip_suffix(".parquet")?.split_once('-')?;
    let number: usize = part.parse().ok()?;
    (is_id(id) && part.len() == 5 && format!("{number:05}") == part).then_some((id, number))
}

/// Every folder that the tool makes in a dataset.
pub fn folders() -> impl Iterator<Item = &'static str> {
    (Table::ALL.iter().map(|table| table.name())).chain([MANIFEST, UNFINISHED, JOURNALS, PARTIAL])
}

pub fn manifest_entry(key: u128) -> String {
    format!("{MANIFEST}/_{key:032x}.json")
}

/// Recordings that end before their first trace have no key.
pub fn partial_folder(key: Option<u64>) -> String {
    format!("{PARTIAL}/{:016x}", key.unwrap_or(0))
}
