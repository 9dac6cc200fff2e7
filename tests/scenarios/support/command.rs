//! Runs the built command on a scenario, in a folder of its own.

use super::{Scenario, perf, table};
use std::fs::File;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_etm2parquet");

pub trait Run: Sized {
    /// Writes the files, for a test that changes them or runs several commands.
    fn files(self) -> Output;

    /// Converts, and insists that it succeeds.
    fn convert(self) -> Output {
        let output = self.try_convert();
        assert_eq!(output.status, Some(0), "{}", output.stderr);
        output
    }

    fn try_convert(self) -> Output {
        self.files().run("convert perf.data -o out")
    }
}

impl Run for Scenario {
    fn files(self) -> Output {
        let folder = TempDir::new().unwrap();
        for name in ["symfs", "debug"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        let options = self.write(folder.path()).unwrap();
        Output {
            folder,
            options,
            status: None,
            stdout: String::new(),
            stderr: String::new(),
        }
    }
}

impl Run for Output {
    fn files(self) -> Output {
        self
    }
}

/// A scenario's folder, and what the latest command in it did.
pub struct Output {
    folder: TempDir,
    pub(super) options: Vec<String>,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The recording is its standard input too.
    pub fn run(mut self, arguments: &str) -> Self {
        // A command that is built for another processor comes with its emulator.
        let program = std::env::var("ETM2PARQUET_COMMAND");
        let mut words = program.as_deref().unwrap_or(PROGRAM).lines();
        let mut command = Command::new(words.next().unwrap());
        // Some distributions set it for every user.
        command.args(words).env_remove("DEBUGINFOD_URLS");
        command
            .current_dir(self.folder())
            .args(arguments.split(' '));
        if arguments.starts_with("convert") || arguments.starts_with("script") {
            command
                .args(["--symfs", "symfs", "--buildid-dir", "debug"])
                .args(&self.options);
        }
        command.stdin(File::open(self.folder().join("perf.data")).unwrap());
        let output = command.output().unwrap();
        self.status = output.status.code();
        self.stdout = String::from_utf8(output.stdout).unwrap();
        self.stderr = String::from_utf8(output.stderr).unwrap();
        self
    }

    pub fn edit(self, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let path = self.folder().join("perf.data");
        let mut bytes = std::fs::read(&path).unwrap();
        change(&mut bytes);
        std::fs::write(path, bytes).unwrap();
        self
    }

    /// A line for each row, with the named columns between spaces.
    pub fn table(&self, name: &str, columns: &str) -> Vec<String> {
        table::lines(&self.folder().join("out").join(name), columns)
    }

    /// The same, for a table whose rows have no order.
    pub fn sorted(&self, name: &str, columns: &str) -> Vec<String> {
        let mut lines = self.table(name, columns);
        lines.sort();
        lines
    }

    pub fn branches(&self, columns: &str) -> Vec<String> {
        self.table("branches", columns)
    }

    /// `branches`, with each run of equal lines given once.
    pub fn runs(&self, columns: &str) -> Vec<String> {
        let mut lines = self.branches(columns);
        lines.dedup();
        lines
    }

    pub fn flow(&self) -> Vec<String> {
        self.branches("kind from_ip to_ip insn_count")
    }

    pub fn gaps(&self, columns: &str) -> Vec<String> {
        self.table("gaps", columns)
    }

    /// Marks a scenario that perf decodes rightly. See `perf.rs`.
    pub fn like_perf(self) -> Self {
        perf::compare_if_asked(&self);
        self
    }

    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for word in words {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in: {}",
                self.stderr
            );
        }
    }
}
