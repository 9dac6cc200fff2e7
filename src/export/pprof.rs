//! pprof's gzipped `profile.proto`, with a sample for each calling context and source line.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::protobuf::Message;
use super::stacks::ChosenStacks;
use super::{Request, stacks};
use crate::dataset::read::Numbering;
use crate::error::Result;
use crate::profile::{Binary, Detail, Function, Text, Unit};

const ESTIMATES: &str = "In samples tagged lines=estimated, a function's lines and inlined calls \
                         are shared out among its callers";

/// Field numbers, by message.
mod field {
    /// Of a mapping, a location and a function.
    pub const ID: u64 = 1;
    pub const PROFILE_SAMPLE_TYPE: u64 = 1;
    pub const PROFILE_SAMPLE: u64 = 2;
    pub const PROFILE_MAPPING: u64 = 3;
    pub const PROFILE_LOCATION: u64 = 4;
    pub const PROFILE_FUNCTION: u64 = 5;
    pub const PROFILE_STRING: u64 = 6;
    pub const PROFILE_COMMENT: u64 = 13;
    pub const PROFILE_DEFAULT_SAMPLE_TYPE: u64 = 14;
    pub const VALUE_TYPE_NAME: u64 = 1;
    pub const VALUE_TYPE_UNIT: u64 = 2;
    pub const SAMPLE_LOCATIONS: u64 = 1;
    pub const SAMPLE_VALUES: u64 = 2;
    pub const SAMPLE_LABEL: u64 = 3;
    pub const LABEL_KEY: u64 = 1;
    pub const LABEL_TEXT: u64 = 2;
    pub const MAPPING_FILENAME: u64 = 5;
    pub const MAPPING_BUILD_ID: u64 = 6;
    pub const MAPPING_HAS_FUNCTIONS: u64 = 7;
    pub const MAPPING_HAS_FILENAMES: u64 = 8;
    pub const MAPPING_HAS_LINE_NUMBERS: u64 = 9;
    pub const MAPPING_HAS_INLINE_FRAMES: u64 = 10;
    pub const LOCATION_MAPPING: u64 = 2;
    pub const LOCATION_LINE: u64 = 4;
    pub const LINE_FUNCTION: u64 = 1;
    pub const LINE_NUMBER: u64 = 2;
    pub const FUNCTION_NAME: u64 = 2;
    pub const FUNCTION_FILENAME: u64 = 4;
    pub const FUNCTION_START_LINE: u64 = 5;
}

/// Writes the fields of the profile as they come.
struct Writer<'a> {
    out: BufWriter<GzEncoder<&'a mut dyn Write>>,
    stacks: &'a ChosenStacks,
    strings: Numbering<String>,
    /// A function, and a position in it.
    locations: Numbering<(Function, usize)>,
}

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let writer = Writer {
        out: BufWriter::new(GzEncoder::new(out, Compression::default())),
        stacks: &stacks::read(request, Detail::Lines)?,
        strings: Numbering::default(),
        locations: Numbering::default(),
    };
    writer.profile().map_err(|cause| request.write_error(cause))
}

impl Writer<'_> {
    fn profile(mut self) -> io::Result<()> {
        self.string("");
        let weight = match self.stacks.unit {
            Unit::Nanoseconds => ("time", "nanoseconds"),
            unit => (unit.name(), "count"),
        };
        for (name, unit) in [weight, ("calls", "count")] {
            let value_type = Message::new()
                .int(field::VALUE_TYPE_NAME, self.string(name))
                .int(field::VALUE_TYPE_UNIT, self.string(unit));
            self.put(field::PROFILE_SAMPLE_TYPE, value_type)?;
        }
        let mut ending =
            Message::new().int(field::PROFILE_DEFAULT_SAMPLE_TYPE, self.string(weight.0));
        let estimates = self.samples()?.then_some(ESTIMATES);
        for comment in self.stacks.comment.as_deref().into_iter().chain(estimates) {
            ending = ending.int(field::PROFILE_COMMENT, self.string(comment));
        }
        self.locations()?;
        for text in std::mem::take(&mut self.strings).values() {
            self.put(field::PROFILE_STRING, text)?;
        }
        self.out.write_all(ending.as_ref())?;
        self.out.into_inner()?.try_finish()
    }

    /// Tells whether any is an estimate.
    fn samples(&mut self) -> io::Result<bool> {
        let ChosenStacks { tree, inlining, .. } = self.stacks;
        // For each node, the location in its caller.
        let call_site = |node: usize| {
            let caller = *tree.frame(tree.nodes[node].parent)?;
            Some(
                self.locations
                    .number((caller, inlining.call_site(tree, node))),
            )
        };
        let call_sites = Vec::from_iter((0..tree.nodes.len()).map(call_site));
        let label = Message::new()
            .int(field::LABEL_KEY, self.string("lines"))
            .int(field::LABEL_TEXT, self.string("estimated"));

        // A context's calls go with its weight if that has no line, and else make a sample.
        let mut calls = Vec::from_iter(tree.nodes.iter().map(|node| node.counts.calls));
        let mut sample = |node: usize, position: usize, values: [u64; 2], is_estimate: bool| {
            let leaf = tree
                .frame(node)
                .map(|&it| self.locations.number((it, position)));
            let callers = tree.path(node).filter_map(|node| call_sites[node]);
            let mut sample = Message::new()
                .packed(
                    field::SAMPLE_LOCATIONS,
                    leaf.into_iter().chain(callers).map(id),
                )
                .packed(field::SAMPLE_VALUES, values);
            if is_estimate {
                sample = sample.bytes(field::SAMPLE_LABEL, &label);
            }
            self.put(field::PROFILE_SAMPLE, sample)
        };
        let shares = inlining.shares(tree);
        for share in &shares {
            let calls = match share.position {
                0 if !share.is_estimate => std::mem::take(&mut calls[share.node]),
                _ => 0,
            };
            sample(
                share.node,
                share.position,
                [share.weight, calls],
                share.is_estimate,
            )?;
        }
        for (node, &calls) in calls.iter().enumerate().filter(|(_, calls)| **calls > 0) {
            sample(node, 0, [0, calls], false)?;
        }
        Ok(shares.iter().any(|share| share.is_estimate))
    }

    /// Also their functions and mappings.
    fn locations(&mut self) -> io::Result<()> {
        let ChosenStacks {
            names, inlining, ..
        } = self.stacks;
        let text = |text: Option<Text>| text.map_or("", |text| names.text(text));
        let mut locations = Vec::from_iter(
            std::mem::take(&mut self.locations)
                .into_values()
                .into_iter()
                .enumerate(),
        );
        // pprof takes the first mapping for the main program.
        locations.sort_by_key(|(_, (function, _))| {
            let dso = text(function.binary.dso);
            dso.contains(".so") || !dso.starts_with('/')
        });
        let mut binaries = Numbering::<Binary>::default();
        // pprof has a function for each name and file. `-list` begins at its first line.
        let (mut functions, mut first_lines) = (Numbering::default(), Vec::new());
        for (number, (function, position)) in locations {
            let mut location = Message::new().int(field::ID, id(number)).int(
                field::LOCATION_MAPPING,
                id(binaries.number(function.binary)),
            );
            for frame in inlining.positions[position].iter().rev() {
                let name = match frame.inlined {
                    Some(symbol) => self.string(names.text(symbol)),
                    None => self.string(&names.function_name(function)),
                };
                let file = self.string(text(frame.at.map(|at| at.file)));
                let (number, line) = (
                    functions.number((name, file)),
                    frame.at.map_or(0, |at| at.line),
                );
                first_lines.resize(functions.values().len(), 0);
                if line > 0 && !(1..line).contains(&first_lines[number]) {
                    first_lines[number] = line;
                }
                let line = Message::new()
                    .int(field::LINE_FUNCTION, id(number))
                    .int(field::LINE_NUMBER, line.into());
                location = location.bytes(field::LOCATION_LINE, line);
            }
            self.put(field::PROFILE_LOCATION, location)?;
        }
        for (number, &(name, file)) in functions.values().iter().enumerate() {
            let function = Message::new()
                .int(field::ID, id(number))
                .int(field::FUNCTION_NAME, name)
                .int(field::FUNCTION_FILENAME, file)
                .int(field::FUNCTION_START_LINE, first_lines[number].into());
            self.put(field::PROFILE_FUNCTION, function)?;
        }
        for (number, binary) in binaries.values().iter().enumerate() {
            let mapping = Message::new()
                .int(field::ID, id(number))
                .int(field::MAPPING_FILENAME, self.string(text(binary.dso)))
                .int(field::MAPPING_BUILD_ID, self.string(text(binary.build_id)))
                // Or else pprof would look for the binary, to ask it.
                .int(field::MAPPING_HAS_FUNCTIONS, true.into())
                .int(field::MAPPING_HAS_FILENAMES, true.into())
                .int(field::MAPPING_HAS_LINE_NUMBERS, true.into())
                .int(field::MAPPING_HAS_INLINE_FRAMES, true.into());
            self.put(field::PROFILE_MAPPING, mapping)?;
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.number(text.to_owned()) as u64
    }

    fn put(&mut self, field: u64, value: impl AsRef<[u8]>) -> io::Result<()> {
        self.out
            .write_all(Message::new().bytes(field, value).as_ref())
    }
}

/// ID 0 is reserved.
fn id(number: usize) -> u64 {
    number as u64 + 1
}
