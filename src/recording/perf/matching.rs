//! Matches each `AUX` record with the buffer, and the bytes in it, that it speaks of.

use std::collections::BTreeSet;
use std::ops::Range;

use super::buffer::{Buffer, Payloads, Position};
use super::side_band::{SampleId, SideBand, TaskEvent};
use crate::perfdata::Aux;
use crate::recording::storage::Storage;

/// An `AUX` record, placed.
pub struct Report {
    /// The index in `SideBand::aux`.
    pub record: u32,
    pub buffer: u32,
    /// Where its bytes begin, and so its first frame.
    pub start: Position,
    /// Its bytes, less any that an earlier record has.
    pub positions: Range<Position>,
}

pub struct Matching {
    /// The buffers belong to threads, not CPUs.
    pub per_thread: bool,
    /// The CPU or thread of each buffer, in order.
    pub owners: Vec<i32>,
    pub buffers: Vec<Buffer>,
    /// In order of time.
    pub reports: Vec<Report>,
    /// The buffer of the records that do not name one, if there is no doubt.
    only_owner: Option<i32>,
}

impl Matching {
    /// `narrow` says that the kernel counts a buffer's bytes in 32 bits.
    pub fn new(records: &SideBand, storage: &Storage, narrow: bool) -> Self {
        let per_thread = match &records.saved[..] {
            [] => records
                .aux
                .iter()
                .all(|(sample_id, _)| sample_id.cpu().is_none()),
            [first, ..] => first.auxtrace.cpu < 0,
        };
        let saved = records.saved.iter().map(|saved| &saved.auxtrace);
        let saved = saved.map(|saved| (if per_thread { saved.tid } else { saved.cpu }, saved));
        let mut owners: BTreeSet<i32> = saved.clone().map(|(owner, _)| owner).collect();
        let mut matching = Self {
            per_thread,
            owners: Vec::new(),
            buffers: Vec::new(),
            reports: Vec::with_capacity(records.aux.len()),
            only_owner: (owners.len() <= 1).then(|| owners.first().copied().unwrap_or(-1)),
        };
        let starts = records
            .tasks
            .iter()
            .filter(|(_, event)| matches!(event, TaskEvent::TraceStart));
        let sample_ids = starts
            .map(|(sample_id, _)| sample_id)
            .chain(records.aux.iter().map(|(sample_id, _)| sample_id));
        owners.extend(sample_ids.filter_map(|sample_id| matching.owner(sample_id)));
        let mut payloads: Vec<_> = owners.iter().map(|_| Payloads::default()).collect();
        matching.owners.extend(owners);

        let mut counters = vec![
            Counter {
                narrow,
                first: None,
                last: None
            };
            matching.owners.len()
        ];
        for (record, (owner, saved)) in saved.enumerate() {
            let buffer = matching.owners.partition_point(|&other| other < owner);
            let start = counters[buffer].position(saved.offset);
            payloads[buffer].save(start, saved.payload.clone(), record, storage);
        }
        matching.buffers = payloads.into_iter().map(Payloads::into_buffer).collect();
        counters
            .iter_mut()
            .for_each(|counter| counter.last = counter.first);
        // In the file's order, so that a damaged record takes nothing from those before it.
        for (record, (sample_id, aux)) in records.aux.iter().enumerate() {
            let Some(buffer) = matching.buffer(sample_id) else {
                continue;
            };
            let offset = counters[buffer].position(aux.offset);
            let positions = match aux.has(Aux::OVERWRITE) {
                true => offset.saturating_sub_unsigned(aux.size)..offset,
                false => offset..offset.saturating_add_unsigned(aux.size),
            };
            matching.reports.push(Report {
                record: record as u32,
                buffer: buffer as u32,
                start: positions.start,
                positions: matching.buffers[buffer].claim(positions),
            });
        }
        matching
            .reports
            .sort_unstable_by_key(|report| records.aux[report.record as usize].0.rank());
        matching
    }

    fn owner(&self, sample_id: &SampleId) -> Option<i32> {
        if self.per_thread {
            sample_id.tid()
        } else {
            sample_id.cpu()
        }
        .or(self.only_owner)
    }

    /// The buffer that was in use when a record was made.
    pub fn buffer(&self, sample_id: &SampleId) -> Option<usize> {
        self.owners.binary_search(&self.owner(sample_id)?).ok()
    }
}

/// Turns one buffer's offsets, in order, into positions that do not wrap.
#[derive(Clone, Copy)]
struct Counter {
    narrow: bool,
    first: Option<Position>,
    last: Option<Position>,
}

impl Counter {
    fn position(&mut self, offset: u64) -> Position {
        let position = match self.last {
            Some(last) if self.narrow => {
                last.saturating_add((offset as i32).wrapping_sub(last as i32).into())
            }
            _ => offset as Position,
        };
        self.first.get_or_insert(position);
        *self.last.insert(position)
    }
}
