//! What a run learnt of an input, so that the next need not read it.
//!
//! An entry never overrules the dataset: it counts only while the input is unchanged, the
//! recording's marker is the very one that it describes, and no other binaries are found.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::holdings::pair;
use crate::binary::{Binaries, Companions, Role, Status, Wanted};
use crate::dataset::write::Writer;
use crate::input::Candidate;
use crate::recording::Recording;
use crate::s3::is_url;
use crate::table::BinaryRow;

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
    /// Of its marker.
    pub checksum: u64,
    pub searches: Searches,
    pub warnings: Vec<String>,
}

/// The binaries that a recording needs, and the digest of what a search for each turned up.
///
/// The searches leave out the input's own binaries, which cannot change while the input does not.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Searches(Vec<(StoredWanted, Option<u64>)>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredWanted {
    path: String,
    build_id: Option<Vec<u8>>,
    role: Role,
}

impl ManifestEntry {
    /// An empty entry. Only a file's changes can be seen without reading it.
    pub fn of(candidate: &Candidate, is_raw: bool) -> Option<Self> {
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
                // A packed file that holds no perf.data may hold a bare buffer.
                .chain(is_raw.then(|| "raw".to_owned()))
                .collect(),
            recordings: Vec::new(),
        })
    }

    /// The dataset's entry for the same input in the same state.
    pub fn earlier(&self, writer: &Writer) -> Option<Self> {
        let entry: Self = serde_json::from_slice(&writer.manifest_entry(self.key).ok()??).ok()?;
        (entry.stamps == self.stamps).then_some(Self {
            key: self.key,
            ..entry
        })
    }

    /// Without its entry an input is only slower to skip, so a failure is not reported.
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

impl Searches {
    /// For those of the recording's binaries that have one of `rows`.
    pub fn of(recording: &Recording, rows: &[&BinaryRow], binaries: &Binaries) -> Self {
        let store = |(wanted, _): (&Wanted, _)| StoredWanted {
            path: wanted.path.to_string(),
            build_id: wanted.build_id.clone(),
            role: wanted.role.clone(),
        };
        let searched = pair(recording, rows).into_iter();
        let with_digest = |wanted: StoredWanted| {
            let digest = wanted.search(binaries);
            (wanted, digest)
        };
        Self(searched.map(store).map(with_digest).collect())
    }

    /// A binary that is no longer found is no reason to convert again.
    pub fn find_nothing_new(&self, binaries: &Binaries) -> bool {
        (self.0.iter()).all(|(wanted, digest)| {
            wanted
                .search(binaries)
                .is_none_or(|now| Some(now) == *digest)
        })
    }
}

impl StoredWanted {
    fn search(&self, binaries: &Binaries) -> Option<u64> {
        let wanted = Wanted {
            path: self.path.as_str().into(),
            build_id: self.build_id.clone(),
            role: self.role.clone(),
        };
        let binary = binaries.find(&wanted, &Companions::default());
        matches!(binary.status, Status::Found { .. }).then(|| binary.digest())
    }
}
