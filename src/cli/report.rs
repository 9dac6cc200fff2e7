//! `report`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::status::Status;
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::report::Report;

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
    /// Only this recording: its path, its fingerprint or the start of that. May be repeated
    #[arg(long, value_name = "RECORDING")]
    recording: Vec<String>,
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
    /// Look here for the page's source files, before the paths that the binaries name
    #[arg(long, value_name = "DIR", requires = "html")]
    source_dir: Option<PathBuf>,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        if let Some(folder) = self.source_dir.as_ref().filter(|folder| !folder.is_dir()) {
            let folder = folder.display();
            return Err(Error::usage(format!("--source-dir {folder} is no folder")));
        }
        let dataset = Dataset::open(&self.dataset, &self.recording)?;
        let baseline = self.baseline.as_ref();
        let baseline = baseline.map(|location| Dataset::open(location, &self.baseline_recording));
        let report = Report::read(&dataset, baseline.transpose()?.as_ref(), self.top.get())?;
        if let Some(path) = &self.html {
            let page = report.page(&dataset, self.source_dir.as_deref())?;
            std::fs::write(path, page).map_err(|cause| Error::output(path, cause))?;
        }
        match io::stdout().write_all(report.to_string().as_bytes()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::output("standard output", cause))
            }
            _ => Ok(Status::Done),
        }
    }
}
