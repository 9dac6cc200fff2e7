//! The tables that say what was recorded: streams, threads, mappings, holes and events.

use std::time::UNIX_EPOCH;

use super::source::Source;
use crate::binary::Status;
use crate::flow::{BinaryId, Event, Gap, Mark};
use crate::parquet::{Columns, Encoded, Layout, Lists};
use crate::recording::{Mapping, Moment, Space};
use crate::schema::Table;
use crate::synth::{Positioned, RunningTotals, Slice, StreamTotals, ThreadTotals};

fn put_mark<'a, T>(columns: &mut Columns<'_, 'a, Positioned<T>>, mark: impl Fn(&'a T) -> &'a Mark) {
    columns
        .put("stream", |row| row.stream)
        .put("seq", |row| row.seq)
        .put("time", |row| mark(&row.item).time)
        .put("cpu", |row| mark(&row.item).cpu)
        .put("pid", |row| mark(&row.item).pid)
        .put("tid", |row| mark(&row.item).tid);
}

pub fn gaps(source: Source<'_>, rows: &[Positioned<Gap>]) -> Encoded {
    let mut group = source.row_group(Table::Gaps, rows.len());
    let columns = &mut group.columns(rows, Layout::Each);
    put_mark(columns, |gap| &gap.mark);
    columns
        .put("reason", |row| row.item.reason.name())
        .put("ip", |row| row.item.ip)
        .put_binary("", source.synth.code(), |row| row.item.binary)
        .put("file_offset", |row| row.item.file_offset)
        .put("bytes", |row| row.item.bytes)
        .put("detail", |row| &*row.item.detail);
    group.finish()
}

pub fn events(source: Source<'_>, rows: &[Positioned<Event>]) -> Encoded {
    let mut group = source.row_group(Table::Events, rows.len());
    let columns = &mut group.columns(rows, Layout::Each);
    put_mark(columns, |event| &event.mark);
    columns
        .put("kind", |row| row.item.kind.name())
        .put("value", |row| row.item.value);
    group.finish()
}

pub fn slices(source: Source<'_>, rows: &[Slice]) -> Encoded {
    let mut group = source.row_group(Table::Slices, rows.len());
    (group.columns(rows, Layout::Each))
        .put("stream", |row| row.stream)
        .put("first_seq", |row| row.seqs.start)
        .put("last_seq", |row| row.seqs.end - 1)
        .put("pid", |row| row.pid)
        .put("tid", |row| row.tid)
        .put("thread_order", |row| row.thread_order)
        .put("order_known", |row| row.order_known)
        .put("start_instruction", |row| row.start_instruction)
        .put("instructions", |row| row.instructions);
    group.finish()
}

pub fn threads(source: Source<'_>, rows: &[ThreadTotals]) -> Encoded {
    let mut group = source.row_group(Table::Threads, rows.len());
    (group.columns(rows, Layout::Each))
        .put("pid", |row| row.pid)
        .put("tid", |row| row.tid)
        .put("comm", |row| row.comm.as_ref())
        .put("instructions", |row| row.instructions)
        .put("first_time", |row| row.first_time)
        .put("last_time", |row| row.last_time);
    group.finish()
}

pub fn streams(source: Source<'_>, rows: &[(u32, StreamTotals)]) -> Encoded {
    let recording = source.synth.recording();
    let per_cpu = recording.thread_streams.is_empty();
    let unit = |(stream, totals): &(u32, StreamTotals)| match per_cpu {
        true => recording.units.get(*stream as usize),
        false => recording
            .units
            .iter()
            .find(|unit| unit.cpu == totals.first_cpu),
    };
    let mut group = source.row_group(Table::Streams, rows.len());
    (group.columns(rows, Layout::Each))
        .put("stream", |(stream, _)| *stream)
        .put("cpu", |row| {
            unit(row).and_then(|unit| unit.cpu).filter(|_| per_cpu)
        })
        .put("tid", |(stream, _)| {
            recording
                .thread_streams
                .get(*stream as usize)
                .copied()
                .flatten()
        })
        .put("source", |row| {
            unit(row).and_then(|unit| unit.name.as_deref())
        })
        .put("trace_id", |row| unit(row).and_then(|unit| unit.trace_id))
        .put("protocol", |row| {
            unit(row).map(|unit| unit.config.protocol())
        })
        .put("configuration", |row| {
            unit(row).map(|unit| u64::from(unit.config.control_register()))
        })
        .put("instructions", |(_, totals)| totals.instructions)
        .put("branches", |(_, totals)| totals.branches)
        .put("gaps", |(_, totals)| totals.gaps)
        .put("trace_bytes", |(_, totals)| totals.bytes);
    group.finish()
}

pub fn mappings(source: Source<'_>, rows: &[(&Space, &Mapping)]) -> Encoded {
    let load_map = source.synth.load_map();
    let recording = load_map.recording;
    // The file knows the build ID where the recording does not.
    let build_id = |index: u32| match load_map.looked_for(index) {
        Some(binary) => source.synth.code().binary(binary).build_id.clone(),
        None => recording.binaries[index as usize]
            .build_id
            .as_ref()
            .map(|id| {
                id.iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect::<String>()
                    .into()
            }),
    };
    let build_ids: Vec<_> = rows
        .iter()
        .map(|(_, mapping)| build_id(mapping.binary))
        .collect();
    let time = |moment: Moment| {
        Some(moment).filter(|_| recording.timed && moment != 0 && moment != Moment::MAX)
    };
    let mut group = source.row_group(Table::Mappings, rows.len());
    group
        .columns(&build_ids, Layout::Each)
        .put("build_id", Option::as_ref);
    (group.columns(rows, Layout::Each))
        .put("pid", |(space, _)| space.pid)
        .put("start_ip", |(_, mapping)| mapping.start)
        .put("end_ip", |(_, mapping)| mapping.end)
        .put("file_offset", |(_, mapping)| mapping.offset)
        .put("dso", |(_, mapping)| {
            &recording.binaries[mapping.binary as usize].path
        })
        .put("start_time", |(_, mapping)| time(mapping.lifetime.start))
        .put("end_time", |(_, mapping)| time(mapping.lifetime.end));
    group.finish()
}

/// `binaries` are the rows of that table.
pub fn recording(
    source: Source<'_>,
    options: &str,
    running_totals: &RunningTotals,
    binaries: &[(BinaryId, u64)],
) -> Encoded {
    let recording = source.synth.recording();
    let undecoded = running_totals.total(|stream| stream.undecoded_bytes);
    let mut group = source.row_group(Table::Recordings, 1);
    group.put_constant("path", &*recording.name.to_string_lossy());
    group.put_constant("format", recording.format.name());
    group.put_constant("host", recording.host.as_deref());
    group.put_constant("kernel", recording.kernel_release.as_deref());
    group.put_constant("command_line", recording.command_line.as_deref());
    group.put_constant("options", options);
    group.put_constant("time_source", source.synth.decode.time_source.name());
    group.put_constant("tool_version", env!("CARGO_PKG_VERSION"));
    group.put_constant(
        "instructions",
        running_totals.total(|stream| stream.instructions),
    );
    group.put_constant("branches", running_totals.total(|stream| stream.branches));
    group.put_constant("gaps", running_totals.total(|stream| stream.gaps));
    group.put_constant(
        "decoded_bytes",
        running_totals
            .total(|stream| stream.bytes)
            .saturating_sub(undecoded),
    );
    group.put_constant("undecoded_bytes", undecoded);

    // The dataset fills the labels in.
    let labels: [(&str, &str); 0] = [];
    (group.elements(&labels, Layout::Each, &Lists::of([0].into_iter())))
        .put("labels.key", |label| label.0)
        .put("labels.value", |label| label.1);
    let since_1970 = recording
        .recorded_at()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let microseconds = since_1970.and_then(|time| i64::try_from(time.as_micros()).ok());
    group.put_constant("recorded_at", microseconds);
    group.put_constant("cpu_model", recording.cpu_model.as_deref());
    group.put_constant("duration", recording.duration);
    let is_unverified =
        |id| source.synth.code().binary(id).status != Status::Found { verified: true };
    let unverified = binaries.iter().filter(|(id, _)| is_unverified(*id));
    group.put_constant(
        "unverified_instructions",
        unverified.map(|(_, count)| count).sum::<u64>(),
    );
    group.finish()
}
