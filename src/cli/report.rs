//! `report`.

use std::io::{self, Write};
use std::num::{NonZeroUsize, ParseIntError};
use std::path::{Path, PathBuf};

use super::choice::ChoiceOptions;
use super::options::SearchOptions;
use super::output::{counted, print, replace_file, say};
use super::progress::Progress;
use super::status::Status;
use crate::batch::Observer;
use crate::dataset::Label;
use crate::dataset::read::{Choice, Dataset};
use crate::error::{Error, Result};
use crate::profile::{ThreadChoice, Weight};
use crate::report::{CodeChoice, Options, Page, PageOptions, Report};
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  etm2parquet report out
  etm2parquet report out --html profile.html --source-dir ~/src/app
  etm2parquet report out --comm worker --function Table::find
  etm2parquet report today --baseline yesterday";

/// Print a dataset's profile: hot functions, lines, loops, branches and indirect calls
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset that `convert` made
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// What to weigh functions and the flame graph by
    #[arg(long, value_name = "WEIGHT", value_enum, default_value_t)]
    by: Weight,
    /// Rows to print of each table
    #[arg(long, value_name = "N", default_value = "15")]
    top: NonZeroUsize,
    /// Do not shorten long names
    #[arg(long)]
    full_names: bool,
    /// Print the tables as JSON
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page: flame graph, timeline, source and disassembly
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Take the page's source files from below this folder [default: the working directory]
    #[arg(long, value_name = "DIR", requires = "html")]
    source_dir: Option<PathBuf>,
    #[command(flatten)]
    part: PartOptions,
    #[command(flatten)]
    baseline: BaselineOptions,
    #[command(flatten)]
    choice: ChoiceOptions,
    #[command(flatten)]
    search: SearchOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which part of the profile (each may be repeated)")]
struct PartOptions {
    /// Only these processes, such as 700,701
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = id)]
    pid: Vec<i64>,
    /// Only these threads
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = id)]
    tid: Vec<i64>,
    /// Only the threads of this name
    #[arg(long, value_name = "NAME")]
    comm: Vec<String>,
    /// Only this binary: its recorded path, its file name or its build ID
    #[arg(long, value_name = "BINARY")]
    binary: Vec<String>,
    /// Only this function, inlined or not, with its callers and callees. Namespaces, template
    /// arguments and parameters may be left out
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
struct BaselineOptions {
    /// Show what changed since this dataset
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Only this recording of the baseline. May be repeated
    #[arg(long, value_name = "RECORDING", requires = "baseline")]
    baseline_recording: Vec<String>,
    /// Only the baseline's recordings with this label. May be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "baseline")]
    baseline_label: Vec<Label>,
    /// Scale the baseline's counts to the dataset's number of recordings
    #[arg(long, requires = "baseline")]
    scale_baseline: bool,
}

fn id(text: &str) -> Result<i64, ParseIntError> {
    text.trim().parse()
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        if let Some(folder) = self.source_dir.as_ref().filter(|folder| !folder.is_dir()) {
            let folder = folder.display();
            return Err(Error::usage(format!("--source-dir {folder} is no folder")));
        }
        let options = Options {
            top: self.top.get(),
            weight: self.by,
            threads: ThreadChoice {
                pids: self.part.pid,
                tids: self.part.tid,
                comms: self.part.comm,
            },
            code: CodeChoice {
                binaries: self.part.binary,
                functions: self.part.function,
            },
            scale_baseline: self.baseline.scale_baseline,
            with_page: self.html.is_some(),
        };
        let dataset = Dataset::open(&self.dataset, &self.choice.into(), &options.tables())?;
        if let Some(warning) = dataset.warning() {
            say("warning", warning);
        }
        let baseline = self.baseline.open(&options)?;

        let progress = Progress::of_work();
        progress.planned(Report::work(&dataset, baseline.as_ref()));
        let advanced = |done| progress.advanced(done);
        let mut report = Report::read(&dataset, baseline.as_ref(), &options, &advanced)?;
        drop(progress);
        let mut text = match self.json {
            true => report.json(),
            false => report.text(self.full_names),
        };
        if let Some(path) = &self.html {
            let page_options = PageOptions {
                source_dir: self.source_dir.as_deref().unwrap_or(Path::new(".")),
                search: &self.search.paths(),
            };
            let page = report.page(&dataset, &page_options)?;
            replace_file(path, |file| {
                (file.write_all(page.html.as_bytes()))
                    .map_err(|cause| Error::output(path, &cause).caused_by(cause))
            })?;
            match self.json {
                true => _ = io::stderr().write_all(contents_of(&page).as_bytes()),
                false => text += &contents_of(&page),
            }
        }
        print(&text).map(|()| Status::Done)
    }
}

impl BaselineOptions {
    fn open(self, options: &Options) -> Result<Option<Dataset>> {
        let choice = Choice {
            names: self.baseline_recording,
            labels: self.baseline_label,
            ..Choice::default()
        };
        let open =
            |location: PathBuf| Dataset::open(&location, &choice, &options.baseline_tables());
        self.baseline.map(open).transpose()
    }
}

/// Whoever passes the page on should know what is in it.
fn contents_of(page: &Page) -> String {
    let mut text = "\nSource files in the page\n".to_owned();
    text += "It has their whole text. They come only from below --source-dir.\n";
    for source in &page.sources {
        text += &format!("  {}\n", printable(&source.to_string_lossy()));
    }
    match (page.sources.len(), page.sources_left_out) {
        (0, 0) => text += "  none\n",
        (_, 0) => {}
        (_, left_out) => text += &format!("  ({left_out} whose code ran are left out)\n"),
    }
    let functions = counted(page.disassembled as u64, "function");
    text + &format!("It has the disassembly of {functions}.\n")
}
