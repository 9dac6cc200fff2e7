//! The options that choose among a dataset's recordings.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::dataset::Label;
use crate::dataset::read::Choice;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Which recordings")]
pub struct ChoiceOptions {
    /// Only this recording: its path, a glob of paths, its fingerprint or the start of that. May
    /// be repeated
    #[arg(long, value_name = "RECORDING")]
    recording: Vec<String>,
    /// Only those with this label. May be repeated: with all of the keys, and one value of each
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// Only those recorded at or after this: 2025-03-01, '2025-03-01 14:00', or an age such as 7d
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| microseconds(text, Time::MIN))]
    since: Option<i64>,
    /// Only those recorded at or before this. A date includes all of its day
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| microseconds(text, Time::MAX))]
    until: Option<i64>,
}

impl From<ChoiceOptions> for Choice {
    fn from(options: ChoiceOptions) -> Self {
        Self {
            names: options.recording,
            labels: options.label,
            since: options.since,
            until: options.until,
        }
    }
}

/// Since 1970. A day with no time stands for its `time_of_day`.
fn microseconds(text: &str, time_of_day: Time) -> Result<i64, &'static str> {
    let (text, now) = (text.trim(), ZonedDateTime::now());
    let local = |time: DateTime| TimeZone::system().to_timestamp(time).ok();
    let day = match text {
        "today" => Some(now.date()),
        "yesterday" => now.date().yesterday().ok(),
        _ => Date::strptime("%F", text).ok(),
    };
    let age = || {
        Some(
            now.checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let time = match day {
        Some(day) => local(day.to_datetime(time_of_day)),
        None => (text.parse::<Timestamp>().ok())
            .or_else(|| local(text.parse().ok().filter(|_| text.contains(':'))?))
            .or_else(age),
    };
    time.map(Timestamp::as_microsecond).ok_or(
        "write a date such as 2025-03-01, a time such as '2025-03-01 14:00' or \
         2025-03-01T14:00Z, or an age such as 7d or '2 weeks ago'",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_times_and_ages_are_understood() {
        let start = |text| microseconds(text, Time::MIN);
        assert_eq!(
            start("2001-09-09T03:46:40+02:00"),
            Ok(1_000_000_000_000_000)
        );
        assert_eq!(start("2025-01-15"), start(" 2025-01-15 00:00"));
        let day = microseconds("2025-01-15", Time::MAX).unwrap() - start("2025-01-15").unwrap();
        assert_eq!(day + 1, 86_400_000_000);
        for age in ["48h", "48 hours ago"] {
            let seconds = (Timestamp::now().as_microsecond() - start(age).unwrap()) / 1_000_000;
            assert!((48 * 3600 - 60..=48 * 3600).contains(&seconds), "{age}");
        }
        for wrong in ["", "7", "2025-13-01", "03/01/2025", "soon"] {
            assert!(start(wrong).is_err(), "{wrong}");
        }
    }
}
