//! The register bits that change the layout of packets.

use crate::coresight::Etm3Registers;
use crate::coresight::config::bit;

const ETMCR_CYCLE_ACCURATE: u32 = 12;
const ETMCR_CONTEXT_ID_SIZE: u32 = 14;
const ETMCCER_VIRTUALIZATION: u32 = 26;
const ETMCCER_BINARY_TIMESTAMPS: u32 = 28;
const ETMCCER_64_BIT_TIMESTAMPS: u32 = 29;
const ETMIDR_MINOR_VERSION: u32 = 4;
const ETMIDR_ALTERNATIVE_BRANCHES: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchEncoding {
    /// Only an address of five bytes can announce an exception.
    Original,
    /// An address of two to four bytes gives up its top bit to do so too.
    Alternative,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// The x of ETMv3.x or PFTv1.x.
    pub minor_version: u32,
    pub cycle_accurate: bool,
    pub context_id_bytes: u32,
    pub branch_encoding: BranchEncoding,
    pub has_hyp_mode: bool,
    pub timestamp_bits: u32,
    pub gray_timestamps: bool,
}

impl Options {
    pub fn etm3(registers: &Etm3Registers) -> Self {
        let minor_version = (registers.etmidr >> ETMIDR_MINOR_VERSION) & 0xf;
        let alternative = minor_version >= 4 && bit(registers.etmidr, ETMIDR_ALTERNATIVE_BRANCHES);
        let context_id_size = (registers.etmcr >> ETMCR_CONTEXT_ID_SIZE) & 3;
        Self {
            minor_version,
            cycle_accurate: bit(registers.etmcr, ETMCR_CYCLE_ACCURATE),
            context_id_bytes: [0, 1, 2, 4][context_id_size as usize],
            branch_encoding: if alternative {
                BranchEncoding::Alternative
            } else {
                BranchEncoding::Original
            },
            has_hyp_mode: bit(registers.etmccer, ETMCCER_VIRTUALIZATION),
            timestamp_bits: if bit(registers.etmccer, ETMCCER_64_BIT_TIMESTAMPS) {
                64
            } else {
                48
            },
            gray_timestamps: !bit(registers.etmccer, ETMCCER_BINARY_TIMESTAMPS),
        }
    }

    pub fn ptm(registers: &Etm3Registers) -> Self {
        let options = Self {
            branch_encoding: BranchEncoding::Alternative,
            ..Self::etm3(registers)
        };
        match options.minor_version {
            // PFTv1.0 has one form of timestamp, and no register bits to say so.
            0 => Self {
                timestamp_bits: 48,
                gray_timestamps: true,
                ..options
            },
            _ => options,
        }
    }
}
