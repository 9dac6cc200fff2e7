//! How early the trace of a fragment can have begun.
//!
//! A sink is emptied when the last of its CPUs stops, so a fragment holds what those CPUs did
//! since it was last emptied. `ITRACE_START` records tighten that, since nothing is traced
//! between a stop and the next start.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::recording::Moment;

/// The buffers whose trace a buffer may collect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sharing {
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
pub struct Windows {
    buffers: Vec<History>,
    /// Each `History::started`, with its buffer.
    started: BTreeSet<(Sharing, Moment, usize)>,
    sinks_emptied: FxHashMap<u32, Moment>,
    /// A unit also restarts without a record, as when an address filter changes. On a sink of its
    /// own that shows as a stop with no start, but on a shared one it can go unseen.
    every_start_is_known: bool,
}

impl Windows {
    pub fn new(buffers: impl Iterator<Item = Sharing>, every_start_is_known: bool) -> Self {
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

    pub fn start(&mut self, buffer: usize, moment: Moment) {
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
    pub fn stop(&mut self, buffer: usize, moment: Moment, has_bytes: bool) -> Moment {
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
