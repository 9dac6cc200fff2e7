//! Warns of a copy of `/proc/kallsyms` that can name nothing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// Why the file is useless, if it is. What cannot be read is left to the search for binaries.
pub fn kallsyms_warning(path: &Path) -> Option<String> {
    // A pipe could be read only once.
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut cause = "is empty. Copy it with cat, since /proc gives it the size 0";
    for line in BufReader::new(file).split(b'\n') {
        let line = line.ok()?;
        let address = line.trim_ascii().split(u8::is_ascii_whitespace).next()?;
        if address.iter().any(|&digit| digit != b'0') {
            return None;
        } else if !address.is_empty() {
            cause = "has 0 for every address. Copy it as root, with kernel.kptr_restrict below 2";
        }
    }
    Some(format!(
        "kallsyms names no function: {} {cause}",
        crate::scratch::lasting_name(path).display()
    ))
}
