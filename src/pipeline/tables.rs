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

    pub fn write_group(
        &self,
        job: &mut Job<'_>,
        group: impl FnOnce(Source<'_>) -> Encoded + Send + 'scope,
    ) -> Flow {
        self.start(job, Stage::Encode, |source, outlet| {
            outlet.send(Ok(group(source)))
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
            let range = start..rows.len().min(start + GROUP_ROWS);
            self.write_group(job, move |source| table(source, &rows[range]))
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
