//! The `stack_id` of each relative context, kept on disk until the samples that name one are patched.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::error::Result;
use crate::scratch::Scratch;

const ID_BYTES: u64 = 8;

pub struct StackIds(File);

impl StackIds {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(Scratch::error)
    }

    pub(super) fn set(&self, first_node: u64, ids: &[[u8; ID_BYTES as usize]]) -> Result<()> {
        self.0
            .write_all_at(ids.as_flattened(), first_node * ID_BYTES)
            .map_err(Scratch::error)
    }

    /// Replaces each node number with its `stack_id`.
    pub fn resolve(&self, nodes: &mut [[u8; ID_BYTES as usize]]) -> Result<()> {
        // SAFETY: the file has no name, and every writer is done with it.
        let map = unsafe { memmap2::Mmap::map(&self.0) }.map_err(Scratch::error)?;
        let ids = map.as_chunks().0;
        nodes
            .iter_mut()
            .for_each(|node| *node = ids[u64::from_le_bytes(*node) as usize]);
        Ok(())
    }
}
