//! Draws the conclusions from a whole recording's evidence.

use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::Evidence;
use super::graph::KernelCode;
use super::knowledge::Knowledge;
use super::resolve::resolve;
use super::timeline::{Point, StreamUnit};
use crate::binary::{Binary, Edits, PatchSite, Switch};

/// What the trace has shown of the switches.
pub struct Patches {
    knowledge: Knowledge,
    /// For each key that has a proof: its value, or `None` if it may have had both.
    keys: FxHashMap<Switch, Option<bool>>,
    /// Keys that may have been met before their first proof or after their last.
    outrun: FxHashSet<Switch>,
    /// Switches with no known value, whose two values gave the same taken branches.
    harmless: FxHashSet<Switch>,
}

impl Patches {
    pub(super) fn settle(evidence: Evidence, code: &KernelCode<'_>) -> Self {
        let mut knowledge = Knowledge::new(evidence.votes, evidence.keys);
        let harmless = resolve(&mut knowledge, &evidence.doubts, code);
        let mut keys = FxHashMap::default();
        for (&(key, _), timeline) in &knowledge.keys {
            for value in timeline.values() {
                let earlier = keys.entry(key).or_insert(value);
                *earlier = earlier.filter(|_| *earlier == value);
            }
        }
        keys.extend(evidence.suspects.into_iter().map(|key| (key, None)));
        let unexamined = evidence.unexamined.iter();
        let unexamined =
            unexamined.flat_map(|(&unit, &span)| keys.keys().map(move |&key| (key, unit, span)));
        let outrun = (evidence.doubts.spans_of_keys().chain(unexamined))
            .filter(|&(key, unit, span)| knowledge.value(key, unit, span).is_none());
        Self {
            outrun: outrun.map(|(key, ..)| key).collect(),
            knowledge,
            keys,
            harmless,
        }
    }

    pub fn edits(&self, binary: &Binary) -> Edits {
        let mut edits = Edits::default();
        for site in binary.patch_sites().iter() {
            match self.form_throughout(site, binary) {
                Some(form) if Some(form) == binary.opcode_at(site.offset) => {}
                Some(form) => edits.opcodes.push((site.offset, form)),
                None if site.changes_flow() => edits.open_sites.push(site.offset),
                None => {}
            }
        }
        edits
    }

    fn form_throughout(&self, site: &PatchSite, binary: &Binary) -> Option<u32> {
        let (switch, in_file) = (&site.switch, binary.opcode_at(site.offset));
        let values = match switch.is_key() {
            true => &self.keys,
            false => &self.knowledge.fixed,
        };
        let Some(value) = values.get(switch) else {
            let is_harmless = self.harmless.contains(switch) && !site.has_branch();
            return in_file.filter(|_| binary.is_memory() || is_harmless);
        };
        let form = value.map(|it| site.forms[usize::from(it)]);
        match binary.is_memory() {
            // A copy of memory stands unless the trace shows that the key has flipped since.
            true => form.filter(|_| form == in_file),
            false => form.filter(|_| !self.outrun.contains(switch)),
        }
    }

    /// The form that an open site had at a point: known only in and between windows that prove it.
    pub fn opcode(&self, site: &PatchSite, stream_unit: StreamUnit, point: Point) -> Option<u32> {
        let timeline = self.knowledge.keys.get(&(site.switch, stream_unit))?;
        Some(site.forms[usize::from(timeline.value_at(point)?)])
    }
}
