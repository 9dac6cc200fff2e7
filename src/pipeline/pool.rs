//! Things that are costly to make, which tasks borrow in turn.

use std::sync::{Mutex, MutexGuard};

pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock().expect("no thread panics with the lock")
    }

    pub fn take(&self) -> Option<T> {
        self.lock().pop()
    }

    pub fn give(&self, thing: T) {
        self.lock().push(thing);
    }

    pub fn lend<R>(&self, new: impl FnOnce() -> T, borrower: impl FnOnce(&mut T) -> R) -> R {
        let mut thing = self.take().unwrap_or_else(new);
        let result = borrower(&mut thing);
        self.give(thing);
        result
    }
}
