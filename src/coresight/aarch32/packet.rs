//! Packets once parsed, and the words for them.

use std::fmt;

use crate::coresight::Exception;

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub kind: Kind,
    /// Cycles that passed before what the packet reports.
    pub cycles: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    ISync(ISync),
    /// The oldest is in bit 0, and 1 is E.
    Atoms {
        outcomes: u32,
        count: u32,
    },
    Branch(Branch),
    WaypointUpdate(Branch),
    /// Nothing but [`Packet::cycles`].
    CycleCount,
    Timestamp(LowBits),
    ContextId(u32),
    Vmid(u8),
    Trigger,
    Ignore,
    ExceptionEntry,
    ExceptionReturn,
}

/// The bits of a value that differ from the last one sent; the rest stay.
#[derive(Clone, Copy, Debug, Default)]
pub struct LowBits {
    pub value: u64,
    pub width: u32,
}

impl LowBits {
    /// Adds the lowest `width` bits of `byte` on top.
    pub fn push(&mut self, byte: u8, width: u32) {
        self.value |= (u64::from(byte) & ((1 << width) - 1)) << self.width;
        self.width += width;
    }

    pub fn over(self, previous: u64) -> u64 {
        previous & u64::MAX.checked_shl(self.width).unwrap_or(0) | self.value
    }
}

/// As far as an address tells: ThumbEE is `Thumb` with the AltISA bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    #[default]
    Arm,
    Thumb,
    Jazelle,
}

impl InstructionSet {
    /// How many low bits of an address are zero, and so never sent.
    pub fn alignment_bits(self) -> u32 {
        match self {
            Self::Arm => 2,
            Self::Thumb => 1,
            Self::Jazelle => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncReason {
    Periodic,
    TraceOn,
    Overflow,
    DebugExit,
}

impl SyncReason {
    pub fn from_information_byte(byte: u8) -> Self {
        [
            Self::Periodic,
            Self::TraceOn,
            Self::Overflow,
            Self::DebugExit,
        ][usize::from((byte >> 5) & 3)]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ISync {
    pub reason: SyncReason,
    pub address: u32,
    pub set: InstructionSet,
    pub alt_isa: bool,
    pub hyp: bool,
    pub context_id: Option<u32>,
    /// Where execution is, if `address` is that of a load or store still in progress (ETMv3).
    pub current: Option<Branch>,
}

/// A compressed address. What is `None` has not changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Branch {
    /// Without the alignment bits.
    pub address: LowBits,
    pub set: Option<InstructionSet>,
    pub alt_isa: Option<bool>,
    pub hyp: Option<bool>,
    pub exception: Option<ExceptionInfo>,
}

#[derive(Clone, Copy, Debug)]
pub struct ExceptionInfo {
    pub exception: Exception,
    /// The last instruction traced did not complete (ETMv3).
    pub cancels: bool,
}

impl From<Kind> for Packet {
    fn from(kind: Kind) -> Self {
        Self { kind, cycles: None }
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::ISync(sync) => write!(f, "I-sync, {sync}"),
            Kind::Atoms { outcomes, count } => {
                f.write_str("Atoms: ")?;
                (0..count).try_for_each(|i| f.write_str(["N", "E"][(outcomes >> i) as usize & 1]))
            }
            Kind::Branch(Branch {
                exception: Some(info),
                ..
            }) => {
                let cancel = if info.cancels { " cancel" } else { "" };
                write!(
                    f,
                    "Branch Address, exception {}{cancel}",
                    info.exception.name()
                )
            }
            Kind::Branch(_) => f.write_str("Branch Address"),
            Kind::WaypointUpdate(_) => f.write_str("Waypoint Update"),
            Kind::CycleCount => f.write_str("Cycle Count"),
            Kind::Timestamp(_) => f.write_str("Timestamp"),
            Kind::ContextId(id) => write!(f, "Context ID: {id:#x}"),
            Kind::Vmid(id) => write!(f, "VMID: {id:#x}"),
            Kind::Trigger => f.write_str("Trigger"),
            Kind::Ignore => f.write_str("Ignore"),
            Kind::ExceptionEntry => f.write_str("Exception Entry"),
            Kind::ExceptionReturn => f.write_str("Exception Return"),
        }?;
        self.cycles
            .map_or(Ok(()), |cycles| write!(f, ", cycles {cycles}"))
    }
}

impl fmt::Display for ISync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.reason {
            SyncReason::Periodic => "periodic",
            SyncReason::TraceOn => "trace on",
            SyncReason::Overflow => "overflow",
            SyncReason::DebugExit => "debug exit",
        })?;
        self.context_id
            .map_or(Ok(()), |id| write!(f, ", Context ID {id:#x}"))
    }
}
