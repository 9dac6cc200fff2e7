//! Joins the stages that turn one recording into its Parquet files.

use super::converted::Converted;
use super::encode::Encoders;
use super::engine::Engine;
use super::jobs::Job;
use super::row_groups::RowGroups;
use super::sequence::Watcher;
use super::start::{Started, start};
use super::stop::{Flow, Stop};
use super::summarise::summarise;
use super::synthesize::Synthesizer;
use super::tables::Tables;
use super::threads::{Threads, join};
use super::timings::Stage;
use super::write::{FromSequencer, write, writer_channel};
use crate::error::Result;
use crate::flow::TimeSource;
use crate::recording::Recording;
use crate::synth::StackIds;
use crate::table::{BinaryRow, Destination, Source};

/// The summary tables make many small tasks, which should not wait behind a long one.
const SMALL_TASKS_AHEAD: usize = 12;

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
        let stack_ids = self.settings.period().map(|_| StackIds::new());
        let (stack_ids, jobs) = (stack_ids.transpose()?, self.job_starter());
        self.with_recording(recording, |synth, known_code, chain| {
            let source = Source { id, synth };
            let synthesizer = Synthesizer {
                source,
                summarises: true,
                stack_ids: stack_ids.as_ref(),
                jobs,
            };
            let (converted, (files, chain)) = std::thread::scope(|scope| {
                let input = &recording.name;
                let threads = Threads { scope, input };
                let (started, synthesizers) = start(self, threads, known_code, synthesizer, chain)?;
                let (to_writer, tasks) = writer_channel(self.jobs + SMALL_TASKS_AHEAD);
                let writer = threads.spawn("writer", move || {
                    let tasks = FromSequencer::new(tasks);
                    let mut job = jobs.start(Stage::Write, chain);
                    (write(&tasks, destination, &mut job), job.finish())
                })?;
                let tables = Tables {
                    source,
                    jobs: self.jobs,
                    synthesizers,
                    encoders: Encoders::new(threads, self.jobs, jobs),
                    writer: to_writer,
                };
                let converted =
                    sequence_tables(started, tables, watcher, jobs.start(Stage::Sequence, chain));
                Result::Ok((converted, join(writer)))
            })?;
            let (files, converted) = match (files?, converted) {
                (files, Ok(converted)) => (files, converted),
                (_, Err(Stop::Failed(error))) => return Err(error),
                (_, Err(Stop::Disconnected)) => {
                    unreachable!("only a panic or the writer disconnects")
                }
            };
            let _job = jobs.start(Stage::Write, chain);
            let parts = files.finish(stack_ids.as_ref())?;
            Ok(Converted { parts, ..converted })
        })
    }
}

/// Dropping `tables` at the end is what lets the other stages end.
fn sequence_tables(
    started: Started<'_>,
    tables: Tables<'_, '_>,
    watcher: Watcher<'_>,
    mut job: Job<'_>,
) -> Flow<Converted> {
    let (code, mut groups) = (tables.source.synth.code(), RowGroups::new(&tables));
    let mut totals = started.sequence(watcher, &mut job, |batch, totals, job| {
        groups.add(batch, totals, job)
    })?;
    groups.finish(&mut totals, &mut job)?;
    let converted = Converted::new(&totals, code);
    let binaries = summarise(&tables, totals, &mut job)?;
    Ok(Converted {
        samples: groups.samples_written,
        has_fragment_times: tables.source.synth.decode.time_source == TimeSource::AuxRecord,
        binaries: (binaries
            .into_iter()
            .map(|id| BinaryRow::of(code.binary(id))))
        .collect(),
        ..converted
    })
}
