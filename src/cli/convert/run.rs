//! A finished `convert`, as its summaries see it.

use crate::batch::{Outcome, Summary};
use crate::pipeline::Engine;

/// All that the text and the JSON are made from.
pub struct Run<'a> {
    pub summary: &'a Summary,
    pub engine: &'a Engine,
    pub dataset: &'a std::path::Path,
    pub seconds: f64,
    pub timings: bool,
}

/// How many recordings had each outcome.
#[derive(Default, serde::Serialize)]
pub struct Counts {
    pub converted: usize,
    pub skipped: usize,
    pub duplicate: usize,
    pub failed: usize,
}

impl Counts {
    pub fn of(summary: &Summary) -> Self {
        let mut counts = Self::default();
        for report in &summary.reports {
            *match report.outcome {
                Outcome::Converted { .. } => &mut counts.converted,
                Outcome::Skipped(_) => &mut counts.skipped,
                Outcome::Duplicate { .. } => &mut counts.duplicate,
                Outcome::Failed(_) => &mut counts.failed,
            } += 1;
        }
        counts
    }
}
