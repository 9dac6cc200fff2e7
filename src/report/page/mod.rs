//! The report as one page that needs no network.
//!
//! Names reach the page only as JSON, and its script shows them only as text nodes.

mod disassembly;
mod flame;
mod links;
mod source;
mod table;
mod timeline;

use std::path::{Path, PathBuf};

use serde::Serialize;

use self::disassembly::Disassembly;
use self::flame::{Flame, Flames, Label};
use self::links::Links;
use self::source::Sources;
use self::timeline::Timeline;
use super::scope::Scope;
use super::{Report, functions};
use crate::binary::SearchPaths;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::profile::{Lines, Names, Stacks, Unit};

/// The frames of the flame graph of all threads, of one thread's, and of all of those together.
const MAX_FRAMES: usize = 20_000;
const MAX_THREAD_FRAMES: usize = 5000;
const MAX_ALL_THREAD_FRAMES: usize = 100_000;
/// The rows of one thread's hot functions.
const THREAD_ROWS: usize = 100;

const SCRIPT: &str = concat!(
    include_str!("script/common.js"),
    include_str!("script/code.js"),
    include_str!("script/flame.js"),
    include_str!("script/tables.js"),
    include_str!("script/timeline.js"),
    include_str!("script/main.js"),
);

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    summary: &'a [String],
    warning: Option<&'a str>,
    unit: &'static str,
    /// Whether options chose some threads, while source and disassembly count all.
    has_some_threads: bool,
    sections: Vec<table::Table>,
    flame: Flame,
    /// One for each lane of the timeline, if there are several.
    threads: Vec<ThreadView>,
    labels: Vec<Label>,
    timeline: Timeline,
    sources: Sources,
    disassembly: Disassembly,
    /// The source files that links name.
    files: Vec<String>,
}

#[derive(Serialize)]
struct ThreadView {
    flame: Flame,
    functions: table::Table,
}

pub struct PageOptions<'a> {
    pub source_dir: &'a Path,
    pub search: &'a SearchPaths,
}

pub struct Page {
    pub html: String,
    /// The source files whose text it has.
    pub sources: Vec<PathBuf>,
    pub sources_left_out: usize,
    /// How many functions' code it has.
    pub disassembled: usize,
}

impl Report {
    /// `dataset` is the one that the report was read from.
    pub fn page(&mut self, dataset: &Dataset, options: &PageOptions<'_>) -> Result<Page> {
        let Self { names, profile, .. } = self;
        let timeline = Timeline::read(dataset, profile.threads.as_ref())?;
        let thread_frames =
            (MAX_ALL_THREAD_FRAMES / timeline.threads().count().max(1)).min(MAX_THREAD_FRAMES);
        let threads = stacks_of_lanes(dataset, names, self.unit, &timeline, thread_frames)?;
        let has_some_threads = profile.stacks.left_out.instructions > 0;
        let all_lines = has_some_threads.then(|| Lines::read(dataset, names, &|_| ()));
        let all_lines = all_lines.transpose()?;
        let all_lines = all_lines.as_ref().unwrap_or(&profile.code.lines);

        let scope = Scope {
            names,
            unit: self.unit,
            stacks: &profile.stacks,
            code: &profile.code,
            part: &self.part,
            rows: THREAD_ROWS,
        };
        let mut links = Links::new(&scope);
        let disassembly =
            Disassembly::read(dataset, &scope, all_lines, options.search, &mut links)?;
        let mut flames = Flames::new(&scope);
        let view = |stacks: &Stacks| ThreadView {
            flame: flames.of(&stacks.tree, thread_frames),
            functions: table::Table::new(
                &functions::hottest(&Scope { stacks, ..scope }),
                &mut links,
            ),
        };
        let threads = threads.iter().map(view).collect();
        let shown = self.sections.iter().filter(|section| section.is_shown());
        let data = Data {
            title: &self.title,
            summary: &self.summary,
            warning: self.warning.as_deref(),
            unit: self.unit.name(),
            has_some_threads,
            sections: shown.map(|it| table::Table::new(it, &mut links)).collect(),
            flame: flames.of(&profile.stacks.tree, MAX_FRAMES),
            threads,
            labels: flames.labels(&mut links),
            timeline,
            sources: Sources::read(dataset, all_lines, names, options.source_dir)?,
            disassembly,
            files: links.files(),
        };
        let json = serde_json::to_string(&data).expect("the data has no map, so it serialises");
        let html = format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            // With no `<` left, nothing in a name can close the script element.
            data = json.replace('<', "\\u003c"),
            licences = include_str!("vendor/LICENSES.txt"),
            library = include_str!("vendor/d3-flame-graph.min.js"),
            script = SCRIPT,
        );
        Ok(Page {
            html,
            sources: data.sources.read_from,
            sources_left_out: data.sources.left_out,
            disassembled: data.disassembly.disassembled(),
        })
    }
}

/// In the order of the lanes; none if there is only one.
fn stacks_of_lanes(
    dataset: &Dataset,
    names: &mut Names,
    unit: Unit,
    timeline: &Timeline,
    max_nodes: usize,
) -> Result<Vec<Stacks>> {
    let mut all = Vec::new();
    for (index, recording) in dataset.chunks(1).iter().enumerate() {
        let lanes = timeline
            .threads()
            .enumerate()
            .filter(|(_, it)| it.0 == index);
        let (lanes, threads): (Vec<_>, Vec<_>) = lanes.map(|(lane, it)| (lane, it.1)).unzip();
        if !lanes.is_empty() && timeline.threads().nth(1).is_some() {
            let stacks = Stacks::read_threads(recording, names, unit, &threads, max_nodes)?;
            all.extend(lanes.into_iter().zip(stacks));
        }
    }
    all.sort_by_key(|(lane, _)| *lane);
    Ok(all.into_iter().map(|(_, stacks)| stacks).collect())
}
