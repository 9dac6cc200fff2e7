//! The `binaries` table.

use super::source::Source;
use crate::binary::{Binary, Status};
use crate::flow::BinaryId;
use crate::mapped::Watch;
use crate::parquet::{Encoded, Layout, Lists};
use crate::schema::Table;
use crate::scratch::lasting_name;

/// The part of a row that tells whether a better file may yet be found.
#[derive(Clone, Debug)]
pub struct BinaryRow {
    pub dso: String,
    pub build_id: Option<String>,
    pub found: bool,
    pub verified: bool,
    pub kernel: bool,
    pub path: Option<String>,
    /// Of the files that it was read from.
    pub watches: Vec<Watch>,
}

impl BinaryRow {
    pub fn of(binary: &Binary) -> Self {
        Self {
            dso: binary.dso.to_string(),
            build_id: binary.build_id.as_deref().map(str::to_owned),
            found: matches!(binary.status, Status::Found { .. }),
            verified: binary.status == Status::Found { verified: true },
            kernel: binary.is_kernel,
            watches: binary.watches.clone(),
            path: (binary.file()).map(|path| lasting_name(path).to_string_lossy().into_owned()),
        }
    }
}

/// Each binary comes with its count of instructions.
pub fn binaries(source: Source<'_>, rows: &[(BinaryId, u64)]) -> Encoded {
    let code = source.synth.code();
    let rows: Vec<_> = (rows.iter())
        .map(|&(id, instructions)| {
            (
                id,
                code.binary(id),
                instructions,
                BinaryRow::of(code.binary(id)),
            )
        })
        .collect();
    let mut group = source.row_group(Table::Binaries, rows.len());
    (group.columns(&rows, Layout::Each))
        .put_binary("", code, |row| Some(row.0))
        .put("found", |row| row.3.found)
        .put("verified", |row| row.3.verified)
        .put("kernel", |row| row.3.kernel)
        .put("instructions", |row| row.2)
        .put("path", |row| row.3.path.as_deref());
    let segments: Vec<_> = rows.iter().flat_map(|row| row.1.segments()).collect();
    (group.elements(
        &segments,
        Layout::Each,
        &Lists::of(rows.iter().map(|row| row.1.segments().len())),
    ))
    .put("segments.address", |segment| segment.address)
    .put("segments.file_offset", |segment| segment.offset)
    .put("segments.size", |segment| segment.size)
    .put("segments.executable", |segment| segment.executable);
    group.finish()
}
