//! The `PERF_RECORD_MISC_CPUMODE` of a record.

/// The privilege of a sample or a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Kernel = 1,
    User = 2,
    GuestKernel = 4,
    GuestUser = 5,
}

impl Mode {
    /// The `PERF_CONTEXT_` value that stands for it in a call chain.
    pub fn chain_mark(self) -> u64 {
        let mark: i64 = match self {
            Self::Kernel => -128,
            Self::User => -512,
            Self::GuestKernel => -2176,
            Self::GuestUser => -2560,
        };
        mark.cast_unsigned()
    }
}
