//! One timestamp of a batch.

/// Dates the legs from the previous timestamp's `end` up to its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timestamp {
    end: u32,
    /// 0 for none, as from a trace unit whose counter is not running.
    ticks: u64,
    /// One more than the time, or 0 for none. So they compare as `Option`s do.
    time: u64,
}

/// How far a timestamp lies after another.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Offsets {
    pub end: u16,
    pub ticks: u16,
    pub time: u16,
}

impl Timestamp {
    #[inline(always)]
    pub fn new(end: usize, ticks: Option<u64>, time: Option<u64>) -> Self {
        Self {
            end: end as u32,
            ticks: ticks.unwrap_or(0),
            time: time.map_or(0, |time| time.saturating_add(1)),
        }
    }

    #[inline(always)]
    pub fn end(&self) -> usize {
        self.end as usize
    }

    #[inline(always)]
    pub fn ticks(&self) -> Option<u64> {
        Some(self.ticks).filter(|&ticks| ticks != 0)
    }

    #[inline(always)]
    pub fn time(&self) -> Option<u64> {
        self.time.checked_sub(1)
    }

    #[inline(always)]
    pub fn until(self, end: usize) -> Self {
        Self {
            end: end as u32,
            ..self
        }
    }

    /// `None` unless it lies close after `base`, and lacks the ticks or time that `base` lacks.
    #[inline(always)]
    pub fn since(self, base: Self) -> Option<Offsets> {
        let end = u64::from(self.end).wrapping_sub(base.end.into());
        let ticks = self.ticks.wrapping_sub(base.ticks);
        let time = self.time.wrapping_sub(base.time);
        let is_alike = (base.ticks != 0 || ticks == 0) && (base.time != 0 || time == 0);
        (is_alike && (end | ticks | time) <= u16::MAX.into()).then_some(Offsets {
            end: end as u16,
            ticks: ticks as u16,
            time: time as u16,
        })
    }

    #[inline(always)]
    pub fn plus(self, offsets: Offsets) -> Self {
        Self {
            end: self.end + u32::from(offsets.end),
            ticks: self.ticks.wrapping_add(offsets.ticks.into()),
            time: self.time.wrapping_add(offsets.time.into()),
        }
    }

    /// The same, but no earlier than `time`.
    pub fn not_before(self, time: Option<u64>) -> Self {
        Self::new(self.end(), self.ticks(), self.time().max(time))
    }

    /// They have the same ticks and time.
    #[inline(always)]
    pub fn reads_as(&self, other: &Self) -> bool {
        (self.ticks ^ other.ticks | self.time ^ other.time) == 0
    }

    /// It has legs after those of `previous`, and no earlier time.
    #[inline(always)]
    pub fn follows(&self, previous: &Self) -> bool {
        (self.end > previous.end) & (self.time >= previous.time)
    }
}
