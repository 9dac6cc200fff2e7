//! The command line. No other module prints.

mod convert;
mod options;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::ErrorKind;

/// The exit statuses of the contract.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Gaps = 3,
}

/// Converts Arm CoreSight instruction traces in perf.data files to Parquet tables
#[derive(Parser)]
#[command(name = "etm2parquet", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Arguments),
}

/// Runs the `etm2parquet` command. The first argument is the program's name.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(message) => {
            _ = message.print();
            return ExitCode::from(if message.use_stderr() {
                Status::Usage
            } else {
                Status::Done
            } as u8);
        }
    };
    let outcome = match arguments.command {
        Command::Convert(arguments) => arguments.run(),
    };
    let status = outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        if error.kind() == ErrorKind::Usage {
            Status::Usage
        } else {
            Status::Failed
        }
    });
    ExitCode::from(status as u8)
}
