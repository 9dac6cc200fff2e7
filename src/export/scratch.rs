//! Temporary files, for the formats that cannot be written in one pass.

use std::{env, io};

use crate::error::Error;

pub fn error(cause: io::Error) -> Error {
    let remedy = "Set TMPDIR to a folder with room";
    Error::output(
        env::temp_dir(),
        format!("cannot hold a temporary file: {cause}. {remedy}"),
    )
    .caused_by(cause)
}
