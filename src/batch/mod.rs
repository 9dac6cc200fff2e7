//! Adds many inputs, or other datasets, to one dataset, so that none is lost and none is doubled.

mod claims;
mod committer;
mod convert;
mod holdings;
mod manifest;
mod merge;
mod outcome;
mod same_run;
mod worker;

pub use self::convert::{Request, convert};
pub use self::merge::{MergeOutcome, Merged, merge};
pub use self::outcome::{Observer, Outcome, Report, Summary};
pub use crate::dataset::Totals;
