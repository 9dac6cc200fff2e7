//! Joins the stages that turn one recording into its Parquet files.

use std::sync::atomic::Ordering;

use super::encoders::Encoders;
use super::engine::{Engine, Watcher};
use super::headroom;
use super::sequencer::Sequencer;
use super::threads::{Pool, Receiver, bounded};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::recording::Recording;
use crate::schema::Table;
use crate::synth::StackIds;
use crate::table::{BinaryRow, Destination, Encoded, Files, Source};

/// What became of a recording.
#[derive(Clone, Debug, Default)]
pub struct Converted {
    pub instructions: u64,
    /// Branch rows that pass the filters, written or not.
    pub branches: u64,
    pub samples: u64,
    pub gaps: u64,
    pub decoded_bytes: u64,
    pub undecoded_bytes: u64,
    /// Most undecoded trace first.
    pub missing_binaries: Vec<MissingBinary>,
    pub binaries: Vec<BinaryRow>,
    /// Each table, in the order of `Table::ALL`, and its number of files.
    pub parts: Vec<(Table, usize)>,
}

/// A binary that would mend some gaps, had the right file been found.
#[derive(Clone, Debug)]
pub struct MissingBinary {
    pub dso: String,
    pub build_id: Option<String>,
    pub gaps: u64,
    pub bytes: u64,
}

impl Engine {
    /// Writes every table of `recording`, whose fingerprint is `id`. After an error the files
    /// that `destination` was asked for are the caller's to remove.
    pub fn convert(
        &self,
        recording: &Recording,
        id: &str,
        destination: Destination<'_>,
        watcher: Watcher<'_>,
    ) -> Result<Converted> {
        let ids = self
            .settings
            .period()
            .map(|_| StackIds::new())
            .transpose()?;
        let ids = ids.as_ref();
        self.with_recording(recording, |synth, memory| {
            let mut files = None;
            let converted = self.permits.scope(|scope| {
                let (to_writer, tasks) = bounded(self.jobs + 4, &self.permits);
                let files = &mut files;
                scope.spawn(move || {
                    let _permit = self.permits.acquire();
                    *files = Some(
                        self.timings
                            .measure(Stage::Write, || self.write(tasks, destination)),
                    );
                });
                let encoders = Encoders {
                    engine: self,
                    source: Source { id, synth },
                    pool: Pool::new(scope, &self.permits, self.jobs).without_queue(),
                    to_writer,
                };
                let mut sequencer = Sequencer::new(&encoders);
                self.timings.measure(Stage::Sequence, || {
                    let decoded = self.decode(scope, synth, memory, true, watcher, |counted| {
                        sequencer.take(counted)
                    })?;
                    let flushed = decoded.is_continue() && sequencer.flush().is_continue();
                    let mut totals = sequencer.totals();
                    // Only the writer's failure breaks anything off, and that is reported below.
                    let running_totals = std::mem::take(&mut sequencer.running_totals);
                    if flushed {
                        let pool = Pool::new(scope, &self.permits, self.jobs);
                        let binaries = encoders
                            .summarise(&pool, running_totals, ids, || sequencer.flush_branches());
                        totals.binaries = (binaries.continue_value().into_iter().flatten())
                            .map(|id| BinaryRow::of(synth.code().binary(id)))
                            .collect();
                    }
                    Ok::<_, Error>(totals)
                })
            })?;
            let files = files.expect("the scope passes a writer's panic on")?;
            let parts = self.timings.measure(Stage::Write, || files.finish(ids))?;
            Ok(Converted { parts, ..converted })
        })
    }

    fn write<'a>(
        &self,
        tasks: Receiver<Receiver<Result<Encoded>>>,
        destination: Destination<'a>,
    ) -> Result<Files<'a>> {
        let mut files = Files::new(destination)?;
        if self.prepares_memory.swap(false, Ordering::Relaxed) {
            let is_idle = || {
                self.permits.give_way();
                tasks.is_empty()
            };
            (self.timings).measure(Stage::Prepare, || headroom::prepare(is_idle));
        }
        tasks.flatten().try_for_each(|group| files.append(group?))?;
        Ok(files)
    }
}
