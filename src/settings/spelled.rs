//! Reads the `options` column, to tell what a conversion left out.

use super::filter::{IdList, TimeRanges};
use super::itrace::Itrace;

const FILTERS: [&str; 4] = ["cpu", "pid", "tid", "time"];

/// The value of `Settings::spelled`, perhaps from another version.
#[derive(Clone, Copy)]
pub struct Spelled<'a>(pub &'a str);

impl<'a> Spelled<'a> {
    /// Each option's name and value. A switch has an empty value.
    fn options(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let options = self.0.trim_start_matches('-').split(" --");
        options.map(|option| option.split_once('=').unwrap_or((option, "")))
    }

    fn value(self, name: &str) -> Option<&'a str> {
        let (_, value) = self.options().find(|(known, _)| *known == name)?;
        Some(value.trim_matches('\''))
    }

    /// Such as `--pid=7 --time='0%-10%'`; empty if every row was kept.
    pub fn filters(self) -> String {
        let filters = self.options().filter(|(name, _)| FILTERS.contains(name));
        Vec::from_iter(filters.map(|(name, value)| format!("--{name}={value}"))).join(" ")
    }

    /// The option, if any, that left some of a thread's rows out of `branches`. `--pid` and `--tid`
    /// keep or drop whole threads.
    pub fn thins_branches(self) -> Option<String> {
        let spelled = |name: &str| match self.value(name)? {
            "" => Some(format!("--{name}")),
            value => Some(format!("--{name}={value}")),
        };
        let is_whole =
            (self.itrace()).is_some_and(|it| it.branches && it.keeps_every_kind() && it.skip == 0);
        let filter = ["summary-only", "cpu", "time"]
            .into_iter()
            .find_map(spelled);
        filter.or_else(|| spelled("itrace").filter(|_| !is_whole))
    }

    /// Whether its filters pass every row that those of `other` pass, whatever the recording.
    pub fn passes_all_of(self, other: Self) -> bool {
        FILTERS
            .iter()
            .all(|&name| match (self.value(name), other.value(name)) {
                (None, _) => true,
                (_, None) => false,
                (Some(own), Some(other)) if name == "time" => {
                    let [own, other] = [own, other].map(|text| text.parse::<TimeRanges>().ok());
                    own.zip(other)
                        .is_some_and(|(own, other)| own.covers(&other))
                }
                (Some(own), Some(other)) => {
                    let [own, other] = [own, other].map(|text| text.parse::<IdList>().ok());
                    own.zip(other)
                        .is_some_and(|(own, other)| own.covers(&other))
                }
            })
    }

    /// The letters that took effect.
    pub fn itrace(self) -> Option<Itrace> {
        let spec = self
            .value("itrace")
            .filter(|_| self.value("summary-only").is_none());
        spec.unwrap_or("e").parse().ok()
    }

    /// Of the rows that pass the filters, what `other` writes and this does not.
    pub fn leaves_out(self, other: Self) -> Option<String> {
        // These switches add nothing that is sure to be true.
        let adds = |name: &str| !["summary-only", "trust-code"].contains(&name);
        let mut switches = other
            .options()
            .filter(|&(name, value)| value.is_empty() && adds(name));
        if let Some((name, _)) = switches.find(|(name, _)| self.value(name).is_none()) {
            return Some(format!("what --{name} adds"));
        }
        let (own, other) = self.itrace().zip(other.itrace())?;
        let keeps_kinds = own.keeps_every_kind()
            || !other.keeps_every_kind()
                && (own.only_calls >= other.only_calls && own.only_returns >= other.only_returns);
        let skips_more = own.skip > other.skip;
        let lost = if other.branches && (!own.branches || !keeps_kinds || skips_more) {
            "rows of branches"
        } else if (other.period)
            .is_some_and(|old| skips_more || own.period.is_none_or(|new| new > old))
        {
            "rows of instructions"
        } else if own.last_branches < other.last_branches {
            "the samples' last branches"
        } else {
            return None;
        };
        Some(lost.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Spelled;

    #[test]
    fn only_wider_filters_pass_all() {
        for (new, old, passes) in [
            ("", " --tid=1", true),
            (" --tid=1-3", " --pid=5 --tid=1,3", true),
            (" --tid=2", " --tid=1", false),
            (" --cpu=0", " --tid=1", false),
            (" --time='0%-50%'", " --time='10%-20%'", true),
            (
                " --time='1.000000000,2.000000000'",
                " --time='1.000000000,'",
                false,
            ),
        ] {
            let [new, old] = [new, old].map(|filters| format!("--itrace=b{filters}"));
            assert_eq!(
                Spelled(&new).passes_all_of(Spelled(&old)),
                passes,
                "{new} after {old}"
            );
        }
    }

    #[test]
    fn fewer_rows_are_a_loss_and_more_are_not() {
        for (less, more) in [
            ("bi100i --summary-only", "bi100i"),
            ("bi100i", "bi100i --calls"),
            ("bi100i --calls", "bi100i --calls --durations"),
            ("bi100i", "bi10i"),
            ("bi100i", "bi100il4"),
            ("c", "cr"),
            ("cr", "b"),
            ("bs5", "b"),
            ("i100i", "bi100i"),
        ] {
            let [less, more] = [less, more].map(|rest| format!("--itrace={rest}"));
            assert!(
                Spelled(&less).leaves_out(Spelled(&more)).is_some(),
                "{less}"
            );
            assert_eq!(Spelled(&more).leaves_out(Spelled(&less)), None, "{more}");
        }
    }
}
