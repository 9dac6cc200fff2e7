//! A Perfetto trace: a track for each thread, and a slice for each row of `calls`.

mod min_length;
mod packet;
mod spill;
mod timeline;
mod tracks;

use std::io::Write;

pub use self::min_length::MinLength;
use self::timeline::{Call, Timeline};
use self::tracks::{Names, Thread, Tracks};
use super::function::Function;
use super::protobuf::Message;
use super::recordings::Met;
use super::selection::Selection;
use super::{Request, scratch};
use crate::dataset::read::Numbering;
use crate::dataset::read::Row;
use crate::error::{Error, Result};
use crate::schema::Table;

const COLUMNS: &[&str] = &[
    "pid",
    "tid",
    "call_id",
    "start_time",
    "end_time",
    "start_instruction",
    "total_instructions",
];

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let selection = Selection::new(request)?;
    let mut thread_names = tracks::names(request.dataset)?;
    let mut tracks = Tracks::default();
    let mut put = |packet: Message| {
        out.write_all(packet.as_ref())
            .map_err(|cause| request.write_error(cause))
    };
    let (mut met, mut current) = (Met::default(), None::<Recording>);
    let (min, mut longest) = (request.min_length, None);
    let mut is_long = |row: &Row<'_>| {
        min.is_none_or(|min| {
            let length = min.measure(row);
            longest = longest.max(length);
            length >= Some(min.length)
        })
    };
    request.dataset.scan(
        Table::Calls,
        &[
            COLUMNS,
            Function::COLUMNS,
            min.map_or(&[], MinLength::columns),
        ]
        .concat(),
        |row| {
            if met.note(row)
                && let Some(previous) =
                    current.replace(Recording::new(row, thread_names.take(row))?)
            {
                previous.write(&mut tracks, &mut put)?;
            }
            let function = Function::read(row);
            match &mut current {
                Some(current) if function.is_chosen(request, &selection) && is_long(row) => {
                    current.add(row, function)
                }
                _ => Ok(()),
            }
        },
    )?;
    met.require_all(request, "calls", "with --calls")?;
    current.map_or(Ok(()), |last| last.write(&mut tracks, &mut put))?;
    if tracks.is_empty() {
        let message = match (min.map(|min| min.unit.name()), longest) {
            (Some(unit), Some(longest)) => {
                format!("holds no call as long as --min-length. The longest has {longest} {unit}")
            }
            (Some(unit), None) if request.binary.is_none() => format!(
                "holds no call with a length in {unit}. Give --min-length in instructions, as 1000i"
            ),
            _ => "holds no call to export. Convert again with --calls, or choose another --binary"
                .to_owned(),
        };
        return Err(Error::input(request.dataset.location(), message));
    }
    Ok(())
}

/// The calls of one recording.
struct Recording {
    path: String,
    thread_names: Names,
    threads: Numbering<Thread>,
    functions: Numbering<String>,
    timeline: Timeline,
}

impl Recording {
    fn new(row: &Row<'_>, thread_names: Names) -> Result<Self> {
        Ok(Self {
            path: row.recording().path.clone(),
            thread_names,
            threads: Numbering::default(),
            functions: Numbering::default(),
            timeline: Timeline::new().map_err(scratch::error)?,
        })
    }

    fn add(&mut self, row: &Row<'_>, function: Function<'_>) -> Result<()> {
        let number = |column: &str| row.uint(column).unwrap_or(0);
        let call = Call {
            thread: self.threads.number(tracks::thread(row)) as u64,
            call_id: number("call_id"),
            name: self.functions.number(function.name()) as u64,
            start_time: number("start_time"),
            end_time: number("end_time"),
            start_instruction: number("start_instruction"),
            instructions: number("total_instructions"),
        };
        self.timeline.add(call).map_err(scratch::error)
    }

    fn write(self, tracks: &mut Tracks, put: &mut dyn FnMut(Message) -> Result<()>) -> Result<()> {
        let (tracks, descriptors) =
            tracks.add(&self.path, self.threads.values(), &self.thread_names);
        descriptors.into_iter().try_for_each(&mut *put)?;
        let mut events = self.timeline.events().map_err(scratch::error)?;
        while let Some(event) = events.next().map_err(scratch::error)? {
            let track = tracks[event.thread as usize];
            put(match event.entry {
                Some((name, instructions)) => packet::begin(
                    track,
                    event.timestamp,
                    &self.functions[name as usize],
                    instructions,
                ),
                None => packet::end(track, event.timestamp),
            })?;
        }
        Ok(())
    }
}
