//! Groups of columns that several tables have.

use crate::flow::{BinaryId, Code, Dated, Offsets, PeContext, Place};
use crate::parquet::{Classes, Columns, DeltaRuns, Layout, RowGroup};

impl<'a, T> Columns<'_, 'a, T> {
    /// `dso` and `build_id`.
    pub(super) fn put_binary(
        &mut self,
        prefix: &str,
        code: &'a Code,
        id: impl Fn(&'a T) -> Option<BinaryId>,
    ) -> &mut Self {
        let binaries = self.classes(id);
        self.put_classed_binary(prefix, code, &binaries, |id| *id)
    }

    pub(super) fn put_classed_binary<K>(
        &mut self,
        prefix: &str,
        code: &'a Code,
        classes: &Classes<K>,
        id: impl Fn(&K) -> Option<BinaryId>,
    ) -> &mut Self {
        let binary = |key: &K| id(key).map(|id| code.binary(id));
        self.put_by_class(&format!("{prefix}dso"), classes, |key| {
            binary(key).map(|binary| &binary.dso)
        })
        .put_by_class(&format!("{prefix}build_id"), classes, |key| {
            binary(key).and_then(|binary| binary.build_id.as_ref())
        })
    }

    /// `dso`, `build_id`, `address`, `symbol` and `function`.
    pub(super) fn put_place(
        &mut self,
        prefix: &str,
        code: &'a Code,
        place: impl Fn(&'a T) -> &'a Place,
    ) -> &mut Self {
        let functions = self.classes(|item| (place(item).binary(), place(item).function()));
        let named = |&(binary, index): &(Option<_>, Option<u32>)| {
            binary.map(|id| code.binary(id)).zip(index)
        };
        self.put_classed_binary(prefix, code, &functions, |(binary, _)| *binary)
            .put(&format!("{prefix}address"), |item| place(item).address())
            .put_by_class(&format!("{prefix}symbol"), &functions, |key| {
                named(key).and_then(|(binary, index)| binary.symbol(index))
            })
            .put_by_class(&format!("{prefix}function"), &functions, |key| {
                named(key).map(|(binary, index)| binary.functions()[index as usize].address)
            })
    }
}

/// Values, each for a number of rows.
pub struct Runs<T> {
    pub items: Vec<T>,
    pub lengths: Vec<u32>,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            lengths: Vec::new(),
        }
    }
}

impl<T: PartialEq> Runs<T> {
    #[inline]
    pub fn push(&mut self, item: T, rows: usize) {
        match self.lengths.last_mut() {
            _ if rows == 0 => {}
            Some(length) if self.items.last() == Some(&item) => *length += rows as u32,
            _ => {
                self.items.push(item);
                self.lengths.push(rows as u32);
            }
        }
    }

    pub fn columns<'g, 'a>(&'a self, group: &'g mut RowGroup) -> Columns<'g, 'a, T> {
        group.columns(&self.items, Layout::Runs(&self.lengths))
    }
}

/// The columns of `branches` and `instructions` that say who ran a row, and when.
#[derive(Default)]
pub struct ContextColumns<'a> {
    pe_contexts: Runs<(u32, &'a PeContext)>,
    pub ticks: DeltaRuns,
    pub times: DeltaRuns,
}

impl<'a> ContextColumns<'a> {
    /// For so many rows with many timestamps.
    pub fn with_room(rows: usize) -> Self {
        Self {
            pe_contexts: Runs::default(),
            ticks: DeltaRuns::with_room(rows),
            times: DeltaRuns::with_room(rows),
        }
    }

    /// Adds a row for each leg.
    pub fn push_timestamps(
        &mut self,
        Dated {
            legs,
            base,
            offsets,
        }: &Dated<'_>,
    ) {
        let row_after = |it: &Offsets| base.end() + usize::from(it.end) - legs.start;
        let later = offsets.iter().map(row_after).zip(&offsets[1..]);
        let (ticks, times) = (
            later.clone().map(|(row, it)| (row, it.ticks)),
            later.map(|(row, it)| (row, it.time)),
        );
        (self.ticks).extend(base.ticks(), offsets[0].ticks, ticks, legs.len());
        (self.times).extend(base.time(), offsets[0].time, times, legs.len());
    }

    pub fn push_pe_context(&mut self, stream: u32, pe: &'a PeContext, rows: usize) {
        match self
            .pe_contexts
            .items
            .last()
            .zip(self.pe_contexts.lengths.last_mut())
        {
            Some(((_, last), length)) if std::ptr::eq(*last, pe) => *length += rows as u32,
            _ => self.pe_contexts.push((stream, pe), rows),
        }
    }

    pub fn put(self, group: &mut RowGroup) {
        group.put_delta_runs("ticks", self.ticks);
        group.put_delta_runs("time", self.times);
        (self.pe_contexts.columns(group))
            .put("stream", |(stream, _)| *stream)
            .put("cpu", |(_, pe)| pe.cpu)
            .put("pid", |(_, pe)| pe.pid)
            .put("tid", |(_, pe)| pe.tid)
            .put("comm", |(_, pe)| pe.comm.as_ref())
            .put("el", |(_, pe)| pe.el)
            .put("kernel", |(_, pe)| pe.kernel)
            .put("guest", |(_, pe)| pe.guest);
    }
}
