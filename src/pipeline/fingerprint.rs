//! The `recording` column: a hash of the input's content, worked out on every core.

use std::ops::Range;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::engine::Engine;
use super::threads::Pool;
use super::timings::Stage;
use crate::recording::Recording;

/// Part of the fingerprint's definition, so it must never change.
const SEGMENT_BYTES: u64 = 4 << 20;

impl Engine {
    /// `r` and the XXH3-128 of the XXH3-128s of each file's segments.
    pub fn fingerprint(&self, recording: &Recording) -> String {
        let split = |file: Range<u64>| {
            let end = file.end;
            file.step_by(SEGMENT_BYTES as usize)
                .map(move |start| start..end.min(start + SEGMENT_BYTES))
        };
        let segments: Vec<_> = recording.content().into_iter().flat_map(split).collect();
        let hash = |segment: &Range<u64>| {
            let hash = xxh3_128(recording.bytes(segment.clone()));
            recording.release(segment.clone());
            hash.to_le_bytes()
        };
        let hash_all = |segments: &[Range<u64>]| {
            self.timings.measure(Stage::Fingerprint, || {
                segments.iter().flat_map(hash).collect::<Vec<u8>>()
            })
        };
        let mut whole = Xxh3::new();
        self.permits.scope(|scope| {
            let pool = Pool::new(scope, &self.permits, self.jobs);
            let mut shares = segments.chunks(segments.len().div_ceil(self.jobs).max(1));
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares
                .map(|share| pool.start(move |outlet| _ = outlet.send(hash_all(share))))
                .collect();
            whole.update(&hash_all(own));
            others
                .into_iter()
                .flatten()
                .for_each(|hashes| whole.update(&hashes));
        });
        format!("r{:032x}", whole.digest128())
    }
}
