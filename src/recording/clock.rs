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
        // `zero` is negative where the counter started before the kernel did.
        conversion
            .zero
            .wrapping_add(since_zero(conversion, ticks) as u64)
    }

    /// Whether time never goes back from the one timestamp up to the other.
    pub fn rises_between(&self, least: u64, greatest: u64) -> bool {
        let Some(conversion) = &self.0 else {
            return true;
        };
        let [start, end] = [least, greatest].map(|ticks| widened(conversion, ticks));
        end.checked_sub(start) == Some(greatest - least)
            && since_zero(conversion, greatest) >> u64::BITS == 0
            && self.time_ns(least) <= self.time_ns(greatest)
    }
}

/// A counter of fewer than 64 bits wraps.
#[inline]
fn widened(conversion: &TimeConv, ticks: u64) -> u64 {
    match conversion.short {
        Some((cycles, mask)) => cycles.wrapping_add(ticks.wrapping_sub(cycles) & mask),
        None => ticks,
    }
}

#[inline]
fn since_zero(conversion: &TimeConv, ticks: u64) -> u128 {
    let product = u128::from(widened(conversion, ticks)) * u128::from(conversion.multiplier);
    product >> conversion.shift.min(127)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(zero: u64, short: Option<(u64, u64)>) -> Clock {
        Clock(Some(TimeConv {
            shift: 1,
            multiplier: 32,
            zero,
            short,
        }))
    }

    #[test]
    fn time_does_not_rise_across_a_wrap() {
        let short = clock(0, Some((1000, 0xff)));
        assert!(short.rises_between(1000, 1255));
        assert!(!short.rises_between(1000, 1256));
        // Both ends may be in order though the counter wraps between them.
        assert!(!short.rises_between(1000, 1300));
        let late = clock(1600_u64.wrapping_neg(), None);
        assert!(late.rises_between(100, 101));
        assert!(!late.rises_between(99, 100));
        assert!(!late.rises_between(100, 1 << 61 | 200));
    }
}
