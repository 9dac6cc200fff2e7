//! pprof's gzipped `profile.proto`, with a sample for each calling context.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::protobuf::Message;
use super::{Request, stacks};
use crate::dataset::read::call_tree::CallTree;
use crate::dataset::read::{Numbering, StackShares};
use crate::error::Result;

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
    pub const MAPPING_FILENAME: u64 = 5;
    pub const MAPPING_BUILD_ID: u64 = 6;
    pub const MAPPING_HAS_FUNCTIONS: u64 = 7;
    pub const LOCATION_MAPPING: u64 = 2;
    pub const LOCATION_LINE: u64 = 4;
    pub const LINE_FUNCTION: u64 = 1;
    pub const FUNCTION_NAME: u64 = 2;
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Frame {
    name: String,
    dso: String,
    build_id: String,
}

pub fn write(request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
    let tree = stacks::read(request, |function| Frame {
        name: function.name(),
        dso: function.dso.unwrap_or_default().to_owned(),
        build_id: function.build_id.unwrap_or_default().to_owned(),
    })?;
    let comment = StackShares::read(request.dataset)?.sentence();
    write_profile(&tree, comment.as_deref(), out).map_err(|cause| request.write_error(cause))
}

fn write_profile(
    tree: &CallTree<Frame>,
    comment: Option<&str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut gzip = io::BufWriter::new(GzEncoder::new(out, Compression::default()));
    let mut put = |field, value: &dyn AsRef<[u8]>| {
        gzip.write_all(Message::new().bytes(field, value).as_ref())
    };
    let mut strings = Numbering::default();
    let mut string = |text| strings.number(text) as u64;
    string("");

    for name in ["instructions", "calls"] {
        let value_type = Message::new()
            .int(field::VALUE_TYPE_NAME, string(name))
            .int(field::VALUE_TYPE_UNIT, string("count"));
        put(field::PROFILE_SAMPLE_TYPE, &value_type)?;
    }
    let mut ending = Message::new().int(field::PROFILE_DEFAULT_SAMPLE_TYPE, string("instructions"));
    if let Some(comment) = comment {
        ending = ending.int(field::PROFILE_COMMENT, string(comment));
    }

    for (frames, counts) in tree.stacks() {
        let sample = Message::new()
            .packed(field::SAMPLE_LOCATIONS, frames.map(id))
            .packed(field::SAMPLE_VALUES, [counts.instructions, counts.calls]);
        put(field::PROFILE_SAMPLE, &sample)?;
    }

    // pprof takes the first mapping for the main program.
    let mut frames = Vec::from_iter(tree.frames.values().iter().enumerate());
    frames.sort_by_key(|(_, frame)| frame.dso.contains(".so") || !frame.dso.starts_with('/'));
    let mut binaries = Numbering::default();
    for (number, frame) in frames {
        let function = Message::new()
            .int(field::ID, id(number))
            .int(field::FUNCTION_NAME, string(&frame.name));
        put(field::PROFILE_FUNCTION, &function)?;
        let binary = binaries.number((&frame.dso, &frame.build_id));
        let line = Message::new().int(field::LINE_FUNCTION, id(number));
        let location = Message::new()
            .int(field::ID, id(number))
            .int(field::LOCATION_MAPPING, id(binary))
            .bytes(field::LOCATION_LINE, line);
        put(field::PROFILE_LOCATION, &location)?;
    }
    for (number, (dso, build_id)) in binaries.values().iter().enumerate() {
        let mapping = Message::new()
            .int(field::ID, id(number))
            .int(field::MAPPING_FILENAME, string(dso))
            .int(field::MAPPING_BUILD_ID, string(build_id))
            .int(field::MAPPING_HAS_FUNCTIONS, true.into());
        put(field::PROFILE_MAPPING, &mapping)?;
    }
    for text in strings.values() {
        put(field::PROFILE_STRING, text)?;
    }
    gzip.write_all(ending.as_ref())?;
    gzip.into_inner()?.try_finish()
}

/// ID 0 is reserved.
fn id(number: usize) -> u64 {
    number as u64 + 1
}
