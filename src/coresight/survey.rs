//! What a source's packets show without any code: how well they parse, and which kinds occur.

use std::hash::Hasher;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHasher};

use super::config::Config;
use super::element::{Consumer, Element};
use crate::gap::GapReason;
use crate::isa::Isa;

const PAGE_BITS: u32 = 12;
/// Linux's limit on a thread ID.
const MAX_THREAD_ID: u32 = 1 << 22;

#[derive(Default)]
pub struct Survey {
    /// Packets of atoms, addresses and cycles.
    pub packets: u64,
    /// Bad packets, and the first one's fault.
    pub faults: u64,
    pub first_fault: Option<&'static str>,
    /// What is valid but unlikely, such as time that goes back.
    pub oddities: u64,
    /// For each page, the addresses in it from which instructions ran.
    pub pages: FxHashMap<u64, RangeInclusive<u64>>,
    pub timestamps: u64,
    pub timestamp_markers: u64,
    pub context_ids: u64,
    pub nonzero_context_ids: u64,
    pub nonzero_vmids: u64,
    /// Packets that commit or cancel speculative elements.
    pub resolutions: u64,
    /// The options that every Trace Info packet states.
    pub trace_info: Option<u32>,
    flow: FxHasher,
    /// The last address, until an atom follows it.
    address: Option<u64>,
    ticks: u64,
    /// The position after that of the last packet counted. One packet may give several elements.
    counted: u64,
    expects_cycles: bool,
}

impl Survey {
    /// Before each stretch of bytes.
    pub(super) fn start(&mut self, config: &Config) {
        (self.address, self.ticks, self.counted) = (None, 0, 0);
        self.expects_cycles = config.cycle_counts();
    }

    /// Whether this many packets of a kind are more than damage would explain.
    pub fn shows(&self, count: u64) -> bool {
        count > self.faults / 2
    }

    /// Equal for two surveys that found the same atoms, addresses, contexts and exceptions.
    pub fn flow(&self) -> u64 {
        self.flow.finish()
    }

    /// Tells apart readings that all parse: a wrong one scatters the addresses, or finds that
    /// nothing ran.
    pub fn strangeness(&self) -> u64 {
        self.oddities + (self.pages.len() as u64).abs_diff(1)
    }

    fn count(&mut self, at: u64) {
        self.packets += u64::from(at >= self.counted);
        self.counted = self.counted.max(at + 1);
    }

    pub(super) fn fault(&mut self, detail: &'static str) {
        self.faults += 1;
        self.first_fault.get_or_insert(detail);
        self.address = None;
    }
}

impl Consumer for Survey {
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        self.count(at);
        (0..count).for_each(|index| self.flow.write_u32(1 + (outcomes >> index & 1)));
        if let Some(address) = self.address.take() {
            let span = (self.pages.entry(address >> PAGE_BITS)).or_insert(address..=address);
            *span = address.min(*span.start())..=address.max(*span.end());
        }
    }

    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        self.count(at);
        self.flow.write_u64(address | u64::from(isa == Isa::T32));
        self.address = Some(address);
    }

    fn element(&mut self, element: Element, at: u64) {
        match element {
            Element::Lost(loss) if loss.reason == GapReason::BadPacket => self.fault(loss.detail),
            Element::Lost(_) | Element::TraceOn => self.address = None,
            Element::Context(context) => {
                let ids = [context.context_id, context.vmid];
                ids.iter().flatten().for_each(|&id| self.flow.write_u32(id));
                let [has_id, has_vmid] = ids.map(|id| u64::from(id > Some(0)));
                self.context_ids += u64::from(context.context_id.is_some());
                self.nonzero_context_ids += has_id;
                self.nonzero_vmids += has_vmid;
                self.oddities += u64::from(ids.iter().any(|&id| id > Some(MAX_THREAD_ID)));
            }
            Element::Cycles(_) => {
                self.count(at);
                self.oddities += u64::from(!self.expects_cycles);
            }
            Element::Exception { exception, .. } => self.flow.write_u8(exception as u8),
            Element::Timestamp(ticks) => {
                self.timestamps += 1;
                self.oddities += u64::from(ticks < std::mem::replace(&mut self.ticks, ticks));
            }
            _ => {}
        }
    }
}
