//! Where a page's run of packed codes ends and the next begins.
//!
//! DuckDB reads rows in batches. It unpacks them many times faster for as long as each batch has had a
//! round number of values since the run began, so one NULL would slow the rest of a page. A new
//! run therefore begins after each batch whose number is not round.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::levels::{GROUP_VALUES, put_packed_header};

const BATCH_ROWS: u32 = 2048;
const ROUND_VALUES: u32 = 32;

#[derive(Clone)]
pub struct Seam {
    /// They end a batch. Their values do not fill a group, and are written as runs of one.
    pub rows: Range<u32>,
    /// In `Seams::headers`: that of the run that follows, which is empty if it has no values.
    header: Range<usize>,
}

#[derive(Clone, Copy)]
struct Batch {
    /// The first row of the next seam, which may lie in a later batch.
    seam: u32,
    /// The bytes of all headers before its rows.
    headers: u32,
}

pub struct Seams {
    /// The first has no rows and starts the page. The last lies past any row.
    pub list: Vec<Seam>,
    batches: Vec<Batch>,
    headers: Vec<u8>,
}

impl Seams {
    /// With no `bitmap`, all `values` are one run.
    pub fn new(rows: u32, values: u32, bitmap: Option<&Bitmap>) -> Self {
        // Each seam's rows, and the values before and in them.
        let mut cuts = vec![(0..0, 0, 0)];
        for (bitmap, end) in bitmap.iter().flat_map(|bitmap| {
            (BATCH_ROWS..rows)
                .step_by(BATCH_ROWS as usize)
                .map(move |end| (bitmap, end))
        }) {
            let count = bitmap.rank(end) - bitmap.rank(end - BATCH_ROWS);
            if !count.is_multiple_of(ROUND_VALUES) {
                let loose = count % GROUP_VALUES;
                let set = (0..end).rev().filter(|&row| bitmap.is_set(row));
                let start = set.take(loose as usize).last().unwrap_or(end);
                cuts.push((start..end, bitmap.rank(start), loose));
            }
        }
        cuts.push((u32::MAX..u32::MAX, values, 0));
        let (mut list, mut batches) = (Vec::with_capacity(cuts.len()), Vec::new());
        let (mut headers, mut loose_values) = (Vec::new(), 0);
        for ((seam, before, loose), (next, until, _)) in cuts.iter().zip(&cuts[1..]) {
            let (start, groups) = (
                headers.len(),
                (until - before - loose).div_ceil(GROUP_VALUES),
            );
            if groups > 0 {
                put_packed_header(&mut headers, groups as usize);
            }
            loose_values += loose;
            let batch = Batch {
                seam: next.start,
                headers: loose_values + headers.len() as u32,
            };
            batches.resize(next.end.min(rows).div_ceil(BATCH_ROWS) as usize, batch);
            list.push(Seam {
                rows: seam.clone(),
                header: start..headers.len(),
            });
        }
        list.push(Seam {
            rows: u32::MAX..u32::MAX,
            header: 0..0,
        });
        Self {
            list,
            batches,
            headers,
        }
    }

    pub fn header(&self, seam: &Seam) -> &[u8] {
        &self.headers[seam.header.clone()]
    }

    /// The rows from `row` on that lie in one packed run, and the bytes of headers before them.
    #[inline(always)]
    pub fn run_at(&self, row: u32) -> (u32, usize) {
        let batch = self.batches[(row / BATCH_ROWS) as usize];
        (batch.seam.saturating_sub(row), batch.headers as usize)
    }

    /// The rows from `row` on that lie in a seam.
    pub fn loose_at(&self, row: u32) -> u32 {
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
        let seams = Seams::new(9000, 9000 - 43, Some(&bitmap));
        let found: Vec<_> = (seams.list.iter())
            .map(|seam| (seam.rows.clone(), seams.header(seam)))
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
