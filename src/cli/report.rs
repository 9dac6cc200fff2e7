//! `report`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::choice::ChoiceOptions;
use super::output::{print, replace_file, say};
use super::progress::Progress;
use super::status::Status;
use crate::batch::Observer;
use crate::dataset::read::{Choice, Dataset};
use crate::error::{Error, Result};
use crate::report::{Page, Report};
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  etm2parquet report out
  etm2parquet report out --html profile.html --source-dir ~/src/app
  etm2parquet report today --baseline yesterday";

/// Print a dataset's profile: hot functions, loops, branches and indirect calls
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset that `convert` made
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// Show what changed since this dataset, by function
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Only this recording of the baseline. May be repeated
    #[arg(long, value_name = "RECORDING", requires = "baseline")]
    baseline_recording: Vec<String>,
    /// Rows to print of each table
    #[arg(long, value_name = "N", default_value = "15")]
    top: NonZeroUsize,
    /// Also write a self-contained page, with a flame graph, a timeline and annotated source
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Take the page's source files from below this folder [default: the working directory]
    #[arg(long, value_name = "DIR", requires = "html")]
    source_dir: Option<PathBuf>,
    #[command(flatten)]
    choice: ChoiceOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        if let Some(folder) = self.source_dir.as_ref().filter(|folder| !folder.is_dir()) {
            let folder = folder.display();
            return Err(Error::usage(format!("--source-dir {folder} is no folder")));
        }
        let tables = Report::tables(self.html.is_some());
        let dataset = Dataset::open(&self.dataset, &self.choice.into(), &tables)?;
        if let Some(warning) = dataset.warning() {
            say("warning", warning);
        }
        let baseline_choice = Choice {
            names: self.baseline_recording,
            ..Choice::default()
        };
        let baseline = self.baseline.as_ref();
        let baseline = baseline
            .map(|location| Dataset::open(location, &baseline_choice, Report::BASELINE_TABLES));
        let baseline = baseline.transpose()?;

        let progress = Progress::of_work();
        progress.planned(Report::work(&dataset, baseline.as_ref()));
        let report = Report::read(&dataset, baseline.as_ref(), self.top.get(), &|done| {
            progress.advanced(done)
        })?;
        drop(progress);
        let mut text = report.to_string();
        if let Some(path) = &self.html {
            let page = report.page(
                &dataset,
                self.source_dir.as_deref().unwrap_or(Path::new(".")),
            )?;
            replace_file(path, |file| {
                (file.write_all(page.html.as_bytes()))
                    .map_err(|cause| Error::output(path, &cause).caused_by(cause))
            })?;
            text += &sources_of(&page);
        }
        print(&text).map(|()| Status::Done)
    }
}

/// Whoever passes the page on should know what is in it.
fn sources_of(page: &Page) -> String {
    let mut text = "\nSource files in the page\n".to_owned();
    text += "It has their whole text. They come only from below --source-dir.\n";
    for source in &page.sources {
        text += &format!("  {}\n", printable(&source.to_string_lossy()));
    }
    match (page.sources.len(), page.sources_left_out) {
        (0, 0) => text + "  none\n",
        (_, 0) => text,
        (_, left_out) => text + &format!("  ({left_out} whose code ran are left out)\n"),
    }
}
