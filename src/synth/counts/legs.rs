//! Counts how often each leg of a batch ran.

use crate::flow::{Code, LegId};
use crate::varint::put;

#[derive(Default)]
pub struct LegCounter {
    /// By leg number; all zero between calls.
    counts: Vec<u32>,
    distinct: Vec<LegId>,
}

impl LegCounter {
    /// Appends each distinct leg and its count to `summary`, and says how many there are.
    pub fn put_counts<'a>(
        &mut self,
        runs: impl Iterator<Item = &'a [LegId]>,
        code: &Code,
        summary: &mut Vec<u8>,
    ) -> usize {
        self.counts.resize(code.leg_count(), 0);
        let counts = &mut self.counts[..];
        for legs in runs {
            for &leg in legs {
                let count = &mut counts[leg.0 as usize];
                *count += 1;
                if *count == 1 {
                    self.distinct.push(leg);
                }
            }
        }
        let distinct = self.distinct.len();
        for leg in self.distinct.drain(..) {
            put(summary, leg.0);
            put(summary, std::mem::take(&mut counts[leg.0 as usize]));
        }
        distinct
    }
}
