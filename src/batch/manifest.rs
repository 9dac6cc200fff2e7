//! What a run learnt of an input, so that the next need not read it.
//!
//! A note never overrules the dataset: it counts only while the input is unchanged and the
//! recording's row is the very one that it describes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::binaries::MissingBinary;
use crate::dataset::{Entry, Writer, is_url};
use crate::input::Candidate;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct ManifestEntry {
    #[serde(skip)]
    key: u128,
    /// Of the tool, the input and the archives beside it.
    stamps: Vec<String>,
    pub recordings: Vec<ManifestRecording>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ManifestRecording {
    /// Its path in the input, if that is an archive of several.
    pub member: PathBuf,
    pub id: String,
    pub entry: Entry,
    pub missing: Vec<MissingBinary>,
    pub warnings: Vec<String>,
}

impl ManifestEntry {
    /// An empty note. Only a file's changes can be seen without reading it.
    pub fn of(candidate: &Candidate) -> Option<Self> {
        let source = candidate.is_self_contained().then_some(&candidate.source)?;
        let path = match &source.path {
            url if is_url(url) => url.clone(),
            path => std::path::absolute(path).ok()?,
        };
        let files = std::iter::once(source).chain(&candidate.archives);
        let stamps = files.map(|file| file.stamp.clone());
        Some(Self {
            key: xxh3_128(path.as_os_str().as_encoded_bytes()),
            stamps: stamps
                .chain([env!("CARGO_PKG_VERSION").to_owned()])
                .collect(),
            recordings: Vec::new(),
        })
    }

    /// The dataset's note of the same input in the same state.
    pub fn earlier(&self, writer: &Writer) -> Option<Self> {
        let note: Self = serde_json::from_slice(&writer.manifest_entry(self.key).ok()??).ok()?;
        (note.stamps == self.stamps).then_some(Self {
            key: self.key,
            ..note
        })
    }

    /// Without its note an input is only slower to skip, so a failure is not reported.
    pub fn write(&self, writer: &Writer) {
        if let Ok(content) = serde_json::to_vec(self) {
            _ = writer.write_manifest_entry(self.key, &content);
        }
    }
}

impl ManifestRecording {
    pub fn name(&self, input: &Path) -> PathBuf {
        input.join(&self.member).components().as_path().to_owned()
    }
}
