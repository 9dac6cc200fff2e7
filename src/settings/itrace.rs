//! perf's `--itrace` syntax.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::flow::{Kind, TimestampUse};

/// perf's limits for `l` and `g`.
const MAX_LAST_BRANCHES: usize = 1024;
const MAX_FRAMES: u64 = 1024;

const DEFAULT_PERIOD: u64 = 100_000;
const DEFAULT_LAST_BRANCHES: u64 = 64;
/// Leaves room to add any count of instructions.
const MAX_PERIOD: u64 = 1 << 62;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Itrace {
    pub branches: bool,
    pub only_calls: bool,
    pub only_returns: bool,
    pub period: Option<u64>,
    pub last_branches: Option<usize>,
    /// The most frames of a sample's call stack in `script` and in an exported perf.data.
    pub call_stack_frames: Option<usize>,
    /// Rows to leave out at the start of each table.
    pub skip: u64,
    pub timestamps: TimestampUse,
    /// The period was spelled as a time.
    period_was_time: bool,
}

impl Default for Itrace {
    fn default() -> Self {
        Self {
            branches: true,
            period: Some(10_000),
            ..Self::NOTHING
        }
    }
}

impl Itrace {
    const NOTHING: Self = Self {
        branches: false,
        only_calls: false,
        only_returns: false,
        period: None,
        last_branches: None,
        call_stack_frames: None,
        skip: 0,
        timestamps: TimestampUse::AsRecorded,
        period_was_time: false,
    };

    pub fn keeps_every_kind(&self) -> bool {
        !self.only_calls && !self.only_returns
    }

    pub fn keeps(&self, kind: Kind) -> bool {
        self.keeps_every_kind()
            || self.only_calls && kind.is_call()
            || self.only_returns && kind == Kind::Return
    }

    /// What the user may not expect of this choice.
    pub fn note(&self) -> Option<String> {
        let period = self.period.filter(|_| self.period_was_time)?;
        Some(format!(
            "--itrace: as in perf, a period counts instructions, not time; this one is {period} instructions"
        ))
    }

    fn set_period(&mut self, number: Option<u64>, rest: &mut &str) -> Result<(), String> {
        let units = [
            ("ms", 1_000_000),
            ("us", 1000),
            ("ns", 1),
            ("t", 1),
            ("i", 1),
        ];
        *rest = rest.trim_start();
        let unit = units
            .iter()
            .find(|(unit, _)| number.is_some() && rest.starts_with(unit));
        let (unit, scale) = unit.copied().unwrap_or(("", 1));
        *rest = &rest[unit.len()..];
        self.period_was_time = !matches!(unit, "" | "i");
        let period = number
            .unwrap_or(DEFAULT_PERIOD)
            .checked_mul(scale)
            .filter(|&n| n <= MAX_PERIOD);
        // perf's users write a period of 0 for every instruction.
        self.period = Some(period.ok_or("the period is too large")?.max(1));
        Ok(())
    }

    fn parse(mut rest: &str) -> Result<Self, String> {
        let mut itrace = Self::NOTHING;
        while let Some(letter) = rest.chars().next() {
            rest = &rest[letter.len_utf8()..];
            let mut number = || {
                let digits;
                (digits, rest) = rest.split_at(
                    rest.find(|c: char| !c.is_ascii_digit())
                        .unwrap_or(rest.len()),
                );
                let parsed = (!digits.is_empty()).then(|| digits.parse::<u64>());
                parsed
                    .transpose()
                    .map_err(|_| format!("the number after '{letter}' is too large"))
            };
            match letter {
                'b' => itrace.branches = true,
                'c' => (itrace.branches, itrace.only_calls) = (true, true),
                'r' => (itrace.branches, itrace.only_returns) = (true, true),
                'i' => itrace.set_period(number()?, &mut rest)?,
                'l' => match number()?.unwrap_or(DEFAULT_LAST_BRANCHES) {
                    size if (1..=MAX_LAST_BRANCHES as u64).contains(&size) => {
                        itrace.last_branches = Some(size as usize)
                    }
                    _ => {
                        return Err(format!("'l' takes a size from 1 to {}", MAX_LAST_BRANCHES));
                    }
                },
                's' => itrace.skip = number()?.ok_or("'s' needs the number of rows to skip")?,
                'Z' => itrace.timestamps = TimestampUse::Ignored,
                'T' if itrace.timestamps != TimestampUse::Ignored => {
                    itrace.timestamps = TimestampUse::Trusted
                }
                'g' => {
                    let frames = number()?.unwrap_or(MAX_FRAMES).clamp(1, MAX_FRAMES);
                    itrace.call_stack_frames = Some(frames as usize);
                }
                // Gaps are always written.
                'e' | 'T' | ' ' | ',' => {}
                _ => {
                    return Err(format!(
                        "the letter '{letter}' is not supported; use b, c, r, i, l, s, e, g, Z or T"
                    ));
                }
            }
        }
        Ok(itrace)
    }
}

impl FromStr for Itrace {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self, Error> {
        match spec.trim() {
            "" => Ok(Self::default()),
            spec => Self::parse(spec).map_err(Error::usage),
        }
    }
}

impl fmt::Display for Itrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = [
            (self.branches && self.keeps_every_kind()).then(|| "b".to_owned()),
            self.only_calls.then(|| "c".to_owned()),
            self.only_returns.then(|| "r".to_owned()),
            self.period.map(|period| format!("i{period}i")),
            self.last_branches.map(|size| format!("l{size}")),
            self.call_stack_frames.map(|frames| format!("g{frames}")),
            (self.skip > 0).then(|| format!("s{}", self.skip)),
            (self.timestamps == TimestampUse::Ignored).then(|| "Z".to_owned()),
            (self.timestamps == TimestampUse::Trusted).then(|| "T".to_owned()),
        ];
        let spelled: String = letters.into_iter().flatten().collect();
        f.write_str(if spelled.is_empty() { "e" } else { &spelled })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_that_mean_the_same_are_spelled_alike() {
        let cases = [
            ("", "bi10000i"),
            ("i", "i100000i"),
            ("i100us", "i100000i"),
            ("i2ms,b", "bi2000000i"),
            ("i0ns", "i1i"),
            ("i100t", "i100i"),
            ("i1000il", "i1000il64"),
            ("i100s5", "i100is5"),
            ("rceg16", "crg16"),
            ("ZTb", "bZ"),
            ("g", "g1024"),
            ("e", "e"),
        ];
        for (typed, spelled) in cases {
            assert_eq!(
                typed.parse::<Itrace>().unwrap().to_string(),
                spelled,
                "{typed}"
            );
        }
    }

    #[test]
    fn an_error_names_the_letter() {
        for (typed, named) in [
            ("bx", "'x'"),
            ("l1025", "'l'"),
            ("s", "'s'"),
            ("i99999999999999999999", "'i'"),
        ] {
            assert!(
                typed
                    .parse::<Itrace>()
                    .unwrap_err()
                    .to_string()
                    .contains(named),
                "{typed}"
            );
        }
    }
}
