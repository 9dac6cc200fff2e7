//! One bar for the whole command on a terminal, and each warning and failure as it comes.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::say;
use crate::batch::{Observer, Outcome, Report};
use crate::interrupt;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn of_bytes() -> Self {
        Self::new("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")
    }

    pub fn of_recordings() -> Self {
        Self::new("{wide_bar} {human_pos}/{human_len} recordings, {eta} left")
    }

    pub fn of_work() -> Self {
        Self::new("{wide_bar} {percent}%, {eta} left")
    }

    fn new(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style);
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    fn say(&self, level: &str, message: &str) {
        self.0.suspend(|| say(level, message));
    }
}

impl Observer for Progress {
    fn planned(&self, amount: u64) {
        self.0.set_length(amount);
    }

    fn advanced(&self, amount: u64) {
        self.0.inc(amount);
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
        interrupt::requested().is_none()
    }
}
