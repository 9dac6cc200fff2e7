//! Keeps the busy threads to `--jobs`, and times their work.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, TrySendError, bounded, select};

use super::stop::{Flow, Stop};
use super::timings::{Chain, Stage, Timings, thread_time};

/// A bounded channel that holds one message for each thing in use, and so limits their number.
pub(super) struct Limit(Sender<()>, Receiver<()>);

pub(super) struct InUse<'a>(&'a Limit);

impl Limit {
    pub fn new(limit: usize) -> Self {
        let (sender, receiver) = bounded(limit);
        Self(sender, receiver)
    }

    pub fn try_take(&self) -> Option<InUse<'_>> {
        self.0.try_send(()).is_ok().then(|| InUse(self))
    }

    /// Gives up once the sender of `hang_up` is dropped.
    pub fn take_unless(&self, hang_up: &Receiver<()>) -> Flow<InUse<'_>> {
        select! {
            send(self.0, ()) -> _ => Ok(InUse(self)),
            recv(hang_up) -> _ => Err(Stop::Disconnected),
        }
    }

    pub fn take(&self) -> InUse<'_> {
        self.0.send(()).expect("the limit holds the receiver");
        InUse(self)
    }
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        _ = self.0.1.recv();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Jobs<'a> {
    pub busy: &'a Limit,
    pub timings: &'a Timings,
}

/// A message, with the chain of work that made it.
pub(super) type Timed<T> = (T, Chain);

/// A thread at work. It counts as busy, except while it waits through one of these methods.
pub(super) struct Job<'a> {
    jobs: Jobs<'a>,
    stage: Stage,
    busy: Option<InUse<'a>>,
    chain: Chain,
    /// The thread's processor time when `chain` was last brought up to date.
    since: Duration,
}

impl<'a> Jobs<'a> {
    /// Waits until fewer than `--jobs` threads are busy. The work depends on the chain `after`.
    pub fn start(self, stage: Stage, after: Chain) -> Job<'a> {
        Job {
            jobs: self,
            stage,
            busy: Some(self.busy.take()),
            chain: after,
            since: thread_time(),
        }
    }
}

impl<'a> Job<'a> {
    pub fn chain(&mut self) -> Chain {
        let now = thread_time();
        let spent = now - std::mem::replace(&mut self.since, now);
        self.chain.0 += spent;
        self.jobs.timings.add(self.stage, spent, self.chain);
        self.chain
    }

    /// The work from now on is another stage's.
    pub fn turn_to(&mut self, stage: Stage) {
        self.chain();
        self.stage = stage;
    }

    /// The work from now on depends on another chain too.
    pub fn follow(&mut self, other: Chain) {
        self.chain = self.chain().max(other);
    }

    pub fn wait<T>(&mut self, blocking: impl FnOnce() -> T) -> T {
        self.busy = None;
        let result = blocking();
        self.busy = Some(self.jobs.busy.take());
        result
    }

    pub fn send<T>(&mut self, channel: &Sender<T>, message: T) -> Flow {
        if let Err(TrySendError::Full(message) | TrySendError::Disconnected(message)) =
            channel.try_send(message)
        {
            self.wait(|| channel.send(message))?;
        }
        Ok(())
    }

    pub fn receive<T>(&mut self, channel: &Receiver<T>) -> Flow<T> {
        match channel.try_recv() {
            Ok(message) => Ok(message),
            Err(TryRecvError::Empty) => Ok(self.wait(|| channel.recv())?),
            Err(TryRecvError::Disconnected) => Ok(channel.recv()?),
        }
    }

    pub fn send_timed<T>(&mut self, channel: &Sender<Timed<T>>, message: T) -> Flow {
        let chain = self.chain();
        self.send(channel, (message, chain))
    }

    pub fn receive_timed<T>(&mut self, channel: &Receiver<Timed<T>>) -> Flow<T> {
        let (message, chain) = self.receive(channel)?;
        self.follow(chain);
        Ok(message)
    }

    /// Ends the work for now. Any thread may go on with it.
    pub fn suspend(self) -> impl FnOnce() -> Self + Send {
        let (jobs, stage, chain) = (self.jobs, self.stage, self.finish());
        move || jobs.start(stage, chain)
    }

    /// Ends the work, and gives its chain.
    pub fn finish(mut self) -> Chain {
        self.chain()
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.chain();
    }
}
