//! Draws the conclusions from a whole recording's evidence.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::{Evidence, Point, Proofs, StreamUnit};
use super::graph::KernelCode;
use super::resolve::{Values, resolve};
use crate::binary::{Binary, Edits, PatchSite, Switch};

/// A capability cannot change, so proofs of both values mean that some window ran code that no
/// table lists. One value stands if it has this many times the other's proofs.
const DECISIVE_MAJORITY: u64 = 16;

/// What the trace has shown of the switches.
pub struct Patches {
    values: Values,
    /// Switches with no known value, whose two values gave the same taken branches.
    harmless: FxHashSet<Switch>,
    /// Static keys only.
    proofs: BTreeMap<(Switch, StreamUnit), Vec<Proofs>>,
}

impl Patches {
    pub(super) fn settle(mut evidence: Evidence, code: &KernelCode<'_>) -> Self {
        let mut counts = FxHashMap::<Switch, [u64; 2]>::default();
        for (&(switch, _), list) in &evidence.proofs {
            for proofs in list {
                counts.entry(switch).or_default()[usize::from(proofs.value)] += proofs.count;
            }
        }
        let value = |(switch, [off, on]): (Switch, [u64; 2])| {
            let (fewer, more) = (off.min(on), off.max(on));
            let is_decided = fewer == 0 || !switch.is_key() && more / fewer >= DECISIVE_MAJORITY;
            (switch, is_decided.then_some(on > off))
        };
        let mut values = counts.into_iter().map(value).collect();
        evidence.proofs.retain(|(switch, _), _| switch.is_key());
        Self {
            harmless: resolve(&mut values, evidence.doubts.all, code),
            values,
            proofs: evidence.proofs,
        }
    }

    pub fn edits(&self, binary: &Binary) -> Edits {
        let mut edits = Edits::default();
        for site in binary.patch_sites() {
            let value = self.values.get(&site.switch);
            match value.map(|value| value.map(|it| site.forms[usize::from(it)])) {
                Some(form @ Some(_)) if form == binary.opcode_at(site.offset) => {}
                Some(Some(form)) if !binary.is_memory() => edits.opcodes.push((site.offset, form)),
                // A copy of memory stands until the trace shows that the key has flipped since.
                None if binary.is_memory() => {}
                None if self.harmless.contains(&site.switch) && !site.has_branch() => {}
                _ if !site.changes_flow() => {}
                _ => edits.open_sites.push(site.offset),
            }
        }
        edits
    }

    /// The form that an open site had at a point: known only in and between windows that prove it.
    pub fn opcode(&self, site: &PatchSite, stream_unit: StreamUnit, point: Point) -> Option<u32> {
        let list = self.proofs.get(&(site.switch, stream_unit))?;
        let proofs = list.get(list.partition_point(|proofs| proofs.until < point))?;
        (proofs.after < point).then_some(site.forms[usize::from(proofs.value)])
    }
}
