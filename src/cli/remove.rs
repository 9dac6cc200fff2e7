//! `remove`.

use std::path::PathBuf;

use super::choice::ChoiceOptions;
use super::output::{counted, print, say};
use super::status::Status;
use crate::dataset::Catalog;
use crate::dataset::read::Choice;
use crate::dataset::write::Writer;
use crate::error::{Error, Result};
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  etm2parquet remove out --until 90d
  etm2parquet remove out --recording 'runs/broken-*'

`list` with the same options shows what would go.";

/// Take the chosen recordings out of a dataset
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset's folder or s3:// URL
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    #[command(flatten)]
    choice: ChoiceOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let (choice, dataset) = (Choice::from(self.choice), self.dataset.display());
        if choice.is_everything() {
            return Err(Error::usage(
                "choose what to remove with --recording, --label, --since or --until",
            ));
        }
        // A killed removal is finished even though its recordings can no longer be chosen.
        let mut catalog = [Catalog::open(&self.dataset)?];
        Writer::finish_pending(&self.dataset)?;
        if let Some(warning) = choice.apply(&mut catalog)? {
            say("warning", &warning);
        }
        let markers = Vec::from_iter(catalog[0].entries.iter().map(|entry| &entry.marker));
        if markers.is_empty() {
            return Err(Choice::of_none(&self.dataset));
        }
        Writer::open(&self.dataset)?.remove(&markers)?;

        let mut text = String::new();
        for row in markers.iter().map(|marker| &marker.row) {
            text += &format!("{}  {}\n", row.recording, printable(&row.path));
        }
        let count = counted(markers.len() as u64, "recording");
        print(&format!("{text}Removed {count} from {dataset}.\n")).map(|()| Status::Done)
    }
}
