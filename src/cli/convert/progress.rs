//! One bar for the whole batch on a terminal, and each warning and failure as it comes.

use std::io::Write;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interrupt;
use crate::batch::{Observer, Outcome, Report};
use crate::text::printable;

const TEMPLATE: &str = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        Self(
            ProgressBar::no_length()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    fn say(&self, level: &str, message: &str) {
        let line = format!("{level}: {}\n", printable(message));
        // A closed stderr is no reason to stop converting.
        _ = self
            .0
            .suspend(|| std::io::stderr().write_all(line.as_bytes()));
    }
}

impl Observer for Progress {
    fn planned(&self, bytes: u64) {
        self.0.set_length(bytes);
    }

    fn advanced(&self, bytes: u64) {
        self.0.inc(bytes);
    }

    fn finished(&self, report: &Report) {
        let path = report.path.display();
        for warning in &report.warnings {
            self.say("warning", &format!("{path}: {warning}"));
        }
        match &report.outcome {
            Outcome::Failed(error) if error.path() == Some(&report.path) => {
                self.say("error", &error.to_string())
            }
            Outcome::Failed(error) => self.say("error", &format!("{path}: {error}")),
            _ => {}
        }
    }

    fn keep_going(&self) -> bool {
        !interrupt::is_caught()
    }
}
