//! The `stack_id` of each node that a sample names, spooled until those samples are patched.
//!
//! At the default period, samples name a hundredth of a large program's nodes. Keeping only those
//! gains 3.5% on a server, together with lending the rows of `stacks` and packing `kallsyms`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use arrow_buffer::bit_iterator::BitIndexIterator;
use arrow_buffer::bit_util::set_bit;

use crate::error::Result;
use crate::synth::spool::Spool;

/// A node's number or an ID, little-endian.
type Word = [u8; 8];

/// The nodes of one slice part, which are numbered on from `first` among all the recording's.
#[derive(Clone, Default)]
pub struct PartNodes {
    pub first: u64,
    /// A bit for each, up to the last that a sample names.
    sampled: Vec<u8>,
}

impl PartNodes {
    pub fn starting_at(first: u64) -> Self {
        Self {
            first,
            sampled: Vec::new(),
        }
    }

    #[inline]
    pub fn note_sample(&mut self, node: u64) {
        let index = (node - self.first) as usize;
        if index / 8 >= self.sampled.len() {
            self.sampled.resize(index / 8 + 1, 0);
        }
        set_bit(&mut self.sampled, index);
    }
}

#[derive(Default)]
pub struct StackIds {
    /// Nodes with their IDs, each slice part's in order.
    spool: Spool,
    /// Where those lie, by the part's first node.
    parts: Mutex<BTreeMap<u64, Range<u64>>>,
}

impl StackIds {
    fn parts(&self) -> MutexGuard<'_, BTreeMap<u64, Range<u64>>> {
        self.parts.lock().expect("no thread panics with the lock")
    }

    /// `id_of` takes a node's index in its slice part. Setting a part again replaces its IDs.
    pub(super) fn set(&self, nodes: &PartNodes, id_of: impl Fn(usize) -> u64) -> Result<()> {
        let sampled = BitIndexIterator::new(&nodes.sampled, 0, 8 * nodes.sampled.len());
        let pairs = sampled.flat_map(|index| [nodes.first + index as u64, id_of(index)]);
        let bytes = Vec::from_iter(pairs.map(u64::to_le_bytes)).into_flattened();
        if !bytes.is_empty() {
            let start = self.spool.append(&bytes)?;
            (self.parts()).insert(nodes.first, start..start + bytes.len() as u64);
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

    fn sampled(first: u64, nodes: &[u64]) -> PartNodes {
        let mut part = PartNodes::starting_at(first);
        nodes.iter().for_each(|&node| part.note_sample(node));
        part
    }

    #[test]
    fn a_sampled_node_gets_the_id_that_its_part_was_last_given() {
        let (early, late) = (sampled(3, &[19, 3, 11, 3]), sampled(20, &[20, 120]));
        let ids = StackIds::default();
        ids.set(&late, |index| 1000 + index as u64).unwrap();
        ids.set(&early, |index| 2000 + index as u64).unwrap();
        ids.set(&sampled(121, &[]), |_| unreachable!()).unwrap();
        // As when a thread is followed again, with its rare contexts folded.
        ids.set(&early, |index| 3000 + index as u64).unwrap();
        let mut nodes = [120_u64, 3, 19, 20, 11].map(u64::to_le_bytes);
        ids.resolve(&mut nodes).unwrap();
        assert_eq!(
            nodes.map(u64::from_le_bytes),
            [1100, 3000, 3016, 1000, 3008]
        );
    }
}
