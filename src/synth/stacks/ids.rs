//! The `stack_id` of each node that a sample names, spooled until those samples are patched.
//!
//! At the default period, samples name a hundredth of a large program's nodes. Keeping only those
//! gains 3.5% on a server, together with lending the rows of `stacks` and packing `kallsyms`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, RwLock};

use arrow_buffer::bit_iterator::BitIndexIterator;
use arrow_buffer::bit_util::set_bit;

use crate::error::Result;
use crate::synth::spool::Spool;

/// A node's number or an ID, little-endian.
type Word = [u8; 8];

#[derive(Default)]
pub struct StackIds {
    /// A bit for each of the recording's nodes, up to the last that a sample names.
    sampled: RwLock<Vec<u8>>,
    /// Those nodes with their IDs, each slice part's in order.
    spool: Spool,
    /// Where they lie in it, by the part's first node.
    parts: Mutex<BTreeMap<u64, Range<u64>>>,
}

impl StackIds {
    fn parts(&self) -> MutexGuard<'_, BTreeMap<u64, Range<u64>>> {
        self.parts.lock().expect("no thread panics with the lock")
    }

    /// Every node that a sample names must be noted before any ID is set.
    pub fn note_sampled(&self, nodes: impl Iterator<Item = u64>) {
        let mut sampled = (self.sampled.write()).expect("no thread panics with the lock");
        for node in nodes.map(|node| node as usize) {
            if node / 8 >= sampled.len() {
                sampled.resize(node / 8 + 1, 0);
            }
            set_bit(&mut sampled, node);
        }
    }

    /// For a slice part that has `count` nodes, of which `id_of` takes an index. Setting a part
    /// again replaces its IDs.
    pub(super) fn set(
        &self,
        first_node: u64,
        count: usize,
        id_of: impl Fn(usize) -> u64,
    ) -> Result<()> {
        let sampled = (self.sampled.read()).expect("no thread panics with the lock");
        let bits = 8 * sampled.len();
        let start = bits.min(first_node as usize);
        let indices = BitIndexIterator::new(&sampled, start, count.min(bits - start));
        let pairs = indices.flat_map(|index| [first_node + index as u64, id_of(index)]);
        let bytes = Vec::from_iter(pairs.map(u64::to_le_bytes)).into_flattened();
        if !bytes.is_empty() {
            let start = self.spool.append(&bytes)?;
            (self.parts()).insert(first_node, start..start + bytes.len() as u64);
        }
        Ok(())
    }

    /// Replaces each node's number with its `stack_id`. None can be set afterwards.
    pub fn resolve(&self, nodes: &mut [Word]) -> Result<()> {
        let number = |word: &Word| u64::from_le_bytes(*word);
        let (parts, mut pairs) = (self.parts(), &[][..]);
        for word in nodes {
            let node = number(word);
            let find = |pairs: &[[Word; 2]]| pairs.binary_search_by_key(&node, |it| number(&it[0]));
            let mut found = find(pairs);
            // Samples come in order, so most lie in the same part as the last.
            if found.is_err() {
                let (_, range) = (parts.range(..=node).next_back()).expect("its part has IDs");
                pairs = bytemuck::cast_slice(self.spool.bytes(range.clone())?);
                found = find(pairs);
            }
            *word = pairs[found.expect("a sampled node has an ID")][1];
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sampled_node_gets_the_id_that_its_part_was_last_given() {
        let ids = StackIds::default();
        ids.note_sampled([19, 3, 11, 3, 120, 20].into_iter());
        ids.set(20, 101, |index| 1000 + index as u64).unwrap();
        ids.set(3, 17, |index| 2000 + index as u64).unwrap();
        for (first_node, count) in [(0, 3), (121, 50), (171, 9)] {
            ids.set(first_node, count, |_| unreachable!()).unwrap();
        }
        // As when a thread is followed again, with its rare contexts folded.
        ids.set(3, 17, |index| 3000 + index as u64).unwrap();
        let mut nodes = [120_u64, 3, 19, 20, 11].map(u64::to_le_bytes);
        ids.resolve(&mut nodes).unwrap();
        assert_eq!(
            nodes.map(u64::from_le_bytes),
            [1100, 3000, 3016, 1000, 3008]
        );
    }
}
