//! The `recording` column: a hash of the input's content, worked out on every core.

use std::ops::Range;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::engine::Engine;
use super::threads::Threads;
use super::timings::{Chain, Stage};
use crate::error::Result;
use crate::parallel::join;
use crate::recording::Recording;

/// Part of the fingerprint's definition, so it must never change.
const BLOCK_BYTES: u64 = 4 << 20;

impl Engine {
    /// `r` and the XXH3-128 of the XXH3-128s of each file's blocks.
    pub fn fingerprint(&self, recording: &Recording) -> Result<String> {
        let split = |file: Range<u64>| {
            let end = file.end;
            (file.step_by(BLOCK_BYTES as usize))
                .map(move |start| start..end.min(start + BLOCK_BYTES))
        };
        let blocks: Vec<_> = recording.content().into_iter().flat_map(split).collect();
        let hash = |block: &Range<u64>| {
            let _job = self
                .job_starter()
                .start(Stage::Fingerprint, Chain::default());
            let hash = xxh3_128(recording.bytes(block.clone()));
            recording.release(block.clone());
            hash.to_le_bytes()
        };
        let hash_all = |blocks: &[Range<u64>]| blocks.iter().flat_map(hash).collect::<Vec<u8>>();
        std::thread::scope(|scope| {
            let input = &recording.name;
            let mut shares = blocks.chunks(blocks.len().div_ceil(self.jobs).max(1));
            let own = shares.next().unwrap_or_default();
            let others = shares.map(|it| Threads { scope, input }.spawn("hasher", || hash_all(it)));
            let others = others.collect::<Result<Vec<_>>>()?;
            let mut hashes = hash_all(own);
            hashes.extend(others.into_iter().flat_map(join));
            Ok(name(&hashes))
        })
    }
}

fn name(block_hashes: &[u8]) -> String {
    format!("r{:032x}", xxh3_128(block_hashes))
}

/// Whether a perf.data, cut to one of `lengths`, has the fingerprint `id`. `header` takes the place
/// of its first bytes.
pub fn has_prefix(input: &Recording, header: &[u8], mut lengths: Range<u64>, id: &str) -> bool {
    let (mut hashes, mut block) = (Vec::new(), Xxh3::new());
    block.update(header);
    let mut position = header.len() as u64;
    lengths.any(|length| {
        while position < length {
            if position > 0 && position.is_multiple_of(BLOCK_BYTES) {
                hashes.extend(block.digest128().to_le_bytes());
                block.reset();
                input.release(position - BLOCK_BYTES..position);
            }
            let end = length.min((position + 1).next_multiple_of(BLOCK_BYTES));
            block.update(input.bytes(position..end));
            position = end;
        }
        name(&[&hashes[..], &block.digest128().to_le_bytes()].concat()) == id
    })
}
