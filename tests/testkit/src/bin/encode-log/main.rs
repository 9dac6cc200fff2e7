//! Encodes QEMU's logs of AArch64 programs as a perf.data. `scripts/record` runs it.

mod binary;
mod instruction;
mod log;
mod machine;

use etm2parquet_testkit::perfdata::Thread;
use machine::{Machine, Process};
use std::path::PathBuf;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: encode-log OUTPUT SYMFS SYSROOT PROGRAM LOG [PROGRAM LOG]...";
const FIRST_PID: u32 = 4001;

fn encode(arguments: &[PathBuf]) -> Result<()> {
    let [output, symfs, sysroot, runs @ ..] = arguments else {
        return Err(USAGE.into());
    };
    if runs.is_empty() || runs.len() % 2 == 1 {
        return Err(USAGE.into());
    }
    let mut processes = Vec::new();
    for (pid, run) in (FIRST_PID..).zip(runs.chunks(2)) {
        processes.push(Process {
            name: log::file_name(&run[0]),
            thread: Thread::main(pid),
            steps: log::read(&run[1], &run[0], sysroot)?.into_iter().peekable(),
            code: Vec::new(),
        });
    }
    let truth = Machine::new(output, symfs)?.run(processes)?;
    Ok(std::fs::write(
        output.with_extension("truth.csv"),
        truth.to_string(),
    )?)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    match encode(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("encode-log: {error}");
            ExitCode::FAILURE
        }
    }
}
