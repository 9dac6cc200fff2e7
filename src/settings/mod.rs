//! The options that shape a conversion.

mod filter;
mod itrace;
mod spelled;

pub use filter::{Filter, IdList, TimeRanges};
pub use itrace::Itrace;
pub use spelled::Spelled;

use crate::binary::SearchPaths;
use crate::recording::Given;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub itrace: Itrace,
    pub filter: Filter,
    pub search: SearchPaths,
    pub given: Given,
    pub summary_only: bool,
    pub calls: bool,
    pub durations: bool,
    pub trust_code: bool,
}

impl Settings {
    pub fn writes_branches(&self) -> bool {
        self.itrace.branches && !self.summary_only
    }

    /// The period of instruction samples, if any are written.
    pub fn period(&self) -> Option<u64> {
        self.itrace.period.filter(|_| !self.summary_only)
    }

    /// The `options` column: equal for settings that mean the same, wherever code is found.
    pub fn spelled(&self) -> String {
        let switches = [
            (self.summary_only, " --summary-only"),
            (self.calls, " --calls"),
            (self.durations, " --durations"),
            (self.trust_code, " --trust-code"),
        ];
        let switches = switches.iter().filter(|(on, _)| *on).map(|(_, name)| *name);
        format!(
            "--itrace={}{}{}{}",
            self.itrace,
            self.filter,
            self.given,
            switches.collect::<String>()
        )
    }
}
