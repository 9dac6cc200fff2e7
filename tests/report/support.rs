//! Makes datasets and reads the report's tables back.

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use assert_cmd::assert::Assert;
use etm2parquet_testkit::isa::a64::{NOP, RET, b_ne};
use etm2parquet_testkit::scenario::Scenario;
use tempfile::TempDir;

pub const DEMO: &str = "examples/demo/perf.data";
pub const DEMO_SYMFS: &str = "--symfs=examples/demo/symfs";

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etm2parquet"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

/// A function of four instructions, whose middle two run `trips` times.
pub fn spin(name: &str, address: u64, trips: usize) -> Scenario {
    Scenario::new()
        .function(name, address, [NOP, NOP, b_ne(address + 4), RET])
        .trace_on(address)
        .atoms(&("E".repeat(trips - 1) + "N E"))
}

pub struct Dataset(TempDir);

impl Dataset {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn demo() -> Self {
        Self::new().convert(&[DEMO, DEMO_SYMFS])
    }

    pub fn convert(self, arguments: &[&str]) -> Self {
        let mut convert = command();
        convert.arg("convert").args(arguments);
        convert.args(["-o", self.path()]).assert().success();
        self
    }

    pub fn with(self, scenario: Scenario) -> Self {
        let folder = TempDir::new().unwrap();
        let arguments = scenario.write(folder.path()).unwrap();
        let mut convert = command();
        convert.current_dir(&folder).args(["convert", "perf.data"]);
        convert.arg("--symfs=symfs").args(arguments);
        convert.args(["-o", self.path()]).assert().success();
        self
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// One of the table's files.
    pub fn file(&self, table: &str) -> PathBuf {
        let mut files = Path::new(self.path()).join(table).read_dir().unwrap();
        files.next().unwrap().unwrap().path()
    }

    pub fn try_report(&self, options: &[&str]) -> Assert {
        let mut report = command();
        report.args(["report", self.path()]).args(options).assert()
    }

    pub fn report(&self, options: &[&str]) -> String {
        let done = self.try_report(options).success().stderr("");
        String::from_utf8(done.get_output().stdout.clone()).unwrap()
    }

    pub fn json(&self, options: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.report(&[options, &["--json"]].concat())).unwrap()
    }

    /// The message of a report that ends with `status`.
    pub fn refusal(&self, options: &[&str], status: i32) -> String {
        let done = self.try_report(options).code(status).stdout("");
        String::from_utf8(done.get_output().stderr.clone()).unwrap()
    }
}

/// The rows of the table with that title, their cells one space apart.
pub fn rows(report: &str, title: &str) -> Vec<String> {
    let table = report.split("\n\n").find(|part| part.starts_with(title));
    let lines = table.unwrap_or_else(|| panic!("no {title} in {report}"));
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    lines.lines().skip(3).map(squeeze).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}
