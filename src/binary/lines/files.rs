//! The source files of one compilation unit.

use std::path::PathBuf;

use super::names::{NameId, Names};
use crate::binary::dwarf::{Dwarf, Unit};

/// A unit lists every header that it includes, so a path is made only when it is asked for.
pub struct Files<'u, 'a> {
    dwarf: &'u Dwarf<'a>,
    unit: &'u Unit<'a>,
    by_number: Vec<Option<NameId>>,
}

impl<'u, 'a> Files<'u, 'a> {
    pub fn new(dwarf: &'u Dwarf<'a>, unit: &'u Unit<'a>) -> Self {
        let program = unit.line_program.as_ref();
        let count = program.map_or(0, |it| it.header().file_names().len());
        Self {
            dwarf,
            unit,
            // They count from 0 in DWARF 5, and from 1 before.
            by_number: vec![None; count + 1],
        }
    }

    pub fn get(&mut self, number: u64, names: &mut Names) -> Option<NameId> {
        let index = usize::try_from(number).ok()?;
        if self.by_number.get(index)?.is_none() {
            self.by_number[index] = Some(names.file(self.path(number)?));
        }
        self.by_number[index]
    }

    /// The file's name, joined to its folder and the compiler's.
    fn path(&self, number: u64) -> Option<String> {
        let header = self.unit.line_program.as_ref()?.header();
        let text = |value| self.dwarf.attr_string(self.unit, value).ok();
        let file = header.file(number)?;
        // Folder 0 is the compiler's own.
        let folder = file.directory(header);
        let folder = folder
            .filter(|_| file.directory_index() != 0)
            .and_then(text);
        let compiler_folder = self.unit.comp_dir.or_else(|| text(header.directory(0)?));
        let parts = [compiler_folder, folder, Some(text(file.path_name())?)];
        let parts = parts.iter().flatten();
        let path: PathBuf = parts.map(|it| it.to_string_lossy().into_owned()).collect();
        Some(path.to_string_lossy().into())
    }
}
