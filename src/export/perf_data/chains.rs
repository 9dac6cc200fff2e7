//! A sample's call chain, from its `stack_id` and one recording's `stacks`.

use rustc_hash::FxHashMap;

use super::spaces::{MappingRow, Site, Spaces};
use crate::address::BinaryAddress;
use crate::dataset::read::{Dataset, Numbering};
use crate::error::Result;
use crate::export::selection::Selection;
use crate::schema::Table;

/// A row of `stacks`.
struct Context {
    parent_id: Option<u64>,
    /// An index in `Chains::binaries`.
    binary: usize,
    function: Option<BinaryAddress>,
}

#[derive(Default)]
pub struct Chains {
    max_frames: usize,
    /// By thread and `stack_id`, since two programs may have functions of the same names.
    contexts: FxHashMap<(Option<i64>, u64), Context>,
    /// Each `dso` and `build_id`.
    binaries: Numbering<[Option<String>; 2]>,
}

/// A frame below a sample's own.
pub struct Caller<'a> {
    /// 0 if the function or its mapping is unknown.
    pub ip: u64,
    pub mapping: Option<&'a MappingRow>,
}

impl Chains {
    /// A chain has up to `max_frames`, the sample's own among them.
    pub fn read(recording: &Dataset, max_frames: usize) -> Result<Self> {
        const COLUMNS: &[&str] = &[
            "tid",
            "stack_id",
            "parent_id",
            "dso",
            "build_id",
            "function",
        ];
        let mut chains = Self {
            max_frames,
            ..Self::default()
        };
        recording.scan(Table::Stacks, COLUMNS, |row| {
            let binary = ["dso", "build_id"].map(|column| row.text(column).map(String::from));
            let context = Context {
                parent_id: row.uint("parent_id"),
                binary: chains.binaries.number(binary),
                function: row.uint("function").map(BinaryAddress),
            };
            let id = row.uint("stack_id").unwrap_or(0);
            chains.contexts.insert((row.int("tid"), id), context);
            Ok(())
        })?;
        Ok(chains)
    }

    /// Innermost first. `stacks` has no call sites, so a caller's address is the second byte of its
    /// function. That names it for the readers that take one off a return address too.
    pub fn callers<'a>(
        &self,
        (tid, stack_id): (Option<i64>, Option<u64>),
        site: &Site<'_>,
        spaces: &'a Spaces,
        binaries: &Selection,
    ) -> Vec<Caller<'a>> {
        let context = |id: Option<u64>| self.contexts.get(&(tid, id?));
        let caller = |context: &Context| {
            let [dso, build_id] = self.binaries[context.binary]
                .each_ref()
                .map(Option::as_deref);
            let offset = |address| {
                let binary = &binaries.binaries()[binaries.position(dso, build_id)?];
                binary.file_offset(address)
            };
            let found = (context.function).and_then(|address| {
                spaces.locate(site, (dso?, build_id), address, offset(address))
            });
            Caller {
                ip: found.map_or(0, |(ip, _)| ip + 1),
                mapping: found.map(|(_, mapping)| mapping),
            }
        };
        let frames = std::iter::successors(context(stack_id), |it| context(it.parent_id));
        frames.take(self.max_frames).skip(1).map(caller).collect()
    }
}
