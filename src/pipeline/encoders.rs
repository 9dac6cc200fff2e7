//! Tasks that make row groups, which the writer takes in the order of starting.

use super::engine::Engine;
use super::pool::{Outlet, Pool};
use super::timings::Stage;
use crate::table::{Encoded, Source};
use crossbeam_channel::{Receiver, Sender};
use std::ops::ControlFlow;

pub(super) const GROUP_ROWS: usize = 1 << 16;

pub(super) type Groups<'a> = Outlet<'a, Encoded>;

pub(super) struct Encoders<'scope, 'env> {
    pub engine: &'scope Engine,
    pub source: Source<'scope>,
    pub pool: Pool<'scope, 'env>,
    pub to_writer: Sender<Receiver<Encoded>>,
}

impl<'scope> Encoders<'scope, '_> {
    /// Breaks if the writer has failed.
    pub fn start(
        &self,
        stage: Stage,
        task: impl FnOnce(Source<'scope>, &Groups<'_>) + Send + 'scope,
    ) -> ControlFlow<()> {
        let (timings, source) = (&self.engine.timings, self.source);
        let groups =
            (self.pool).start(move |groups| timings.measure(stage, || task(source, groups)));
        self.to_writer
            .send(groups)
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }

    pub fn encode<T: Send + 'scope>(
        &self,
        rows: Vec<T>,
        table: fn(Source<'_>, &[T]) -> Encoded,
    ) -> ControlFlow<()> {
        if rows.is_empty() {
            return ControlFlow::Continue(());
        }
        self.start(Stage::Encode, move |source, groups| {
            _ = send_rows(source, &rows, table, groups);
        })
    }
}

pub(super) fn send_rows<T>(
    source: Source<'_>,
    rows: &[T],
    table: fn(Source<'_>, &[T]) -> Encoded,
    groups: &Groups<'_>,
) -> ControlFlow<()> {
    rows.chunks(GROUP_ROWS)
        .try_for_each(|rows| groups.send(table(source, rows)))
}
