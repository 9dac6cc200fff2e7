//! Keeps the running threads of all pools, and of all recordings, within `--jobs`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::Scope;

use super::cores::{Allowed, Core, Thread};

#[derive(Clone)]
pub struct Permits(Arc<Mutex<State>>);

struct State {
    free: usize,
    /// Each with the core on which it began to run.
    holders: Vec<(Thread, Core)>,
    /// Those that lack only a permit.
    ready: VecDeque<Sleeper>,
}

pub struct Permit<'a>(&'a Permits);

/// A thread that waits, and the permit's arrival.
#[derive(Clone)]
pub(super) struct Sleeper(Thread, Arc<OnceLock<Option<Allowed>>>);

/// Where a thread joins those that are ready.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    First,
    Last,
}

impl Sleeper {
    pub fn this_thread() -> Self {
        Self(Thread::current(), Arc::default())
    }
}

impl Permits {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            free: count,
            holders: Vec::new(),
            ready: VecDeque::new(),
        })))
    }

    /// The thread must not have one.
    pub fn acquire(&self) -> Permit<'_> {
        let sleeper = Sleeper::this_thread();
        self.wake(sleeper.clone(), Turn::Last);
        self.wait(&sleeper);
        Permit(self)
    }

    /// Runs `work` with a permit, which is given back before its threads are awaited.
    pub fn scope<'env, T>(
        &self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    ) -> T {
        std::thread::scope(|scope| {
            let _permit = self.acquire();
            work(scope)
        })
    }

    /// Does without this thread's permit until it is woken and has its turn.
    pub(super) fn sleep(&self, sleeper: &Sleeper) {
        self.release(sleeper.0);
        self.wait(sleeper);
    }

    pub(super) fn wake(&self, sleeper: Sleeper, turn: Turn) {
        let mut state = self.state();
        match turn {
            Turn::First => state.ready.push_front(sleeper),
            Turn::Last => state.ready.push_back(sleeper),
        }
        hand_over(state);
    }

    /// Lets those that are ready go before this thread.
    pub fn give_way(&self) {
        if !self.state().ready.is_empty() {
            let sleeper = Sleeper::this_thread();
            self.wake(sleeper.clone(), Turn::Last);
            self.sleep(&sleeper);
        }
    }

    fn release(&self, thread: Thread) {
        let mut state = self.state();
        state.holders.retain(|(holder, _)| *holder != thread);
        state.free += 1;
        hand_over(state);
    }

    fn wait(&self, Sleeper(thread, arrival): &Sleeper) {
        if let Some(allowed) = arrival.wait() {
            thread.allow(allowed);
        }
        self.state().holders.push((*thread, Core::current()));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no thread panics with the lock")
    }
}

fn hand_over(mut state: MutexGuard<'_, State>) {
    if state.free > 0
        && let Some(Sleeper(thread, arrival)) = state.ready.pop_front()
    {
        state.free -= 1;
        let busy: Vec<_> = state.holders.iter().map(|(_, core)| *core).collect();
        drop(state);
        _ = arrival.set(thread.keep_off(&busy));
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.release(Thread::current());
    }
}
