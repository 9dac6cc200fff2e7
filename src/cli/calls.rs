//! `calls`.

use std::num::{NonZeroUsize, ParseIntError};
use std::path::PathBuf;

use super::choice::ChoiceOptions;
use super::output::{print, say};
use super::status::Status;
use crate::calls::{self, Request, Style};
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::profile::Weight;
use crate::schema::Table;

const EXAMPLES: &str = "Examples:
  etm2parquet calls out --function handle_request
  etm2parquet calls out --id 4711";

/// Print how a function's calls are spread, or what one call did; needs `convert --calls`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("question").required(true).args(["function", "id"])))]
pub struct Arguments {
    /// The dataset that `convert --calls` made
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// Show the spread of this function's calls, and the longest. Namespaces, template arguments
    /// and parameters may be left out
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Show the tree of the call with this call_id, beside that of a typical call
    #[arg(long, value_name = "N", value_parser = call_id)]
    id: Option<u64>,
    /// What a call's length is measured in [default: the first of time, cycles and instructions
    /// that the trace has]
    #[arg(long, value_name = "WEIGHT", hide_possible_values = true)]
    by: Option<Weight>,
    /// Calls to list, or rows of the tree [default: 10, or 40]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print long names whole
    #[arg(long)]
    full_names: bool,
    /// Print the same tables as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: ChoiceOptions,
}

fn call_id(text: &str) -> Result<u64, ParseIntError> {
    text.trim().replace([',', '_'], "").parse()
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let choice = self.choice.into();
        let dataset = Dataset::open(&self.dataset, &choice, &calls::TABLES)?;
        let lacking = calls::without_calls(&dataset)?;
        for warning in dataset.warning().into_iter().chain(lacking.as_deref()) {
            say("warning", warning);
        }
        let style = match (self.json, self.full_names) {
            (true, _) => Style::Json,
            (_, true) => Style::FullNames,
            _ => Style::ShortNames,
        };
        let default_top = if self.id.is_some() { 40 } else { 10 };
        let request = Request {
            dataset: &dataset,
            weight: self.by,
            top: self.top.map_or(default_top, NonZeroUsize::get),
            style,
        };
        let function = self.function.unwrap_or_default();
        let answer = match self.id {
            Some(id) => Some(calls::of_one(&request, id)?),
            None => calls::of_function(&request, &function)?,
        };
        let Some(answer) = answer else {
            // `lines` can be large, so a bucket's is fetched only now.
            let dataset = Dataset::open(&self.dataset, &choice, &[Table::Stacks, Table::Lines])?;
            return Err(calls::why_no_calls(&dataset, &function)?);
        };
        let mut text = answer.shown(style);
        if let Some((id, recording)) = answer.longest.filter(|_| !self.json) {
            text += &format!("\nTo see what the longest did, put --id {id}");
            if dataset.recordings().len() > 1 {
                text += &format!(" --recording {recording}");
            }
            text += " in place of --function.\n";
        }
        print(&text).map(|()| Status::Done)
    }
}
