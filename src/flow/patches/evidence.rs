//! What some stretch of trace shows of the switches.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::Doubts;
use super::timeline::{Span, StreamUnit, Timeline};
use crate::binary::Switch;

#[derive(Default)]
pub struct Evidence {
    /// For each switch that is set at boot, how many windows prove it off and on.
    pub votes: FxHashMap<Switch, [u64; 2]>,
    pub keys: BTreeMap<(Switch, StreamUnit), Timeline>,
    pub doubts: Doubts,
    /// From the first to the last window that was given up, in which any key may have been met.
    pub unexamined: BTreeMap<StreamUnit, Span>,
    /// The keys of windows that do not fit a copy of memory, and do not show which key has flipped.
    pub suspects: FxHashSet<Switch>,
}

impl Evidence {
    pub fn add_votes(&mut self, switch: Switch, [off, on]: [u64; 2]) {
        let votes = self.votes.entry(switch).or_default();
        *votes = [votes[0] + off, votes[1] + on];
    }

    pub fn timeline(&mut self, key: Switch, stream_unit: StreamUnit) -> &mut Timeline {
        self.keys.entry((key, stream_unit)).or_default()
    }

    pub fn add_unexamined(&mut self, stream_unit: StreamUnit, span: Span) {
        let all = self.unexamined.entry(stream_unit).or_insert(span);
        *all = all.join(span);
    }

    pub fn append(&mut self, later: Self) {
        for (switch, votes) in later.votes {
            self.add_votes(switch, votes);
        }
        for ((key, stream_unit), timeline) in later.keys {
            self.timeline(key, stream_unit).append(timeline);
        }
        for (stream_unit, span) in later.unexamined {
            self.add_unexamined(stream_unit, span);
        }
        self.doubts.append(later.doubts);
        self.suspects.extend(later.suspects);
    }
}
