//! `convert` on whole archives: inputs as people keep them, second runs, and crashes.

mod again;
mod crashes;
mod inputs;
mod summary;
mod support;
mod tarballs;
