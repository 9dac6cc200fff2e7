//! What all the work of a batch shares.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::batch::outcome::Observer;
use crate::batch::same_run::SameRun;
use crate::dataset::Label;
use crate::dataset::write::Writer;
use crate::pipeline::Engine;

pub struct Context<'a> {
    pub engine: &'a Engine,
    pub writer: &'a Writer,
    pub same_run: SameRun<'a>,
    pub observer: &'a dyn Observer,
    pub force: bool,
    /// No two have the same key.
    pub labels: Vec<Label>,
    /// The `options` column.
    pub options: String,
}

/// The bytes of a candidate that the observer has not been told of.
pub struct Progress<'a>(pub AtomicU64, pub &'a dyn Observer);

impl Progress<'_> {
    pub fn advance(&self, bytes: u64) {
        let bytes = bytes.min(self.0.load(Ordering::Relaxed));
        self.0.fetch_sub(bytes, Ordering::Relaxed);
        self.1.advanced(bytes);
    }
}
