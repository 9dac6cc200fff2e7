//! The writer: appends row groups to the files, in the order in which their tasks were started.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::jobs::{Job, Timed};
use super::stop::{Flow, Stop};
use crate::error::Result;
use crate::table::{Destination, Encoded, Files};

/// The row groups of one task.
pub(super) type Groups = Receiver<Timed<Result<Encoded>>>;

pub(super) struct ToWriter {
    tasks: Sender<Groups>,
    has_ended: Arc<AtomicBool>,
}

pub(super) struct FromSequencer {
    tasks: Receiver<Groups>,
    has_ended: Arc<AtomicBool>,
}

/// What becomes a `FromSequencer` once the writer's thread runs.
pub(super) struct Unstarted(Receiver<Groups>, Arc<AtomicBool>);

impl FromSequencer {
    pub fn new(Unstarted(tasks, has_ended): Unstarted) -> Self {
        Self { tasks, has_ended }
    }
}

pub(super) fn writer_channel(room: usize) -> (ToWriter, Unstarted) {
    let ((sender, tasks), has_ended) = (bounded(room), Arc::<AtomicBool>::default());
    let to_writer = ToWriter {
        tasks: sender,
        has_ended: has_ended.clone(),
    };
    (to_writer, Unstarted(tasks, has_ended))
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
/// that fails goes on dropping tasks until the sequencer has noticed.
impl Drop for FromSequencer {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::Relaxed);
        self.tasks.iter().for_each(drop);
    }
}

/// The files are left open: to the writer, an earlier stage's failure looks like the end.
pub(super) fn write<'a>(
    sequencer: &FromSequencer,
    destination: Destination<'a>,
    job: &mut Job<'_>,
) -> Result<Files<'a>> {
    let mut files = Files::new(destination)?;
    while let Ok(groups) = job.receive(&sequencer.tasks) {
        while let Ok(group) = job.receive_timed(&groups) {
            files.append(group?)?;
        }
    }
    Ok(files)
}
