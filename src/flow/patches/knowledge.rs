//! The values of the switches, as far as they are proved.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::timeline::{Span, StreamUnit, Timeline};
use crate::binary::Switch;

/// A capability cannot change, so proofs of both values mean that some window ran code that no
/// table lists. One value stands if it has this many times the other's proofs.
const DECISIVE_MAJORITY: u64 = 16;

pub struct Knowledge {
    /// Of the switches that are set at boot. `None` if the trace has shown both values.
    pub fixed: FxHashMap<Switch, Option<bool>>,
    pub keys: BTreeMap<(Switch, StreamUnit), Timeline>,
}

impl Knowledge {
    pub fn new(
        votes: FxHashMap<Switch, [u64; 2]>,
        keys: BTreeMap<(Switch, StreamUnit), Timeline>,
    ) -> Self {
        let count = |(switch, [off, on]): (Switch, [u64; 2])| {
            let is_decided = off.min(on) * DECISIVE_MAJORITY <= off.max(on);
            (switch, is_decided.then_some(on > off))
        };
        let fixed = votes.into_iter().map(count).collect();
        Self { fixed, keys }
    }

    pub fn value(&self, switch: Switch, stream_unit: StreamUnit, span: Span) -> Option<bool> {
        match switch.is_key() {
            true => (self.keys.get(&(switch, stream_unit))?).value_throughout(span),
            false => *self.fixed.get(&switch)?,
        }
    }
}
