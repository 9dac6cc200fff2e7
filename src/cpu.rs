//! Instructions that portable code has no way to ask for.

/// Runs `work` compiled for AVX2 and its bit instructions, where the processor has them. Only
/// what is inlined into it gains. On AArch64, NEON is always there and always used.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn widely<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt") {
            // SAFETY: the processor has the features.
            return unsafe { widely(work) };
        }
    }
    work()
}
