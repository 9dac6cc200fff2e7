//! `--cpu`, `--pid`, `--tid` and `--time`, spelled as in perf.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::Error;
use crate::recording::Recording;

const NS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub cpus: Option<IdList>,
    pub pids: Option<IdList>,
    pub tids: Option<IdList>,
    pub times: Option<TimeRanges>,
}

/// Numbers and ranges between commas: `0,2-4`.
#[derive(Clone, Debug)]
pub struct IdList(Vec<RangeInclusive<i32>>);

/// `start,stop` in seconds, either of which may be left out, or shares of the recording such as
/// `10%/2` and `0%-10%`.
#[derive(Clone, Debug)]
pub enum TimeRanges {
    Nanoseconds(Vec<RangeInclusive<u64>>),
    Percent(Vec<RangeInclusive<f64>>),
    /// Shares of one recording whose `time` is coarser than its `ticks`. A row with no `ticks` is
    /// still chosen by its time.
    Ticks {
        ticks: Vec<RangeInclusive<u64>>,
        times: Vec<RangeInclusive<u64>>,
    },
}

impl Filter {
    /// The same, with shares of `recording` turned into times or, if there is a `tick_span`, ticks.
    pub fn for_recording(
        &self,
        recording: &Recording,
        tick_span: impl FnOnce() -> Option<RangeInclusive<u64>>,
    ) -> Self {
        let Some(TimeRanges::Percent(shares)) = &self.times else {
            return self.clone();
        };
        let times = cut(&time_span(recording), shares);
        let ranges = match tick_span() {
            Some(span) => TimeRanges::Ticks {
                ticks: cut(&span, shares),
                times,
            },
            None => TimeRanges::Nanoseconds(times),
        };
        Self {
            times: Some(ranges),
            ..self.clone()
        }
    }

    /// A value that is unknown passes no filter on it.
    pub fn passes(
        &self,
        cpu: Option<i32>,
        pid: Option<i32>,
        tid: Option<i32>,
        time: Option<u64>,
        ticks: Option<u64>,
    ) -> bool {
        let in_time = match (&self.times, ticks) {
            (Some(TimeRanges::Ticks { ticks: ranges, .. }), Some(ticks)) => holds(ranges, &ticks),
            (Some(TimeRanges::Nanoseconds(times) | TimeRanges::Ticks { times, .. }), _) => {
                time.is_some_and(|time| holds(times, &time))
            }
            _ => true,
        };
        in_time && self.lists([cpu, pid, tid], false)
    }

    /// A value that is unknown passes every filter: a hole may hide rows that would have.
    pub fn may_pass(
        &self,
        cpu: Option<i32>,
        pid: Option<i32>,
        tid: Option<i32>,
        time: Option<u64>,
    ) -> bool {
        let in_time = match &self.times {
            Some(TimeRanges::Nanoseconds(ranges)) => time.is_none_or(|time| holds(ranges, &time)),
            _ => true,
        };
        in_time && self.lists([cpu, pid, tid], true)
    }

    fn lists(&self, [cpu, pid, tid]: [Option<i32>; 3], unknown: bool) -> bool {
        let listed = |list: &Option<IdList>, id: Option<i32>| {
            (list.as_ref()).is_none_or(|list| id.map_or(unknown, |id| holds(&list.0, &id)))
        };
        listed(&self.cpus, cpu) && listed(&self.pids, pid) && listed(&self.tids, tid)
    }
}

fn holds<T: PartialOrd>(ranges: &[RangeInclusive<T>], value: &T) -> bool {
    ranges.iter().any(|range| range.contains(value))
}

fn time_span(recording: &Recording) -> RangeInclusive<u64> {
    let timed = (recording.fragments.iter()).filter_map(|it| Some((it.window.start, it.time?)));
    // A window that starts at 0 has no known start.
    let start = |(start, end)| {
        if start > 0 && recording.timed {
            start
        } else {
            end
        }
    };
    timed.clone().map(start).min().unwrap_or(0)..=timed.map(|(_, end)| end).max().unwrap_or(0)
}

/// Neighbouring shares have no value in common, and the outer ones leave none out.
fn cut(span: &RangeInclusive<u64>, shares: &[RangeInclusive<f64>]) -> Vec<RangeInclusive<u64>> {
    let length = span.end().saturating_sub(*span.start()) as f64;
    let at = |percent: f64| {
        span.start()
            .saturating_add((length * percent / 100.0).round() as u64)
    };
    let range = |share: &RangeInclusive<f64>| {
        let (&start, &end) = (share.start(), share.end());
        let first = if start > 0.0 { at(start) } else { 0 };
        first..=if end < 100.0 {
            at(end).saturating_sub(1)
        } else {
            u64::MAX
        }
    };
    shares.iter().map(range).collect()
}

/// Whether each of `inner` lies within one of `outer`.
fn covers<T: PartialOrd>(outer: &[RangeInclusive<T>], inner: &[RangeInclusive<T>]) -> bool {
    (inner.iter()).all(|inner| {
        (outer.iter()).any(|outer| outer.contains(inner.start()) && outer.contains(inner.end()))
    })
}

impl IdList {
    pub fn covers(&self, other: &Self) -> bool {
        covers(&self.0, &other.0)
    }
}

impl TimeRanges {
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nanoseconds(own), Self::Nanoseconds(other)) => covers(own, other),
            (Self::Percent(own), Self::Percent(other)) => covers(own, other),
            _ => false,
        }
    }
}

impl FromStr for IdList {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let items = list.trim().trim_end_matches(',').split(',');
        let wrong = |item: &str| {
            Error::usage(format!(
                "'{}' is no number or range; write a list such as 0,2-4",
                item.trim()
            ))
        };
        let mut ranges = items
            .map(|item| range(item).ok_or_else(|| wrong(item)))
            .collect::<Result<Vec<_>, _>>()?;
        ranges.sort_by_key(|range| (*range.start(), *range.end()));
        ranges.dedup();
        Ok(Self(ranges))
    }
}

impl FromStr for TimeRanges {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let tight = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let ranges = if text.contains('%') {
            tight
                .split(',')
                .map(share)
                .collect::<Option<_>>()
                .map(Self::Percent)
        } else {
            // A space parts two ranges, unless it is beside the only comma.
            let text = if text.matches(',').count() == 1 {
                &tight
            } else {
                text
            };
            let ranges = text
                .split_whitespace()
                .map(seconds_range)
                .collect::<Option<Vec<_>>>();
            ranges
                .filter(|ranges| !ranges.is_empty())
                .map(Self::Nanoseconds)
        };
        ranges.ok_or_else(|| Error::usage("write START,STOP in seconds, such as 1000.25,1000.5, or shares such as 10%/2 or 0%-10%"))
    }
}

fn seconds_range(text: &str) -> Option<RangeInclusive<u64>> {
    let nanoseconds = |text: &str| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction: u64 = (fraction.len() <= 9)
            .then(|| format!("{fraction:0<9}"))?
            .parse()
            .ok()?;
        let whole = if whole.is_empty() {
            0
        } else {
            whole.parse::<u64>().ok()?
        };
        whole.checked_mul(NS_PER_SECOND)?.checked_add(fraction)
    };
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let range = nanoseconds(start)?..=if stop.is_empty() {
        u64::MAX
    } else {
        nanoseconds(stop)?
    };
    (!range.is_empty()).then_some(range)
}

fn share(text: &str) -> Option<RangeInclusive<f64>> {
    let percent = |text: &str| text.trim().strip_suffix('%')?.parse::<f64>().ok();
    let (start, end) = match (
        text.split_once('-'),
        text.split_once('/').unwrap_or((text, "1")),
    ) {
        (Some((start, end)), _) => (percent(start)?, percent(end)?),
        (None, (size, nth)) => {
            let (size, nth) = (percent(size)?, f64::from(nth.trim().parse::<u32>().ok()?));
            (size * (nth - 1.0), size * nth)
        }
    };
    (0.0 <= start && start < end && end <= 100.0).then_some(start..=end)
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn join<T>(items: &[T], separator: &str, spell: impl Fn(&T) -> String) -> String {
            items.iter().map(spell).collect::<Vec<_>>().join(separator)
        }
        let id_range = |range: &RangeInclusive<i32>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        for (name, list) in [
            ("cpu", &self.cpus),
            ("pid", &self.pids),
            ("tid", &self.tids),
        ] {
            if let Some(IdList(ranges)) = list {
                write!(f, " --{name}={}", join(ranges, ",", id_range))?;
            }
        }
        let seconds = |ns: &u64| match ns {
            &u64::MAX => String::new(),
            _ => format!("{}.{:09}", ns / NS_PER_SECOND, ns % NS_PER_SECOND),
        };
        let times = self.times.iter().map(|times| match times {
            TimeRanges::Nanoseconds(ranges) | TimeRanges::Ticks { times: ranges, .. } => {
                join(ranges, " ", |r| {
                    format!("{},{}", seconds(r.start()), seconds(r.end()))
                })
            }
            TimeRanges::Percent(shares) => {
                join(shares, ",", |r| format!("{}%-{}%", r.start(), r.end()))
            }
        });
        times
            .into_iter()
            .try_for_each(|times| write!(f, " --time='{times}'"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_perf_spells_them() {
        let spelled = |text: &str| {
            text.parse().ok().map(|times| {
                Filter {
                    times: Some(times),
                    ..Filter::default()
                }
                .to_string()
            })
        };
        let cases = [
            ("1.5,2", "1.500000000,2.000000000"),
            (" 1.5, 2 ", "1.500000000,2.000000000"),
            (",0.000000007", "0.000000000,0.000000007"),
            ("3,", "3.000000000,"),
            ("1,2 3,4", "1.000000000,2.000000000 3.000000000,4.000000000"),
            ("10%/2, 50%-75%", "10%-20%,50%-75%"),
        ];
        for (typed, meant) in cases {
            assert_eq!(spelled(typed), Some(format!(" --time='{meant}'")));
        }
        for wrong in [
            "",
            "2,1",
            "1,5,2,5",
            "1.0000000001,2",
            "x",
            "10%/11",
            "10%/0",
        ] {
            assert_eq!(spelled(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_list_holds_numbers_and_ranges() {
        let filter = Filter {
            cpus: Some(" 4-5, 0,".parse().unwrap()),
            ..Filter::default()
        };
        let passing: Vec<_> = (0..8)
            .filter(|&cpu| filter.passes(Some(cpu), None, None, None, None))
            .collect();
        assert_eq!(passing, [0, 4, 5]);
        assert!(!filter.passes(None, None, None, None, None));
        assert!("3-1".parse::<IdList>().is_err());
    }
}
