//! Starts named threads.

use std::path::Path;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use crate::error::{Error, Result};

/// The threads that work on one input.
#[derive(Clone, Copy)]
pub(super) struct Threads<'scope, 'env> {
    pub scope: &'scope Scope<'scope, 'env>,
    pub input: &'scope Path,
}

impl<'scope> Threads<'scope, '_> {
    pub fn spawn<T: Send + 'scope>(
        self,
        name: &str,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedJoinHandle<'scope, T>> {
        let thread = Builder::new().name(name.to_owned());
        thread.spawn_scoped(self.scope, work).map_err(|cause| {
            let message = format!(
                "cannot start a thread ({name}): {cause}. Use a lower --jobs, or raise the limits \
                 on processes and memory (ulimit -u, ulimit -v)"
            );
            Error::output(self.input, message).caused_by(cause)
        })
    }
}
