//! The report as one page that needs no network.
//!
//! Names reach the page only as JSON, and its script shows them only as text nodes.

mod flame;
mod source;
mod timeline;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Report;
use super::section::Section;
use crate::dataset::read::Dataset;
use crate::error::Result;

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    summary: &'a str,
    sections: &'a [Section],
    flame: flame::Flame,
    timeline: timeline::Timeline,
    sources: source::Sources,
}

pub struct Page {
    pub html: String,
    /// The source files whose text it has.
    pub sources: Vec<PathBuf>,
    pub sources_left_out: usize,
}

impl Report {
    /// `dataset` is the one that the report was read from.
    pub fn page(&self, dataset: &Dataset, source_dir: &Path) -> Result<Page> {
        let data = Data {
            title: &self.title,
            summary: &self.summary,
            sections: &self.sections,
            flame: flame::Flame::new(&self.profile, &self.names),
            timeline: timeline::Timeline::read(dataset)?,
            sources: source::Sources::read(dataset, source_dir)?,
        };
        let json = serde_json::to_string(&data).expect("the data has no map, so it serialises");
        let html = format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            // With no `<` left, nothing in a name can close the script element.
            data = json.replace('<', "\\u003c"),
            licences = include_str!("vendor/LICENSES.txt"),
            library = include_str!("vendor/d3-flame-graph.min.js"),
            script = include_str!("page.js"),
        );
        Ok(Page {
            html,
            sources: data.sources.read_from,
            sources_left_out: data.sources.left_out,
        })
    }
}
