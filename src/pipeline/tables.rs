//! How the sequencer has rows encoded and written.

use std::sync::Arc;

use super::jobs::Job;
use super::outlet::Outlet;
use super::stop::Flow;
use super::timings::Stage;
use super::workers::Workers;
use super::write::ToWriter;
use crate::error::Result;
use crate::synth::StackIds;
use crate::table::{Encoded, GROUP_ROWS, Source};

/// Makes a row group of some table.
pub(super) type Encode<T> = fn(Source<'_>, &[T]) -> Encoded;

pub(super) type GroupOutlet<'a> = Outlet<'a, Result<Encoded>>;

/// The stages that the sequencer gives work to.
pub(super) struct Tables<'scope, 'env> {
    pub source: Source<'scope>,
    pub jobs: usize,
    pub stack_ids: Option<&'scope StackIds>,
    pub workers: Arc<Workers<'scope, 'env>>,
    pub writer: ToWriter,
}

impl<'scope> Tables<'scope, '_> {
    pub fn start(
        &self,
        job: &mut Job<'_>,
        stage: Stage,
        work: impl FnOnce(Source<'scope>, &mut GroupOutlet<'_>) -> Flow + Send + 'scope,
    ) -> Flow {
        let source = self.source;
        let groups = (self.workers).start(stage, job.chain(), move |mut outlet| {
            work(source, &mut outlet)
        })?;
        self.writer.send(groups, job)
    }

    /// Makes one row group of `items`, if there are any.
    pub fn write_group<T: Send + 'scope>(
        &self,
        job: &mut Job<'_>,
        items: Vec<T>,
        table: Encode<T>,
    ) -> Flow {
        if items.is_empty() {
            return Ok(());
        }
        self.start(job, Stage::Encode, move |source, outlet| {
            outlet.send(Ok(table(source, &items)))
        })
    }

    /// Makes as many row groups as `rows` fill, side by side.
    pub fn write_rows<T: Send + Sync + 'scope>(
        &self,
        job: &mut Job<'_>,
        rows: Vec<T>,
        table: Encode<T>,
    ) -> Flow {
        let rows = Arc::new(rows);
        (0..rows.len()).step_by(GROUP_ROWS).try_for_each(|start| {
            let rows = rows.clone();
            self.start(job, Stage::Encode, move |source, outlet| {
                outlet.send(Ok(table(
                    source,
                    &rows[start..rows.len().min(start + GROUP_ROWS)],
                )))
            })
        })
    }
}

/// The same within a task, one row group after another.
pub(super) fn send_rows<T>(
    source: Source<'_>,
    rows: &[T],
    table: Encode<T>,
    outlet: &mut GroupOutlet<'_>,
) -> Flow {
    (source.row_groups(rows, table)).try_for_each(|group| outlet.send(Ok(group)))
}
