//! A profile of a dataset, as text, as JSON or as a page.
//!
//! It never reads `branches`, `instructions` or `calls`, so its cost follows the size of the
//! program and not the length of the trace.

mod branches;
mod callers;
mod changes;
mod faults;
mod flow_graph;
mod functions;
mod gaps;
mod heading;
mod json;
mod lines;
mod loops;
mod page;
mod part;
mod scope;
mod section;
mod text;

use changes::Comparison;
use faults::Faults;
use gaps::Losses;
pub use json::Tables as JsonTables;
pub use page::{Page, PageOptions};
pub use part::CodeChoice;
use part::Part;
use scope::Scope;
pub use section::{Cell, Format, Section, counted, grouped};
pub use text::text_of;

use crate::annotate;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::profile::{
    Builds, Code, Keep, Names, Progress, Stacks, StacksRequest, ThreadChoice, Threads, Unit,
    Weight, sum_up,
};
use crate::schema::Table;

/// The rows that a table of the page holds, unless more are asked for.
const PAGE_ROWS: usize = 2000;
/// The tables that a [`Profile`] is read from.
const PROFILE_TABLES: [Table; 4] = [Table::Stacks, Table::Edges, Table::Blocks, Table::Lines];
/// Those that the page reads as well, beside its disassembly's.
const PAGE_TABLES: [Table; 3] = [Table::Streams, Table::Slices, Table::Threads];

pub struct Options {
    /// The rows of each table in text and JSON.
    pub top: usize,
    pub weight: Weight,
    pub threads: ThreadChoice,
    pub code: CodeChoice,
    /// Whether the baseline's counts are scaled to the dataset's number of recordings.
    pub scale_baseline: bool,
    pub with_page: bool,
}

pub struct Report {
    title: String,
    /// Sentences, without their full stops.
    summary: Vec<String>,
    /// That a recording is poorly decoded, and where.
    warning: Option<String>,
    sections: Vec<Section>,
    top: usize,
    unit: Unit,
    names: Names,
    profile: Profile,
    part: Part,
}

/// What is read of the dataset, and of a baseline.
struct Profile {
    threads: Option<Threads>,
    stacks: Stacks,
    code: Code,
}

impl Options {
    /// The tables that a report reads.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables = self.baseline_tables();
        tables.push(Table::Gaps);
        if self.with_page {
            tables.extend(PAGE_TABLES.iter().chain(annotate::TABLES));
        }
        let mut distinct = Vec::from(Table::ALL);
        distinct.retain(|table| tables.contains(table));
        distinct
    }

    pub fn baseline_tables(&self) -> Vec<Table> {
        let threads = (!self.threads.is_everything()).then_some(Table::Threads);
        PROFILE_TABLES.into_iter().chain(threads).collect()
    }
}

impl Profile {
    fn read(
        dataset: &Dataset,
        names: &mut Names,
        progress: Progress<'_>,
        choice: &ThreadChoice,
        (unit, keep): (Unit, Keep),
    ) -> Result<Self> {
        let threads = choice.threads(dataset)?;
        let request = StacksRequest {
            unit,
            builds: Builds::Together,
            threads: threads.as_ref(),
            keep,
        };
        let stacks = Stacks::read(dataset, names, progress, &request)?;
        let code = Code::read(dataset, names, progress, threads.as_ref(), &stacks)?;
        Ok(Self {
            threads,
            stacks,
            code,
        })
    }
}

impl Report {
    /// How many recordings `read` will tell its `progress` of.
    pub fn work(dataset: &Dataset, baseline: Option<&Dataset>) -> u64 {
        let recordings = dataset.recordings().len();
        let before = baseline.map_or(0, |baseline| baseline.recordings().len());
        ((recordings + before) * PROFILE_TABLES.len() + recordings) as u64
    }

    pub fn read(
        dataset: &Dataset,
        baseline: Option<&Dataset>,
        options: &Options,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let datasets = [dataset].into_iter().chain(baseline);
        let unit = options.weight.unit(datasets.flat_map(Dataset::recordings));
        let keep = if options.with_page {
            Keep::Heaviest
        } else {
            Keep::Nothing
        };
        let mut names = Names::default();
        let mut read = |dataset, keep| {
            Profile::read(
                dataset,
                &mut names,
                progress,
                &options.threads,
                (unit, keep),
            )
        };
        let profile = read(dataset, keep)?;
        let before = baseline.map(|it| read(it, Keep::Nothing)).transpose()?;
        let losses = sum_up(dataset, &mut names, progress, Losses::read)?;
        let faults = Faults::read(dataset, &profile.stacks.faulted, &mut names)?;

        let both = [&profile].into_iter().chain(&before);
        let both = Vec::from_iter(both.map(|profile| (&profile.stacks, &profile.code)));
        let part = options.code.part(&both, &names, dataset.location())?;
        let rows = options
            .top
            .max(if options.with_page { PAGE_ROWS } else { 0 });
        let scope = Scope {
            names: &names,
            unit,
            stacks: &profile.stacks,
            code: &profile.code,
            part: &part,
            rows,
        };

        let recordings = dataset.recordings();
        let mut summary = vec![heading::totals(recordings)];
        let choices = [options.threads.options(), options.code.options()].concat();
        summary.extend(heading::part(&scope, &choices, profile.threads.as_ref()));
        summary.extend(profile.stacks.shares.sentence());
        summary.extend(faults.sentence());
        let mut sections = vec![faults.section(&scope)];
        if let Some((baseline, Profile { stacks, code, .. })) = baseline.zip(before.as_ref()) {
            let counts = (recordings.len() as u64, baseline.recordings().len() as u64);
            summary.push(heading::baseline(baseline, counts, options.scale_baseline));
            let comparison = Comparison {
                sides: [
                    Scope {
                        stacks,
                        code,
                        ..scope
                    },
                    scope,
                ],
                scale: if options.scale_baseline {
                    counts
                } else {
                    (1, 1)
                },
            };
            sections.extend(comparison.sections());
        }
        sections.extend(tables_of(&scope));
        sections.push(losses.by_cause(&names, rows).optional());
        let warning = heading::poor_decoding(recordings);
        if warning.is_some() {
            sections.push(losses.by_location(&names, rows));
        }
        Ok(Self {
            title: heading::title(recordings),
            summary,
            warning: warning.map(|warning| format!("{warning} {}", losses.sentence(&names))),
            sections,
            top: options.top,
            unit,
            names,
            profile,
            part,
        })
    }
}

fn tables_of(scope: &Scope) -> Vec<Section> {
    let mut sections = vec![functions::hottest(scope)];
    if scope.part.function_names().is_some() {
        // A function that is only ever inlined has no row.
        sections = sections.into_iter().map(Section::optional).collect();
        sections.extend([callers::callers(scope), callers::callees(scope)]);
    }
    sections.extend([
        lines::hottest_inlined(scope),
        lines::hottest_lines(scope),
        loops::hottest(scope),
        branches::least_biased(scope),
        branches::indirect_calls(scope),
    ]);
    sections
}
