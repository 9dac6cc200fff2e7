//! Where one bit-packed run of dictionary indices ends and the next begins.
//!
//! DuckDB reads 2,048 rows at a time. It unpacks them much faster while every such batch since the
//! start of the run has had a multiple of 32 values, so one NULL would slow the rest of a page. A
//! new run therefore begins after each batch that has not. That costs 2% in time and in size; without
//! it, a query of the hot functions takes 30% to 45% longer, and one of addresses up to 2.6 times.

use std::ops::Range;

use super::bitmap::Bitmap;
use crate::parquet::rle::{GROUP_VALUES, put_packed_header};

const BATCH_ROWS: u32 = 2048;
const ROUND_VALUES: u32 = 32;

#[derive(Clone)]
pub struct RunBoundary {
    /// The last rows of a batch, whose values do not fill a group of eight. Each of these leftover
    /// values is written as an RLE run of one.
    pub rows: Range<u32>,
    /// Where the next run's header is in `RunBoundaries::headers`. Empty if that run has no values.
    header: Range<usize>,
}

#[derive(Clone, Copy)]
struct Batch {
    /// The first row of the next boundary, which may lie in a later batch.
    boundary: u32,
    /// The bytes of all headers before its rows.
    headers: u32,
}

pub struct RunBoundaries {
    /// The first has no rows and starts the page. The last lies past any row.
    pub list: Vec<RunBoundary>,
    batches: Vec<Batch>,
    headers: Vec<u8>,
}

impl RunBoundaries {
    /// With no `bitmap`, all `values` are one run.
    pub fn new(rows: u32, values: u32, bitmap: Option<&Bitmap>) -> Self {
        // Each boundary's rows, and the values before and in them.
        let mut cuts = vec![(0..0, 0, 0)];
        for (bitmap, end) in bitmap.iter().flat_map(|bitmap| {
            (BATCH_ROWS..rows)
                .step_by(BATCH_ROWS as usize)
                .map(move |end| (bitmap, end))
        }) {
            let count = bitmap.rank(end) - bitmap.rank(end - BATCH_ROWS);
            if !count.is_multiple_of(ROUND_VALUES) {
                let leftover = count % GROUP_VALUES;
                let set = (0..end).rev().filter(|&row| bitmap.is_set(row));
                let start = set.take(leftover as usize).last().unwrap_or(end);
                cuts.push((start..end, bitmap.rank(start), leftover));
            }
        }
        cuts.push((u32::MAX..u32::MAX, values, 0));
        let (mut list, mut batches) = (Vec::with_capacity(cuts.len()), Vec::new());
        let (mut headers, mut leftover_values) = (Vec::new(), 0);
        for ((boundary, before, leftover), (next, until, _)) in cuts.iter().zip(&cuts[1..]) {
            let (start, groups) = (
                headers.len(),
                (until - before - leftover).div_ceil(GROUP_VALUES),
            );
            if groups > 0 {
                put_packed_header(&mut headers, groups as usize);
            }
            leftover_values += leftover;
            let batch = Batch {
                boundary: next.start,
                headers: leftover_values + headers.len() as u32,
            };
            batches.resize(next.end.min(rows).div_ceil(BATCH_ROWS) as usize, batch);
            list.push(RunBoundary {
                rows: boundary.clone(),
                header: start..headers.len(),
            });
        }
        list.push(RunBoundary {
            rows: u32::MAX..u32::MAX,
            header: 0..0,
        });
        Self {
            list,
            batches,
            headers,
        }
    }

    pub fn header(&self, boundary: &RunBoundary) -> &[u8] {
        &self.headers[boundary.header.clone()]
    }

    /// How many rows from `row` on lie in its bit-packed run, and the bytes of headers before it.
    #[inline(always)]
    pub fn run_at(&self, row: u32) -> (u32, usize) {
        let batch = self.batches[(row / BATCH_ROWS) as usize];
        (batch.boundary.saturating_sub(row), batch.headers as usize)
    }

    /// How many rows from `row` on lie in its boundary; 0 if it is in none.
    pub fn leftover_at(&self, row: u32) -> u32 {
        match self.run_at(row) {
            (0, _) => BATCH_ROWS - row % BATCH_ROWS,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_begins_after_each_batch_whose_values_are_not_round() {
        // The four whole batches lack 0, 3, 32 and 8 values.
        let nulls = [2048, 2050, 4095]
            .into_iter()
            .chain(5000..5032)
            .chain(7000..7008);
        let bitmap = Bitmap::new(9000, true, nulls, &[]);
        let boundaries = RunBoundaries::new(9000, 9000 - 43, Some(&bitmap));
        let found: Vec<_> = (boundaries.list.iter())
            .map(|boundary| (boundary.rows.clone(), boundaries.header(boundary)))
            .collect();
        // Runs of 511, 507 and 101 groups, the first followed by five values on their own.
        let expected: [(_, &[u8]); 3] = [
            (0..0, &[0xff, 0x07]),
            (4090..4096, &[0xf7, 0x07]),
            (8192..8192, &[0xcb, 0x01]),
        ];
        assert_eq!(found[..3], expected);
        assert_eq!(found.len(), 4);
    }
}
