//! Whole archives: inputs as people keep them, second runs, crashes, and keeping a dataset.

mod again;
mod changing;
mod crashes;
mod inputs;
mod keeping;
mod kills;
mod migration;
mod old_partial;
mod partial;
mod replacing;
mod summary;
mod support;
mod tarballs;
