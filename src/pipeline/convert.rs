//! Joins the stages that turn one recording into its Parquet files.

use super::converted::Converted;
use super::distrust::distrust;
use super::engine::Engine;
use super::jobs::Job;
use super::prepare::Prepared;
use super::row_groups::RowGroups;
use super::sequence::Watcher;
use super::start::{Started, start};
use super::stop::{Flow, Stop};
use super::summarise::summarise;
use super::symbols::EarlyNames;
use super::tables::Tables;
use super::threads::Threads;
use super::timings::Stage;
use super::write::{write, writer_channel};
use crate::error::{Error, Result};
use crate::flow::TimeSource;
use crate::parallel::join;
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
        let mut prepared = Prepared::new(self, recording)?;
        loop {
            match write_tables(&prepared, id, destination, watcher) {
                Ok(converted) => return Ok(converted),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Contradicted) => distrust(&mut prepared, &|| watcher(0))?,
                Err(Stop::Disconnected) => unreachable!("only a panic or the writer disconnects"),
            }
        }
    }
}

fn write_tables(
    prepared: &Prepared<'_>,
    id: &str,
    destination: Destination<'_>,
    watcher: Watcher<'_>,
) -> Flow<Converted> {
    let (engine, synth, chain) = (prepared.engine, &prepared.context(), prepared.chain);
    let stack_ids = engine.settings.period().map(|_| StackIds::default());
    let (source, jobs) = (Source { id, synth }, engine.job_starter());
    let (converted, (files, chain)) = std::thread::scope(|scope| {
        let input = &prepared.recording.name;
        let threads = Threads { scope, input };
        let started = start(prepared, threads, synth, true)?;
        let (to_writer, from_sequencer) = writer_channel(engine.jobs + SMALL_TASKS_AHEAD);
        let writer = threads.spawn("writer", move || {
            write(from_sequencer, destination, jobs, chain)
        })?;
        let tables = Tables {
            source,
            stack_ids: stack_ids.as_ref(),
            workers: started.workers.clone(),
            writer: to_writer,
        };
        let job = jobs.start(Stage::Sequence, chain);
        Ok::<_, Error>((sequence_tables(started, tables, watcher, job), join(writer)))
    })?;
    let (files, _job) = (files?, jobs.start(Stage::Write, chain));
    if let Err(Stop::Contradicted) = converted {
        // The next attempt may have fewer parts.
        files.discard()?;
        return converted;
    }
    let converted = converted?;
    let parts = files.finish(stack_ids.as_ref())?;
    Ok(Converted { parts, ..converted })
}

/// Dropping `tables` at the end is what lets the other stages end.
fn sequence_tables(
    started: Started<'_, '_>,
    tables: Tables<'_, '_>,
    watcher: Watcher<'_>,
    mut job: Job<'_>,
) -> Flow<Converted> {
    let (code, mut groups) = (tables.source.synth.code(), RowGroups::new(&tables));
    let mut names = EarlyNames::default();
    let mut totals = started.sequence(watcher, &mut job, |batch, totals, job| {
        match batch.0.decoded.contradicted.is_empty() {
            true => {
                names.add(&batch.0, &tables, job)?;
                groups.add(batch, totals, job)
            }
            false => Err(Stop::Contradicted),
        }
    })?;
    groups.finish(&mut totals, &mut job)?;
    let converted = Converted::new(&totals, code);
    let binaries = summarise(&tables, totals, &mut job)?;
    let rows = (binaries.iter()).map(|&(id, count)| (BinaryRow::of(code.binary(id)), count));
    Ok(Converted {
        samples: groups.samples_written,
        has_fragment_times: tables.source.synth.decode.time_source == TimeSource::AuxRecord,
        binaries: rows.clone().map(|(row, _)| row).collect(),
        unverified: (rows.filter(|(row, count)| !row.verified && *count > 0))
            .map(|(row, count)| (row.dso, count))
            .collect(),
        ..converted
    })
}
