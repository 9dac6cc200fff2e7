//! `annotate`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use super::choice::ChoiceOptions;
use super::options::SearchOptions;
use super::output::{print, say};
use super::status::Status;
use crate::annotate::{self, Chosen, Listing, SourceDir, Text};
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};

const EXAMPLES: &str = "Examples:
  etm2parquet annotate out --function main
  etm2parquet annotate out --function Table::find --source-dir ~/src/app --binaries ~/src/app/build";

/// Print a function's source and disassembly, with exact counts and each branch's outcomes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset that `convert` made
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// A function, inlined or not. Namespaces, template arguments and parameters may be left out
    #[arg(long, value_name = "NAME")]
    function: String,
    /// Take source files from below this folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    source_dir: PathBuf,
    /// Do not shorten long names
    #[arg(long)]
    full_names: bool,
    /// Print a JSON array, with an object for each function
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: ChoiceOptions,
    #[command(flatten)]
    search: SearchOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        if !self.source_dir.is_dir() {
            let folder = self.source_dir.display();
            return Err(Error::usage(format!("--source-dir {folder} is no folder")));
        }
        let dataset = Dataset::open(&self.dataset, &self.choice.into(), annotate::TABLES)?;
        if let Some(warning) = dataset.warning() {
            say("warning", warning);
        }
        let chosen = Chosen::find(&dataset, &self.function)?;
        let search = self.search.paths();
        let mut listings = annotate::listings(&dataset, &chosen.functions(), &search)?;
        chosen.narrow(&mut listings);

        if self.json {
            let objects = listings
                .iter()
                .filter_map(|listing| to_json(listing, &chosen));
            print(&format!("{:#}\n", serde_json::Value::from_iter(objects)))?;
        } else {
            let sources = SourceDir::open(&self.source_dir)?;
            let text = Text::new(&listings, &chosen, &sources, self.full_names);
            print(&text.to_string())?;
            if let Some(file) = text.missing_sources().first() {
                let remedy = "Give a folder that holds it with --source-dir";
                say("note", &format!("{file} was not found. {remedy}"));
            }
        }
        for caveat in BTreeSet::from_iter(listings.iter().flat_map(|listing| &listing.caveat)) {
            say("note", caveat);
        }
        let problems = listings
            .iter()
            .filter_map(|it| it.instructions.as_ref().err());
        let problems = BTreeSet::from_iter(problems);
        problems.iter().for_each(|problem| say("error", problem));
        Ok(match problems.is_empty() {
            true => Status::Done,
            false => Status::Failed,
        })
    }
}

fn to_json(listing: &Listing, chosen: &Chosen) -> Option<serde_json::Value> {
    Some(json!({
        "name": listing.name,
        "dso": listing.function.dso,
        "build_id": listing.function.build_id,
        "function": listing.function.start,
        "only_inlined": chosen.inlined_in(listing),
        "executions": listing.executions(),
        "instructions": listing.instructions.as_ref().ok()?,
    }))
}
