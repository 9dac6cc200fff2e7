//! A folder to work in, small recordings whose totals are known, and views of a dataset.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use etm2parquet::Table;
use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::a64::{NOP, RET, b_ne};
use etm2parquet_testkit::scenario::Scenario;
use parquet::file::reader::{FileReader, SerializedFileReader};
pub use serde_json::Value;
use tempfile::TempDir;

pub const COMMAND: &str = env!("CARGO_BIN_EXE_etm2parquet");
pub const PROGRAM_PATH: &str = "/opt/test/loop";

/// Every file below a folder, by its relative path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn program() -> Elf {
    Elf::aarch64(Kind::Executable).function("spin", 0x1000, [NOP, NOP, b_ne(0x1004), RET])
}

/// The same build, whose symbol table is no longer marked as one.
pub fn stripped(elf: &Elf) -> Vec<u8> {
    const SYMTAB: u8 = 2;
    let mut file = elf.to_bytes();
    let headers = u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize;
    for header in file[headers..]
        .chunks_exact_mut(64)
        .filter(|header| header[4] == SYMTAB)
    {
        header[4] = 0;
    }
    file
}

/// A run of `program` that takes its branch `rounds` times.
pub fn scenario(rounds: usize) -> Scenario {
    let atoms = "E ".repeat(rounds) + "N E";
    let scenario = Scenario::new().map(PROGRAM_PATH, &program(), 0);
    scenario.trace_on(0x1000).atoms(&atoms)
}

pub fn recording(rounds: usize) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    scenario(rounds).write(folder.path()).unwrap();
    fs::read(folder.path().join("perf.data")).unwrap()
}

/// All four once, and the loop's two again for each round.
pub fn instructions(rounds: usize) -> u64 {
    4 + 2 * rounds as u64
}

/// A recording of several fragments, of which the first half of the file holds some.
pub fn long_recording(rounds: usize) -> Vec<u8> {
    let fragment = |scenario: Scenario, _| {
        let atoms = "E ".repeat(rounds) + "N E";
        scenario.end_fragment().trace_on(0x1000).atoms(&atoms)
    };
    let folder = TempDir::new().unwrap();
    (1..LONG_FRAGMENTS)
        .fold(scenario(rounds), fragment)
        .write(folder.path())
        .unwrap();
    fs::read(folder.path().join("perf.data")).unwrap()
}

pub const LONG_FRAGMENTS: u64 = 40;

/// The dataset of format 1 that the project keeps.
pub fn format_1() -> Files {
    Place::new().files(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/datasets/v1"))
}

pub fn compress(extension: &str, bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder: Box<dyn Write> = match extension {
        "gz" => Box::new(flate2::write::GzEncoder::new(
            &mut packed,
            Default::default(),
        )),
        "bz2" => Box::new(bzip2::write::BzEncoder::new(
            &mut packed,
            Default::default(),
        )),
        "xz" => Box::new(liblzma::write::XzEncoder::new(&mut packed, 1)),
        "zst" => Box::new(zstd::Encoder::new(&mut packed, 1).unwrap().auto_finish()),
        other => panic!("no compressor for {other}"),
    };
    encoder.write_all(bytes).unwrap();
    drop(encoder);
    packed
}

/// A working directory with its own home and temporary folders, and `program` in `symfs`.
pub struct Place(TempDir);

pub struct Done {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Place {
    pub fn new() -> Self {
        let place = Self(TempDir::new().unwrap());
        fs::create_dir(place.path("tmp")).unwrap();
        place.write(format!("symfs{PROGRAM_PATH}"), program().to_bytes());
        place
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env("HOME", self.path(""))
            .env("TMPDIR", self.path("tmp"));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `convert`, with arguments between spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(COMMAND);
        command.arg("convert").args(arguments.split_whitespace());
        command
    }

    /// Any command, with arguments between spaces.
    pub fn tool(&self, arguments: &str) -> Done {
        let mut command = self.program(COMMAND);
        command.args(arguments.split_whitespace()).env("TZ", "UTC");
        command.output().unwrap().into()
    }

    /// One field of each recording that `list` shows, as text.
    pub fn listed(&self, arguments: &str, field: &str) -> Vec<String> {
        let list = self
            .tool(&format!("list {arguments} --json"))
            .exits(0)
            .json();
        let text = |row: &Value| {
            row[field]
                .as_str()
                .map_or(row[field].to_string(), str::to_owned)
        };
        list.as_array().unwrap().iter().map(text).collect()
    }

    pub fn set_time(&self, name: &str, seconds: u64) {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        fs::File::open(self.path(name))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }

    /// Makes `folder` hold these files and no others.
    pub fn restore(&self, folder: &str, files: &Files) {
        _ = fs::remove_dir_all(self.path(folder));
        for (name, content) in files {
            self.write(Path::new(folder).join(name), content);
        }
    }

    pub fn run(&self, arguments: &str) -> Done {
        self.command(arguments).output().unwrap().into()
    }

    /// Converts into `out`, and checks that no temporary file is left.
    pub fn convert(&self, arguments: &str) -> Done {
        let done = self.run(&format!("{arguments} -o out --json"));
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0);
        done
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(folder)).sort_by_file_name();
        entries.into_iter().flatten().map(|entry| entry.into_path())
    }

    pub fn files(&self, folder: &str) -> Files {
        let read = |path: PathBuf| {
            let name = path.strip_prefix(self.path(folder)).unwrap().to_owned();
            (name, fs::read(path).unwrap())
        };
        self.entries(folder)
            .filter(|path| path.is_file())
            .map(read)
            .collect()
    }

    /// The files that a query engine reads.
    pub fn tables(&self, folder: &str) -> Files {
        let mut files = self.files(folder);
        files.retain(|name, _| name.extension().is_some_and(|end| end == "parquet"));
        files
    }

    /// Changes if anything is written, or if a file comes and goes.
    pub fn stamps(&self, folder: &str) -> Vec<(PathBuf, [i64; 3])> {
        let stamp = |path: PathBuf| {
            let file = path.metadata().unwrap();
            (path, [file.ino() as i64, file.ctime(), file.ctime_nsec()])
        };
        self.entries(folder).map(stamp).collect()
    }

    /// One column of a table of `out`, as sorted text.
    pub fn column(&self, table: &str, column: &str) -> Vec<String> {
        let mut values = Vec::new();
        for file in self.tables(&format!("out/{table}")).into_values() {
            let reader = SerializedFileReader::new(bytes::Bytes::from(file)).unwrap();
            for row in reader.get_row_iter(None).unwrap() {
                let columns = row.unwrap().into_columns();
                let (_, value) = columns.iter().find(|(name, _)| name == column).unwrap();
                values.push(value.to_string().trim_matches('"').to_owned());
            }
        }
        values.sort();
        values
    }

    pub fn sum(&self, table: &str, column: &str) -> u64 {
        let values = self.column(table, column);
        values
            .iter()
            .map(|value| value.parse::<u64>().unwrap())
            .sum()
    }

    /// The recordings that `out` lists, having checked that each has every table.
    pub fn complete_recordings(&self) -> Vec<String> {
        let ids = self.column("recordings", "recording");
        for (id, table) in ids
            .iter()
            .flat_map(|id| Table::ALL.iter().map(move |table| (id, table)))
        {
            let part = format!("out/{}/{id}-00000.parquet", table.name());
            assert!(self.path(&part).is_file(), "{part} is missing");
        }
        ids
    }
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no {text:?} in: {}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    /// Each input as `outcome path`.
    #[track_caller]
    pub fn outcomes(&self) -> Vec<String> {
        let text = |input: &Value, field: &str| input[field].as_str().unwrap().to_owned();
        let line = |input| format!("{} {}", text(input, "outcome"), text(input, "path"));
        self.json()["inputs"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

#[track_caller]
pub fn assert_same(actual: &Files, expected: &Files) {
    let names = actual.keys().chain(expected.keys());
    let differing: Vec<_> = names
        .filter(|&name| actual.get(name) != expected.get(name))
        .collect();
    assert!(differing.is_empty(), "these differ: {differing:?}");
}
