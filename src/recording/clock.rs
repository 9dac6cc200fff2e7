//! Trace timestamps as perf time.

use crate::perfdata::TimeConv;

/// The default is the identity.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(pub(super) Option<TimeConv>);

/// How time goes on from some timestamp, for as long as it rises. The default stands still.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    /// Of a nanosecond, that the timestamp's time leaves out.
    fraction: u64,
    multiplier: u64,
    shift: u32,
}

impl Rate {
    /// The nanoseconds that so many more `ticks` add.
    #[inline(always)]
    pub fn elapsed(self, ticks: u16) -> u64 {
        (self.fraction + u64::from(ticks) * self.multiplier) >> self.shift
    }
}

impl Clock {
    /// `None` if it needs more than 64 bits. The kernel's multiplier has 32, and its shift is less.
    #[inline]
    pub fn rate_at(&self, ticks: u64) -> Option<Rate> {
        let Some(
            conversion @ TimeConv {
                multiplier, shift, ..
            },
        ) = &self.0
        else {
            return Some(Rate {
                multiplier: 1,
                ..Rate::default()
            });
        };
        (multiplier >> u32::BITS == 0 && *shift <= u32::BITS.into()).then(|| Rate {
            fraction: widened(conversion, ticks).wrapping_mul(*multiplier) & ((1 << shift) - 1),
            multiplier: *multiplier,
            shift: *shift as u32,
        })
    }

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
    fn a_rate_rounds_as_the_clock_does() {
        // 19.2 MHz, so a tick is no whole number of nanoseconds.
        let clock = Clock(Some(TimeConv {
            shift: 22,
            multiplier: 218_453_333,
            zero: 7,
            short: None,
        }));
        for start in (1_u64 << 45..).step_by(1001).take(50) {
            let rate = clock.rate_at(start).unwrap();
            for ticks in (0..40).chain([u16::MAX]) {
                let exact = (u128::from(start + u64::from(ticks)) * 218_453_333) >> 22;
                assert_eq!(clock.time_ns(start) + rate.elapsed(ticks), exact as u64 + 7);
            }
        }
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
