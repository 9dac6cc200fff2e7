//! A CPU's trace unit: its options, and the registers that state them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Etm3,
    Ptm,
    Etm4,
    Ete,
}

/// Where the trace carries the thread ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadId {
    Untraced,
    ContextId,
    /// As under a kernel that runs at EL2.
    Vmid,
}

#[derive(Clone, Copy, Debug)]
pub struct Unit {
    pub protocol: Protocol,
    pub cpu: u32,
    /// The ID in the frames and in the HW_ID record.
    pub trace_id: u8,
    /// The ID in the file's header: perf's guess, which the kernel may overrule.
    pub header_id: u8,
    /// Set where trace IDs are unique only within a sink.
    pub sink: Option<u32>,
    /// It writes no frames, as TRBE does.
    pub raw: bool,
    pub thread_id: ThreadId,
    pub timestamps: bool,
    /// Its timestamps come from the counter that perf's clock uses.
    pub virtual_time: bool,
    pub return_stack: bool,
    pub branch_broadcast: bool,
    pub cycle_counts: bool,
    pub waits_are_waypoints: bool,
    /// The most elements that may await a commit; 0 without speculation.
    pub speculation: u32,
    /// ETMv3's alternative branch encoding, which PTM always uses.
    pub short_exceptions: bool,
    /// Further bits of TRCCONFIGR or ETMCR.
    pub other_options: u32,
}

fn bit(set: bool, index: u32) -> u32 {
    u32::from(set) << index
}

impl Unit {
    pub fn new(protocol: Protocol, cpu: u32) -> Self {
        let id = 0x10 + 2 * (cpu % 48) as u8;
        Self {
            protocol,
            cpu,
            trace_id: id,
            header_id: id,
            sink: None,
            raw: false,
            thread_id: ThreadId::ContextId,
            timestamps: false,
            virtual_time: true,
            return_stack: false,
            branch_broadcast: false,
            cycle_counts: false,
            waits_are_waypoints: false,
            speculation: 0,
            short_exceptions: protocol == Protocol::Ptm,
            other_options: 0,
        }
    }

    /// An ETE unit with a buffer of its own.
    pub fn trbe(cpu: u32) -> Self {
        Self {
            raw: true,
            ..Self::new(Protocol::Ete, cpu)
        }
    }

    /// TRCCONFIGR or ETMCR.
    pub fn control_register(&self) -> u32 {
        let context_id = self.thread_id == ThreadId::ContextId;
        let vmid = self.thread_id == ThreadId::Vmid;
        let options = match self.protocol {
            Protocol::Etm3 | Protocol::Ptm => {
                bit(self.branch_broadcast, 8)
                    | bit(self.cycle_counts, 12)
                    | bit(context_id, 14)
                    | bit(context_id, 15)
                    | bit(self.timestamps, 28)
                    | bit(self.return_stack, 29)
            }
            Protocol::Etm4 | Protocol::Ete => {
                1 | bit(self.branch_broadcast, 3)
                    | bit(self.cycle_counts, 4)
                    | bit(context_id, 6)
                    | bit(vmid, 7)
                    | bit(self.timestamps, 11)
                    | bit(self.return_stack, 12)
                    | bit(vmid, 15)
            }
        };
        options | self.other_options
    }

    /// The magic number and the registers of its block in AUXTRACE_INFO. The ID registers are
    /// those of a Cortex-A7, a Cortex-A15, a Neoverse N1 and an Armv9 core.
    pub(crate) fn header_block(&self) -> (u64, Vec<u32>) {
        const Q_ELEMENTS: u32 = 3 << 15;
        const TRANSACTIONS_AND_INSTRUMENTATION: u32 = 1 << 30 | 1 << 22;

        let (control, id) = (self.control_register(), u32::from(self.header_id));
        let idr0 = 0x2800_0ea1 | Q_ELEMENTS;
        let idr2 = 0x2000_1088 | bit(self.waits_are_waypoints, 31);
        let (idr8, authentication, source) = (self.speculation, 0xcc, self.virtual_time.into());
        let (magic, registers) = match self.protocol {
            Protocol::Etm3 => {
                let idr = 0x410c_f250 | bit(self.short_exceptions, 20);
                (0x30, vec![control, id, 0x3440_08f2, idr])
            }
            Protocol::Ptm => (0x30, vec![control, id, 0x34c0_1ac2, 0x411c_f312]),
            Protocol::Etm4 => (
                0x40,
                vec![
                    control,
                    id,
                    idr0,
                    0x4100_f442,
                    idr2,
                    idr8,
                    authentication,
                    source,
                ],
            ),
            Protocol::Ete => {
                let (idr0, idr1) = (idr0 | TRANSACTIONS_AND_INSTRUMENTATION, 0x4100_fff0);
                let architecture = 0x4773_5a13;
                let ids = [control, id, idr0, idr1, idr2, idr8];
                (
                    0x50,
                    [&ids[..], &[authentication, architecture, source]].concat(),
                )
            }
        };
        (u64::from_le_bytes([magic; 8]), registers)
    }
}
