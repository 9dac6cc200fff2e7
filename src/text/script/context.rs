//! What the printers of one recording share.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::fields::Fields;
use crate::address::BinaryAddress;
use crate::flow::BinaryId;
use crate::synth::{StackHistory, SynthContext};

/// The ranges that have a file and a line, in order of address.
type LineTable = Vec<(Range<BinaryAddress>, Arc<str>, u32)>;

pub struct ScriptContext<'a> {
    pub synth: &'a SynthContext<'a>,
    pub(super) fields: Fields,
    /// If the fields need them.
    pub(super) stacks: Option<StackHistory>,
    line_tables: Mutex<FxHashMap<BinaryId, Arc<OnceLock<LineTable>>>>,
}

impl<'a> ScriptContext<'a> {
    pub fn new(synth: &'a SynthContext<'a>, fields: Fields, stacks: Option<StackHistory>) -> Self {
        Self {
            synth,
            fields,
            stacks,
            line_tables: Mutex::default(),
        }
    }

    /// The file and line of the innermost inlined function. Reads the binary's table the first time.
    pub(super) fn source_line(
        &self,
        binary: BinaryId,
        address: BinaryAddress,
    ) -> Option<(Arc<str>, u32)> {
        let mut tables = self
            .line_tables
            .lock()
            .expect("no thread panics with the lock");
        let table = tables.entry(binary).or_default().clone();
        drop(tables);
        let table = table.get_or_init(|| {
            let mut table = LineTable::new();
            self.synth.code().binary(binary).lines(&mut |range| {
                let source = range.file.clone().zip(range.line);
                table.extend(source.map(|(file, line)| (range.addresses.clone(), file, line)));
            });
            table
        });
        let (range, file, line) = table.get(table.partition_point(|row| row.0.end <= address))?;
        range.contains(&address).then(|| (file.clone(), *line))
    }
}
