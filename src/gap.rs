//! Why a stretch of trace yields no rows.

/// The `reason` column of `gaps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapReason {
    MissingBinary,
    WrongBinary,
    PatchedCode,
    Unmapped,
    AmbiguousMapping,
    UnknownThread,
    Overflow,
    Truncated,
    LostRecords,
    NoSync,
    BadPacket,
    UnknownTraceId,
    UnknownPath,
    Unsupported,
}

impl GapReason {
    const ALL: [Self; 14] = [
        Self::MissingBinary,
        Self::WrongBinary,
        Self::PatchedCode,
        Self::Unmapped,
        Self::AmbiguousMapping,
        Self::UnknownThread,
        Self::Overflow,
        Self::Truncated,
        Self::LostRecords,
        Self::NoSync,
        Self::BadPacket,
        Self::UnknownTraceId,
        Self::UnknownPath,
        Self::Unsupported,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::MissingBinary => "missing_binary",
            Self::WrongBinary => "wrong_binary",
            Self::PatchedCode => "patched_code",
            Self::Unmapped => "unmapped",
            Self::AmbiguousMapping => "ambiguous_mapping",
            Self::UnknownThread => "unknown_thread",
            Self::Overflow => "overflow",
            Self::Truncated => "truncated",
            Self::LostRecords => "lost_records",
            Self::NoSync => "no_sync",
            Self::BadPacket => "bad_packet",
            Self::UnknownTraceId => "unknown_trace_id",
            Self::UnknownPath => "unknown_path",
            Self::Unsupported => "unsupported",
        }
    }
}

/// Trace that is gone or unreadable, whatever code is at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub reason: GapReason,
    /// `None` if nothing tells how much.
    pub bytes: Option<u64>,
    pub detail: &'static str,
}

impl Loss {
    /// What a barrier in a buffer's frames stands for.
    pub const BARRIER: Self = Self {
        reason: GapReason::Overflow,
        bytes: None,
        detail: "the trace buffer overflowed",
    };
}
