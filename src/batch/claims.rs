//! Decides which of several copies is the original: the first in the batch, whichever is read first.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

/// Is set when a copy's work ends: to the first copy that is in the dataset, if one is.
type Ending = Arc<OnceLock<Option<PathBuf>>>;

#[derive(Default)]
pub struct Claims {
    state: Mutex<State>,
    advanced: Condvar,
}

#[derive(Default)]
struct State {
    /// Every candidate before this one has made its claims.
    front: usize,
    /// Candidates after `front` that have none to make.
    passed: BTreeSet<usize>,
    latest: FxHashMap<String, Ending>,
}

/// A candidate's place in the queue. Dropping it lets the next one claim.
pub struct Turn<'a> {
    claims: &'a Claims,
    index: usize,
}

/// The right to work on a recording once its earlier copies are done.
pub struct Claim {
    earlier: Option<Ending>,
    own: Ending,
}

impl Claims {
    /// Must be called once for each index from 0.
    pub fn turn(&self, index: usize) -> Turn<'_> {
        Turn {
            claims: self,
            index,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    /// Waits until every earlier candidate's fingerprints are known.
    pub fn claim(&self, id: &str) -> Claim {
        let Claims { advanced, .. } = self.claims;
        let state = advanced.wait_while(self.claims.state(), |state| state.front < self.index);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let own = Ending::default();
        Claim {
            earlier: state.latest.insert(id.to_owned(), own.clone()),
            own,
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let state = &mut *self.claims.state();
        state.passed.insert(self.index);
        while state.passed.remove(&state.front) {
            state.front += 1;
        }
        self.claims.advanced.notify_all();
    }
}

impl Claim {
    pub fn is_copy(&self) -> bool {
        self.earlier.is_some()
    }

    /// Waits for the earlier copies, and gives the first that is in the dataset.
    pub fn original(&self) -> Option<PathBuf> {
        self.earlier.as_ref()?.wait().clone()
    }

    pub fn succeed(self, path: PathBuf) {
        _ = self.own.set(self.original().or(Some(path)));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        _ = self.own.set(self.original());
    }
}
