//! A channel for threads that hold a permit. One that waits passes its permit on, and does not
//! run again until it has both a reason and a permit.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard};

use super::permits::{Permits, Sleeper, Turn};

pub struct Sender<T>(Arc<Channel<T>>);

pub struct Receiver<T>(Arc<Channel<T>>);

struct Channel<T> {
    permits: Permits,
    capacity: usize,
    receivers_turn: Turn,
    state: Mutex<State<T>>,
}

struct State<T> {
    items: VecDeque<T>,
    /// Receivers that wait, or that were woken and have yet to run. Each makes room for an item.
    expecting: usize,
    receivers: usize,
    has_sender: bool,
    sleeping_senders: Vec<Sleeper>,
    sleeping_receivers: Vec<Sleeper>,
}

/// What is sent makes further work, so its receiver goes before threads that start new work.
pub fn bounded<T>(capacity: usize, permits: &Permits) -> (Sender<T>, Receiver<T>) {
    with_turn(capacity, Turn::First, permits)
}

pub(super) fn with_turn<T>(
    capacity: usize,
    receivers_turn: Turn,
    permits: &Permits,
) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel {
        permits: permits.clone(),
        capacity,
        receivers_turn,
        state: Mutex::new(State {
            items: VecDeque::new(),
            expecting: 0,
            receivers: 1,
            has_sender: true,
            sleeping_senders: Vec::new(),
            sleeping_receivers: Vec::new(),
        }),
    });
    (Sender(channel.clone()), Receiver(channel))
}

type Guard<'a, T> = MutexGuard<'a, State<T>>;

impl<T> Channel<T> {
    fn state(&self) -> Guard<'_, T> {
        self.state.lock().expect("no thread panics with the lock")
    }

    fn sleep<'a>(
        &'a self,
        mut state: Guard<'a, T>,
        among: fn(&mut State<T>) -> &mut Vec<Sleeper>,
    ) -> Guard<'a, T> {
        let sleeper = Sleeper::this_thread();
        among(&mut state).push(sleeper.clone());
        drop(state);
        self.permits.sleep(&sleeper);
        self.state()
    }

    fn wake(&self, sleepers: impl IntoIterator<Item = Sleeper>, turn: Turn) {
        (sleepers.into_iter()).for_each(|sleeper| self.permits.wake(sleeper, turn));
    }
}

impl<T> Sender<T> {
    /// Breaks if no receiver is left.
    pub fn send(&self, item: T) -> ControlFlow<()> {
        let (channel, mut state) = (&self.0, self.0.state());
        while state.receivers > 0
            && state.items.len() >= channel.capacity.saturating_add(state.expecting)
        {
            state = channel.sleep(state, |state| &mut state.sleeping_senders);
        }
        if state.receivers == 0 {
            return ControlFlow::Break(());
        }
        state.items.push_back(item);
        let receiver = state.sleeping_receivers.pop();
        drop(state);
        channel.wake(receiver, channel.receivers_turn);
        ControlFlow::Continue(())
    }

    pub(super) fn is_awaited(&self) -> bool {
        let state = self.0.state();
        state.expecting > state.items.len()
    }
}

impl<T> Receiver<T> {
    pub fn is_empty(&self) -> bool {
        self.0.state().items.is_empty()
    }
}

/// Ends once the sender is gone.
impl<T> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let (channel, mut state) = (&self.0, self.0.state());
        state.expecting += 1;
        channel.wake(state.sleeping_senders.pop(), Turn::First);
        while state.items.is_empty() && state.has_sender {
            state = channel.sleep(state, |state| &mut state.sleeping_receivers);
        }
        state.expecting -= 1;
        state.items.pop_front()
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.0.state().receivers += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.has_sender = false;
        self.0
            .wake(state.sleeping_receivers.drain(..), self.0.receivers_turn);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.receivers -= 1;
        if state.receivers == 0 {
            self.0.wake(state.sleeping_senders.drain(..), Turn::First);
            // An item may be the receiver that another sender waits for.
            let unread = std::mem::take(&mut state.items);
            drop(state);
            drop(unread);
        }
    }
}
