//! How long the complete calls of a function are, in every unit that they have.

use std::collections::BTreeMap;

use super::answer::Request;
use super::call::{Call, has_calls};
use crate::error::{Error, Result};
use crate::profile::{Unit, Weight};

pub const UNITS: [Unit; 4] = [
    Unit::Nanoseconds,
    Unit::Ticks,
    Unit::Cycles,
    Unit::Instructions,
];

/// The number of calls of each length. Lengths that add up to a trace's cannot be many: a second
/// has room for 45,000 different ones in nanoseconds, unless the calls are nested.
#[derive(Default)]
pub struct Spread(BTreeMap<u64, u64>);

impl Spread {
    pub fn calls(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn total(&self) -> i128 {
        let products = self
            .lengths()
            .map(|(length, calls)| i128::from(length) * i128::from(calls));
        products.fold(0, i128::saturating_add)
    }

    /// The least length that this many per cent of the calls do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut calls) = ((self.calls() * percent).div_ceil(100), 0);
        self.lengths().find_map(|(length, more)| {
            calls += more;
            (calls >= rank).then_some(length)
        })
    }

    /// Each with its calls, shortest first.
    pub fn lengths(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(&length, &calls)| (length, calls))
    }
}

/// For each of `UNITS`.
#[derive(Default)]
pub struct Spreads {
    spreads: [Spread; UNITS.len()],
    /// Complete or not: all calls, and those that have a length in each unit.
    pub calls: u64,
    measured: [u64; UNITS.len()],
}

pub fn index_of(unit: Unit) -> usize {
    UNITS.iter().take_while(|other| **other != unit).count()
}

impl Spreads {
    pub fn add(&mut self, call: &Call) {
        self.calls += 1;
        for (index, unit) in UNITS.into_iter().enumerate() {
            if let Some(length) = call.length(unit) {
                self.measured[index] += 1;
                if call.is_complete {
                    *self.spreads[index].0.entry(length).or_default() += 1;
                }
            }
        }
    }

    pub fn of(&self, unit: Unit) -> &Spread {
        &self.spreads[index_of(unit)]
    }

    /// The calls that have no length in `unit`.
    pub fn unmeasured(&self, unit: Unit) -> u64 {
        self.calls - self.measured[index_of(unit)]
    }

    /// The unit that was asked for, or else the best that most calls have.
    pub fn unit(&self, request: &Request<'_>) -> Result<Unit> {
        let recordings = request.dataset.recordings();
        let unit_of = |weight: Weight| weight.unit(recordings.iter().filter(|it| has_calls(it)));
        let Some(weight) = request.weight else {
            let mut clocks = [Weight::Time, Weight::Cycles].map(unit_of).into_iter();
            let best = clocks.find(|&unit| self.unmeasured(unit) * 2 < self.calls);
            return Ok(best.unwrap_or(Unit::Instructions));
        };
        let (packets, term) = match weight {
            _ if self.unmeasured(unit_of(weight)) < self.calls => return Ok(unit_of(weight)),
            Weight::Cycles => ("cycle counts", "cycacc"),
            _ => ("timestamps", "timestamp"),
        };
        let message = format!(
            "these calls have no {packets}. Use --by instructions, or record with \
             perf record -e cs_etm/{term}/"
        );
        Err(Error::input(request.dataset.location(), message))
    }
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn a_percentile_is_the_length_of_a_call() {
        let spread = Spread([(10, 50), (20, 49), (900, 1)].into());
        let found = [0, 50, 51, 99, 100].map(|percent| spread.percentile(percent).unwrap());
        assert_eq!(found, [10, 10, 20, 20, 900]);
        assert_eq!(Spread::default().percentile(50), None);
    }
}
