//! An LCOV tracefile: the coverage of lines, functions and branches, by source file.

mod coverage;

use std::collections::BTreeMap;
use std::io::{self, Write};

use self::coverage::{Binary, Branch, Coverage};
use super::Request;
use crate::error::{Error, Result};

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let coverage = Coverage::read(request)?;
    if coverage.binaries.is_empty() {
        return Err(Error::input(
            request.dataset.location(),
            "holds no source line to export. Build with -g, and give `convert` the binaries \
             with DWARF, or their debug files, with --symfs, --buildid-dir or --elf",
        ));
    }
    let mut files = Files::new();
    for (path, lines) in &coverage.lines {
        let executions = lines.iter().map(|(&line, count)| (line, count.executions));
        files.entry(path).or_default().lines = executions.collect();
    }
    for binary in coverage.binaries.values() {
        add_binary(&mut files, binary, coverage.files.values());
    }
    (files.iter())
        .try_for_each(|(path, file)| file.write(path, out))
        .map_err(|cause| request.write_error(cause))
}

type Files<'a> = BTreeMap<&'a str, SourceFile<'a>>;

#[derive(Default)]
struct SourceFile<'a> {
    /// The line and the entries, by name.
    functions: BTreeMap<String, (u64, u64)>,
    branches: BTreeMap<u64, Vec<&'a Branch>>,
    lines: BTreeMap<u64, u64>,
}

fn add_binary<'a>(files: &mut Files<'a>, binary: &'a Binary, paths: &'a [String]) {
    for runs in binary.functions.values() {
        let Some(name) = &runs.name else { continue };
        let file = files.entry(&paths[runs.source.file]).or_default();
        // The format has no escapes, and a comma ends a name.
        let name = one_line(name).replace(',', ";");
        let (_, sum) = file.functions.entry(name).or_insert((runs.source.line, 0));
        *sum = sum.saturating_add(runs.entries());
    }
    for branch in binary.branches.values() {
        let file = files.entry(&paths[branch.source.file]).or_default();
        file.branches
            .entry(branch.source.line)
            .or_default()
            .push(branch);
    }
}

impl SourceFile<'_> {
    fn write(&self, path: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "TN:\nSF:{}", one_line(path))?;
        for (name, (line, _)) in &self.functions {
            writeln!(out, "FN:{line},{name}")?;
        }
        for (name, (_, entries)) in &self.functions {
            writeln!(out, "FNDA:{entries},{name}")?;
        }
        write_totals(
            "FN",
            self.functions.values().map(|&(_, entries)| entries),
            out,
        )?;

        for (line, branches) in &self.branches {
            for (block, branch) in branches.iter().enumerate() {
                for (way, count) in ways(branch).into_iter().enumerate() {
                    match ways(branch) {
                        [0, 0] => writeln!(out, "BRDA:{line},{block},{way},-")?,
                        _ => writeln!(out, "BRDA:{line},{block},{way},{count}")?,
                    }
                }
            }
        }
        write_totals(
            "BR",
            self.branches
                .values()
                .flatten()
                .flat_map(|branch| ways(branch)),
            out,
        )?;

        for (line, executions) in &self.lines {
            writeln!(out, "DA:{line},{executions}")?;
        }
        write_totals("L", self.lines.values().copied(), out)?;
        writeln!(out, "end_of_record")
    }
}

fn ways(branch: &Branch) -> [u64; 2] {
    [branch.taken, branch.not_taken]
}

/// Writes how many were found, and how many of them were hit.
fn write_totals(
    kind: &str,
    counts: impl Iterator<Item = u64>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (found, hit) = counts.fold((0u64, 0u64), |(found, hit), count| {
        (found + 1, hit + count.min(1))
    });
    writeln!(out, "{kind}F:{found}\n{kind}H:{hit}")
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
