//! Fragments for the saved trace that no `AUX` record tells of.

use super::{Cutter, Other, RAW, undecodable};
use crate::perfdata::Aux;
use crate::recording::Window;
use crate::recording::perf::buffer::Run;
use crate::recording::perf::side_band::SampleId;

/// How raw ETMv4 and ETE trace begins. As a frame, it would be data of no source.
const A_SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

impl Cutter<'_> {
    /// Trace whose `AUX` record was lost ran between those of the bytes around it.
    pub(super) fn unclaimed_fragments(&self, unclaimed: Vec<Vec<Run>>) -> Vec<Other> {
        let mut neighbours = vec![Vec::new(); unclaimed.len()];
        for report in self
            .matching
            .reports
            .iter()
            .filter(|report| !report.positions.is_empty())
        {
            if !unclaimed[report.buffer as usize].is_empty() {
                neighbours[report.buffer as usize].push(report);
            }
        }
        let mut others = Vec::new();
        for (buffer, (runs, mut reports)) in unclaimed.into_iter().zip(neighbours).enumerate() {
            reports.sort_unstable_by_key(|report| report.positions.start);
            for run in runs {
                let next =
                    reports.partition_point(|report| report.positions.end <= run.positions.start);
                let before = reports[..next].last().map(|report| self.record(report));
                let after = reports
                    .get(next)
                    .filter(|report| report.positions.start >= run.positions.end);
                others.push(self.unclaimed(
                    buffer,
                    run,
                    before,
                    after.map(|report| self.record(report)),
                ));
            }
        }
        others
    }

    fn unclaimed(
        &self,
        buffer: usize,
        run: Run,
        before: Option<&(SampleId, Aux)>,
        after: Option<&(SampleId, Aux)>,
    ) -> Other {
        let records = self.input.records;
        let raw = match before.or(after) {
            Some((_, aux)) => aux.has(RAW),
            None => self
                .input
                .storage
                .bytes(run.extents[0].clone())
                .starts_with(&A_SYNC),
        };
        let start = before.map_or(0, |(sample_id, _)| sample_id.moment);
        let end = after
            .map_or(records.last_moment, |(sample_id, _)| sample_id.moment)
            .max(start);
        // The thread may have run on any CPU. Frames name their own, and need only a sink to look in.
        let neighbour = before
            .or(after)
            .map(|(sample_id, _)| sample_id)
            .filter(|_| self.matching.per_thread);
        let (mut fragment, decodable) = self.blank(
            buffer,
            if raw { None } else { neighbour },
            raw,
            Window { start, end },
        );
        fragment.time = None;
        let rank = match after {
            Some((sample_id, _)) => sample_id.rank(),
            None => records.saved[run.record].sample_id.rank(),
        };
        let earliest = before
            .map(|(sample_id, _)| sample_id.rank())
            .unwrap_or_default();
        if decodable {
            fragment.extents = run.extents;
        } else {
            fragment.lost_before = Some(Box::new(undecodable(&run)));
        }
        let rank = rank.max((earliest.0, earliest.1.saturating_add(1)));
        Other {
            rank,
            buffer: Some(buffer),
            fragment,
        }
    }
}
