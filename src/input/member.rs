//! A recording that is ready to open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::kallsyms::kallsyms_warning;
use crate::error::Result;
use crate::pipeline::Engine;
use crate::recording::Recording;

/// A recording as a plain file or folder. It keeps its scratch files alive.
pub struct Member {
    pub(super) path: PathBuf,
    /// What the user knows it as.
    pub name: PathBuf,
    /// Build-ID caches that came with it.
    pub(super) caches: Vec<PathBuf>,
    /// An archive beside it could not be read, and perhaps can be next time.
    pub lacks_archive: bool,
    pub(super) warnings: Vec<String>,
    pub(super) folders: Vec<Arc<TempDir>>,
}

impl Member {
    pub(super) fn new(path: &Path, name: &Path) -> Self {
        Self {
            path: path.to_owned(),
            name: name.components().as_path().to_owned(),
            caches: Vec::new(),
            lacks_archive: false,
            warnings: Vec::new(),
            folders: Vec::new(),
        }
    }

    /// Gives the path in `folder` at which the caller is to put a copy.
    pub(super) fn move_to(&mut self, folder: TempDir) -> &Path {
        self.path = folder.path().join("recording");
        self.folders.push(Arc::new(folder));
        &self.path
    }

    pub fn open(&self, engine: &Engine) -> Result<Recording> {
        let mut recording = engine.open(&self.path, &self.name)?;
        recording
            .companions
            .buildid_dirs
            .extend_from_slice(&self.caches);
        recording.warnings.extend_from_slice(&self.warnings);
        let kallsyms =
            (recording.companions.kcore_dir.as_ref()).map(|folder| folder.join("kallsyms"));
        recording
            .warnings
            .extend(kallsyms.and_then(|file| kallsyms_warning(&file)));
        Ok(recording)
    }
}
