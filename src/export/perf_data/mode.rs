//! The `PERF_RECORD_MISC_CPUMODE` of a record.

/// The privilege of a sample or a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Kernel = 1,
    User = 2,
    GuestKernel = 4,
    GuestUser = 5,
}
