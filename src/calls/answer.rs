//! What both questions are given, and what they give.

use serde::Serialize;

use crate::dataset::read::Dataset;
use crate::profile::{Unit, Weight};
use crate::report::{JsonTables, Section, text_of};

pub struct Request<'a> {
    pub dataset: &'a Dataset,
    /// `None` for the best clock that the calls have.
    pub weight: Option<Weight>,
    /// The rows of the list of calls, or of the tree.
    pub top: usize,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    ShortNames,
    FullNames,
    Json,
}

pub struct Answer {
    pub(super) title: String,
    pub(super) summary: Vec<String>,
    pub(super) unit: Unit,
    pub(super) sections: Vec<Section>,
    /// The longest call's `call_id` and recording.
    pub longest: Option<(u64, String)>,
}

#[derive(Serialize)]
struct Json<'a> {
    title: &'a str,
    summary: &'a [String],
    unit: &'static str,
    #[serde(flatten)]
    tables: JsonTables<'a>,
}

impl Answer {
    pub fn shown(&self, style: Style) -> String {
        let (title, summary, sections) = (&self.title, &self.summary, &self.sections);
        if style != Style::Json {
            let heading = [title].into_iter().chain(summary);
            return text_of(heading, sections, usize::MAX, style == Style::FullNames);
        }
        let json = Json {
            title,
            summary,
            unit: self.unit.name(),
            tables: JsonTables::new(sections, usize::MAX),
        };
        serde_json::to_string_pretty(&json).expect("all keys are strings") + "\n"
    }
}
