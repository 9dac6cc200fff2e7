//! Takes a message from one task to a later one, which leaves its thread to others until it has come.

use std::sync::{Arc, Mutex, MutexGuard};

/// Whichever of the two ends was there first.
enum First<'a, M> {
    Message(M),
    Taker(Box<dyn FnOnce(M) + Send + 'a>),
}

/// If the giver's end is dropped unused, the taker is dropped too.
pub(super) struct Handover<'a, M>(Arc<Mutex<Option<First<'a, M>>>>);

impl<'a, M> Handover<'a, M> {
    /// For the giver and the taker.
    pub fn ends() -> (Self, Self) {
        let shared = Arc::<Mutex<_>>::default();
        (Self(shared.clone()), Self(shared))
    }

    fn lock(&self) -> MutexGuard<'_, Option<First<'a, M>>> {
        self.0.lock().expect("no thread panics with the lock")
    }

    pub fn give(self, message: M) {
        self.meet(First::Message(message));
    }

    pub fn is_given(&self) -> bool {
        self.lock().is_some()
    }

    /// `taker` runs at once if the message is given, and else on the giver's thread.
    pub fn take(self, taker: impl FnOnce(M) + Send + 'a) {
        self.meet(First::Taker(Box::new(taker)));
    }

    fn meet(self, own: First<'a, M>) {
        let mut first = self.lock();
        match (first.take(), own) {
            (Some(First::Message(message)), First::Taker(taker))
            | (Some(First::Taker(taker)), First::Message(message)) => {
                drop(first);
                taker(message);
            }
            (_, own) => *first = Some(own),
        }
    }
}
