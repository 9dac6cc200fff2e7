//! A trace unit's registers, and what they mean for decoding.

use crate::isa::Class;

/// Which protocol a trace unit speaks, and with which options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Config {
    Etm3(Etm3Registers),
    Ptm(Etm3Registers),
    Etm4(Etm4Registers),
    Ete(Etm4Registers),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm3Registers {
    pub etmcr: u32,
    pub etmccer: u32,
    pub etmidr: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm4Registers {
    pub trcconfigr: u32,
    pub trcidr0: u32,
    pub trcidr1: u32,
    pub trcidr2: u32,
    pub trcidr8: u32,
    pub trcdevarch: u32,
}

/// The instructions that get an atom, besides branches and `ISB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Waypoints {
    pub every_instruction: bool,
    pub barriers: bool,
    pub waits: bool,
}

impl Waypoints {
    /// Leaves `every_instruction` aside.
    #[inline]
    pub fn include(self, class: Class) -> bool {
        match class {
            Class::Plain => false,
            Class::Barrier => self.barriers,
            Class::Wait => self.waits,
            _ => true,
        }
    }
}

pub(super) fn bit(register: u32, index: u32) -> bool {
    register >> index & 1 == 1
}

impl Config {
    pub fn protocol(&self) -> &'static str {
        match self {
            Self::Etm3(_) => "ETMv3",
            Self::Ptm(_) => "PTM",
            Self::Etm4(_) => "ETMv4",
            Self::Ete(_) => "ETE",
        }
    }

    /// TRCCONFIGR or ETMCR.
    pub fn control_register(&self) -> u32 {
        match self {
            Self::Etm3(r) | Self::Ptm(r) => r.etmcr,
            Self::Etm4(r) | Self::Ete(r) => r.trcconfigr,
        }
    }

    /// ETMv4.1 or later, or ETE.
    pub fn is_after_etm4_0(&self) -> bool {
        match self {
            Self::Etm4(registers) => registers.trcidr1 >> 4 & 0xf > 0,
            _ => matches!(self, Self::Ete(_)),
        }
    }

    pub fn is_etm4_or_ete(&self) -> bool {
        matches!(self, Self::Etm4(_) | Self::Ete(_))
    }

    fn option(&self, etmcr_bits: u32, trcconfigr_bits: u32) -> bool {
        let bits = if self.is_etm4_or_ete() {
            trcconfigr_bits
        } else {
            etmcr_bits
        };
        self.control_register() & bits != 0
    }

    pub fn branch_broadcast(&self) -> bool {
        self.option(1 << 8, 1 << 3)
    }

    pub fn cycle_counts(&self) -> bool {
        self.option(1 << 12, 1 << 4)
    }

    pub fn context_ids(&self) -> bool {
        self.option(3 << 14, 1 << 6)
    }

    /// A kernel at EL2 keeps the thread ID where the trace unit reads the VMID.
    pub fn vmid_is_thread_id(&self) -> bool {
        self.option(0, 1 << 7 | 1 << 15)
    }

    /// The VMID is traced, and is the context ID of EL2.
    pub fn vmid_is_context_id(&self) -> bool {
        self.option(0, 1 << 7) && self.option(0, 1 << 15)
    }

    pub fn timestamps(&self) -> bool {
        self.option(1 << 28, 1 << 11)
    }

    pub fn return_stack(&self) -> bool {
        !matches!(self, Self::Etm3(_)) && self.option(1 << 29, 1 << 12)
    }

    pub fn waypoints(&self) -> Waypoints {
        const ETMCCER_BARRIERS_ARE_WAYPOINTS: u32 = 24;
        const TRCIDR2_WAITS_ARE_WAYPOINTS: u32 = 31;
        let mut waypoints = Waypoints::default();
        match self {
            Self::Etm3(_) => waypoints.every_instruction = true,
            Self::Ptm(r) => waypoints.barriers = bit(r.etmccer, ETMCCER_BARRIERS_ARE_WAYPOINTS),
            Self::Etm4(r) | Self::Ete(r) => {
                waypoints.waits = bit(r.trcidr2, TRCIDR2_WAITS_ARE_WAYPOINTS);
            }
        }
        waypoints
    }

    /// The enabled kind of trace that cannot be decoded, if there is one.
    pub fn unsupported(&self) -> Option<&'static str> {
        const ETMCR_DATA: u32 = 3 << 2 | 1 << 20;
        const TRCCONFIGR_DATA: u32 = 3 << 1 | 3 << 16;
        const TRCCONFIGR_CONDITIONAL: u32 = 7 << 8;
        if !matches!(self, Self::Ptm(_)) && self.option(ETMCR_DATA, TRCCONFIGR_DATA) {
            Some("data trace")
        } else if self.option(0, TRCCONFIGR_CONDITIONAL) {
            Some("conditional-instruction trace")
        } else {
            None
        }
    }
}
