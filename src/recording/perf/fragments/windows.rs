//! How early the trace of a fragment can have begun.
//!
//! A sink is emptied when the last of its CPUs stops, so a fragment holds what those CPUs did
//! since it was last emptied. `ITRACE_START` records tighten that, since nothing is traced
//! between a stop and the next start.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Cutter, RAW};
use crate::perfdata::Aux;
use crate::recording::Moment;
use crate::recording::perf::side_band::TaskEvent;

/// The buffers whose trace a buffer may collect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Sharing {
    Alone,
    /// Those of the same sink.
    Sink(u32),
    /// Any whose sink is not known either.
    Unknown,
}

#[derive(Clone, Copy)]
struct History {
    sharing: Sharing,
    /// The last `AUX` record that had bytes.
    emptied: Moment,
    /// When its sink had last been emptied, at its latest start.
    sink_emptied: Moment,
    /// The first start since `emptied`.
    started: Option<Moment>,
}

/// Is told of starts and `AUX` records in order of time.
struct Windows {
    buffers: Vec<History>,
    /// Each `History::started`, with its buffer.
    started: BTreeSet<(Sharing, Moment, usize)>,
    sinks_emptied: FxHashMap<u32, Moment>,
    /// A unit also restarts without a record, as when an address filter changes. On a sink of its
    /// own that shows as a stop with no start, but on a shared one it can go unseen.
    every_start_is_known: bool,
}

impl Windows {
    fn new(buffers: impl Iterator<Item = Sharing>, every_start_is_known: bool) -> Self {
        let history = |sharing| History {
            sharing,
            emptied: 0,
            sink_emptied: 0,
            started: None,
        };
        Self {
            buffers: buffers.map(history).collect(),
            started: BTreeSet::new(),
            sinks_emptied: FxHashMap::default(),
            every_start_is_known,
        }
    }

    fn start(&mut self, buffer: usize, moment: Moment) {
        let history = &mut self.buffers[buffer];
        if let Sharing::Sink(sink) = history.sharing {
            history.sink_emptied = self.sinks_emptied.get(&sink).copied().unwrap_or(0);
        }
        if history.started.is_none() {
            history.started = Some(moment);
            if history.sharing != Sharing::Alone {
                self.started.insert((history.sharing, moment, buffer));
            }
        }
    }

    /// Gives the earliest moment of the trace that an `AUX` record at `moment` reports.
    fn stop(&mut self, buffer: usize, moment: Moment, has_bytes: bool) -> Moment {
        let history = &mut self.buffers[buffer];
        let sharing = history.sharing;
        let first_start = match sharing {
            Sharing::Alone => history.started,
            _ if !self.every_start_is_known => None,
            _ => {
                let of_sink = (sharing, 0, 0)..=(sharing, Moment::MAX, usize::MAX);
                self.started
                    .range(of_sink)
                    .next()
                    .map(|&(_, moment, _)| moment)
            }
        };
        let earliest = history
            .emptied
            .max(history.sink_emptied)
            .max(first_start.unwrap_or(0));
        if has_bytes || sharing == Sharing::Alone {
            history.emptied = moment;
            if let Some(started) = history.started.take() {
                self.started.remove(&(sharing, started, buffer));
            }
            if let Sharing::Sink(sink) = sharing {
                self.sinks_emptied.insert(sink, moment);
            }
        }
        earliest
    }
}

impl Cutter<'_> {
    /// For each report, the earliest moment of its trace.
    pub(super) fn window_starts(&self) -> Vec<Moment> {
        let matching = &self.matching;
        let mut framed = vec![false; matching.buffers.len()];
        let mut reported = framed.clone();
        for report in &matching.reports {
            reported[report.buffer as usize] = true;
            framed[report.buffer as usize] |= !self.record(report).1.has(RAW);
        }
        let sharing = (0..framed.len()).map(|buffer| {
            let is_raw = reported[buffer] && !framed[buffer];
            if matching.per_thread || is_raw || framed.len() == 1 {
                return Sharing::Alone;
            }
            self.input
                .sinks
                .route(self.unit(buffer, None))
                .sink
                .map_or(Sharing::Unknown, Sharing::Sink)
        });

        let mut running = vec![false; framed.len()];
        let every_stop_has_a_start = self.starts_and_stops().all(|(buffer, _, stop)| {
            std::mem::replace(&mut running[buffer], stop.is_none()) || stop.is_none()
        });
        let mut windows = Windows::new(
            sharing,
            every_stop_has_a_start && self.input.records.lost.is_empty(),
        );
        let window_start = |(buffer, moment, stop): (usize, Moment, Option<&Aux>)| match stop {
            Some(aux) => Some(windows.stop(buffer, moment, aux.size != 0)),
            None => {
                windows.start(buffer, moment);
                None
            }
        };
        self.starts_and_stops().filter_map(window_start).collect()
    }

    /// `ITRACE_START` and `AUX` records in order of time, each with its buffer.
    fn starts_and_stops(&self) -> impl Iterator<Item = (usize, Moment, Option<&Aux>)> {
        let tasks = self.input.records.tasks.iter();
        let starts = tasks.filter(|(_, event)| matches!(event, TaskEvent::TraceStart));
        let mut starts = starts
            .filter_map(|(sample_id, _)| Some((self.matching.buffer(sample_id)?, sample_id)))
            .peekable();
        let mut reports = self.matching.reports.iter().peekable();
        std::iter::from_fn(move || {
            let (stop, aux) = self.record(reports.peek()?);
            Some(
                match starts.next_if(|(_, start)| start.rank() < stop.rank()) {
                    Some((buffer, start)) => (buffer, start.moment, None),
                    None => (reports.next()?.buffer as usize, stop.moment, Some(aux)),
                },
            )
        })
    }
}
