//! Runs `convert` within limits of memory and time, and reads back what it wrote.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use tempfile::TempDir;

const HEAP_BYTES: libc::rlim_t = 1_000_000_000;
/// Processor time, so that a busy machine does not pass for a hang.
const BUSY_SECONDS: libc::rlim_t = 10;
/// Ends a deadlock, which takes no processor time.
const ELAPSED_SECONDS: u32 = 300;
const INPUT: &str = "damaged.data";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    tid: Option<i32>,
    from_ip: Option<i64>,
    to_ip: Option<i64>,
    insn_count: i32,
}

/// The rows of each stream, in order.
pub type Streams = BTreeMap<i32, Vec<Branch>>;

/// A run that ended as it should: with tables, or with an error that names the file.
pub struct Outcome {
    folder: TempDir,
    pub converted: bool,
    pub stderr: String,
}

fn limit_this_process() -> io::Result<()> {
    for (resource, most) in [
        (libc::RLIMIT_DATA, HEAP_BYTES),
        (libc::RLIMIT_CPU, BUSY_SECONDS),
        (libc::RLIMIT_CORE, 0),
    ] {
        let limit = libc::rlimit {
            rlim_cur: most,
            rlim_max: most,
        };
        // SAFETY: `limit` outlives the call.
        if unsafe { libc::setrlimit(resource, &limit) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: it takes no pointer.
    unsafe { libc::alarm(ELAPSED_SECONDS) };
    Ok(())
}

/// `code` is a folder that may hold a `symfs` folder and a `vmlinux`.
/// The error tells of a panic, a hang, exhausted memory or a message that names no file.
pub fn convert(recording: &[u8], code: &Path) -> Result<Outcome, String> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(INPUT), recording).unwrap();
    let program = std::env::var_os("ETM2PARQUET_BIN");
    let program = program.unwrap_or(env!("CARGO_BIN_EXE_etm2parquet").into());
    let mut command = Command::new(fs::canonicalize(program).unwrap());
    command
        .current_dir(&folder)
        .args(["convert", INPUT, "-o", "out", "-j2", "--buildid-dir", "."])
        .arg("--symfs")
        .arg(code.join("symfs"));
    if code.join("vmlinux").exists() {
        command.arg("--vmlinux").arg(code.join("vmlinux"));
    }
    // SAFETY: the closure makes only calls that are safe between `fork` and `exec`.
    let output = unsafe { command.pre_exec(limit_this_process) }.output();
    let output = output.unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let converted = output.status.success();
    let refused = output.status.code() == Some(1) && stderr.contains(INPUT);
    if stderr.contains("panicked") || !(converted || refused) {
        return Err(format!("{}: {stderr}", output.status));
    }
    Ok(Outcome {
        folder,
        converted,
        stderr,
    })
}

impl Outcome {
    /// Nothing if the input was refused.
    fn batches(&self, table: &str, columns: &[&str]) -> Vec<RecordBatch> {
        if !self.converted {
            return Vec::new();
        }
        let parts = fs::read_dir(self.folder.path().join("out").join(table)).unwrap();
        let mut parts: Vec<_> = parts.map(|part| part.unwrap().path()).collect();
        parts.retain(|part| part.extension().is_some_and(|end| end == "parquet"));
        parts.sort();
        let read = |part| {
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let file = File::open(part).unwrap();
            let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options);
            let reader = reader.unwrap();
            let mask = ProjectionMask::columns(reader.parquet_schema(), columns.iter().copied());
            reader.with_projection(mask).build().unwrap()
        };
        parts.iter().flat_map(read).map(Result::unwrap).collect()
    }

    pub fn streams(&self) -> Streams {
        let columns = ["stream", "tid", "insn_count", "from_ip", "to_ip"];
        let mut streams = Streams::new();
        for batch in self.batches("branches", &columns) {
            let [stream, tid, insn_count] =
                [0, 1, 2].map(|index| batch[columns[index]].as_primitive::<Int32Type>());
            let [from_ip, to_ip] =
                [3, 4].map(|index| batch[columns[index]].as_primitive::<Int64Type>());
            for row in 0..batch.num_rows() {
                streams.entry(stream.value(row)).or_default().push(Branch {
                    tid: tid.is_valid(row).then(|| tid.value(row)),
                    from_ip: from_ip.is_valid(row).then(|| from_ip.value(row)),
                    to_ip: to_ip.is_valid(row).then(|| to_ip.value(row)),
                    insn_count: insn_count.value(row),
                });
            }
        }
        streams
    }

    pub fn rows(&self) -> usize {
        self.streams().values().map(Vec::len).sum()
    }

    pub fn gap_reasons(&self) -> Vec<String> {
        let batches = self.batches("gaps", &["reason"]);
        let reasons = batches.iter().flat_map(|b| b["reason"].as_string::<i32>());
        reasons.flatten().map(String::from).collect()
    }
}
