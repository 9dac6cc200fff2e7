//! Tasks that make row groups, which the writer takes in the order of starting.

use super::engine::Engine;
use super::threads::{Pool, Receiver, Sender};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::table::{Encoded, Source};
use std::ops::ControlFlow;
use std::sync::Arc;

pub(super) const GROUP_ROWS: usize = 1 << 16;

pub(super) type Groups = Sender<Result<Encoded>>;

pub(super) struct Encoders<'scope, 'env> {
    pub engine: &'scope Engine,
    pub source: Source<'scope>,
    pub pool: Pool<'scope, 'env>,
    pub to_writer: Sender<Receiver<Result<Encoded>>>,
}

impl<'scope> Encoders<'scope, '_> {
    /// Breaks if the writer has failed.
    pub fn start(
        &self,
        stage: Stage,
        task: impl FnOnce(Source<'scope>, &Groups) + Send + 'scope,
    ) -> ControlFlow<()> {
        let (timings, source) = (&self.engine.timings, self.source);
        let groups =
            (self.pool).start(move |groups| timings.measure(stage, || task(source, groups)));
        self.to_writer.send(groups)
    }

    /// Makes the writer fail.
    pub fn fail(&self, error: Error) -> ControlFlow<()> {
        self.start(Stage::Encode, |_, groups| _ = groups.send(Err(error)))?;
        ControlFlow::Break(())
    }

    /// Starts a task for one row group, if there are any rows.
    pub fn encode_group<T: Send + 'scope>(
        &self,
        rows: Vec<T>,
        table: fn(Source<'_>, &[T]) -> Encoded,
    ) -> ControlFlow<()> {
        if rows.is_empty() {
            return ControlFlow::Continue(());
        }
        self.start(Stage::Encode, move |source, groups| {
            _ = groups.send(Ok(table(source, &rows)))
        })
    }

    /// Starts a task for each row group.
    pub fn encode<T: Send + Sync + 'scope>(
        &self,
        rows: Vec<T>,
        table: fn(Source<'_>, &[T]) -> Encoded,
    ) -> ControlFlow<()> {
        // A summary is the last work to be done, so even a short one is shared by two cores.
        let (len, rows) = (rows.len(), Arc::new(rows));
        let step = len.div_ceil(2).clamp(GROUP_ROWS / 16, GROUP_ROWS);
        let shares = (0..)
            .step_by(step)
            .zip(std::iter::repeat_n(rows, len.div_ceil(step)));
        for (start, rows) in shares {
            self.start(Stage::Encode, move |source, groups| {
                _ = groups.send(Ok(table(source, &rows[start..len.min(start + step)])));
            })?;
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn send_rows<T>(
    source: Source<'_>,
    rows: &[T],
    table: fn(Source<'_>, &[T]) -> Encoded,
    groups: &Groups,
) -> ControlFlow<()> {
    rows.chunks(GROUP_ROWS)
        .try_for_each(|rows| groups.send(Ok(table(source, rows))))
}
