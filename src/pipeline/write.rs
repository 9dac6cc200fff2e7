//! The writer: appends row groups to the files, in the order in which their tasks were started.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::jobs::{Job, Jobs, Timed};
use super::stop::{Flow, Stop};
use super::timings::{Chain, Stage};
use crate::error::Result;
use crate::table::{Destination, Encoded, Files};

/// The row groups of one task.
pub(super) type Groups = Receiver<Timed<Result<Encoded>>>;

/// One end of the channel from the sequencer to the writer.
pub(super) struct WriterEnd<T> {
    tasks: T,
    has_ended: Arc<AtomicBool>,
}

pub(super) type ToWriter = WriterEnd<Sender<Groups>>;
type FromSequencer = WriterEnd<Receiver<Groups>>;

pub(super) fn writer_channel(room: usize) -> (ToWriter, FromSequencer) {
    let (sender, receiver) = bounded(room);
    let to_writer = WriterEnd {
        tasks: sender,
        has_ended: Arc::default(),
    };
    let from_sequencer = WriterEnd {
        tasks: receiver,
        has_ended: to_writer.has_ended.clone(),
    };
    (to_writer, from_sequencer)
}

impl ToWriter {
    pub fn send(&self, groups: Groups, job: &mut Job<'_>) -> Flow {
        match self.has_ended.load(Ordering::Relaxed) {
            true => Err(Stop::Disconnected),
            false => job.send(&self.tasks, groups),
        }
    }
}

/// A task that is left in the channel would wait for ever to send its row groups. So a writer
/// that fails or panics goes on dropping tasks until the sequencer has noticed.
struct Draining(FromSequencer);

impl Drop for Draining {
    fn drop(&mut self) {
        self.0.has_ended.store(true, Ordering::Relaxed);
        self.0.tasks.iter().for_each(drop);
    }
}

/// The files are left open: to the writer, an earlier stage's failure looks like the end.
pub(super) fn write<'a>(
    sequencer: FromSequencer,
    destination: Destination<'a>,
    jobs: Jobs<'_>,
    after: Chain,
) -> Timed<Result<Files<'a>>> {
    let sequencer = Draining(sequencer);
    let mut job = jobs.start(Stage::Write, after);
    let files = Files::new(destination).and_then(|mut files| {
        while let Ok(groups) = job.receive(&sequencer.0.tasks) {
            while let Ok(group) = job.receive_timed(&groups) {
                files.append(group?)?;
            }
        }
        Ok(files)
    });
    (files, job.finish())
}
