//! Trace timestamps as perf time.

use crate::perfdata::TimeConv;

/// The default is the identity.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(pub(super) Option<TimeConv>);

impl Clock {
    #[inline]
    pub fn time_ns(&self, ticks: u64) -> u64 {
        let Some(conversion) = &self.0 else {
            return ticks;
        };
        let ticks = match conversion.short {
            Some((cycles, mask)) => cycles.wrapping_add(ticks.wrapping_sub(cycles) & mask),
            None => ticks,
        };
        let product = u128::from(ticks) * u128::from(conversion.multiplier);
        // `zero` is negative where the counter started before the kernel did.
        conversion
            .zero
            .wrapping_add((product >> conversion.shift.min(127)) as u64)
    }
}
