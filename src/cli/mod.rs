//! The command line. No other module prints.

mod annotate;
mod calls;
mod choice;
mod convert;
mod export;
mod inspect;
mod list;
mod manual;
mod merge;
mod options;
mod output;
mod progress;
mod remove;
mod report;
mod signals;
mod status;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::status::Status;
use crate::error::{ErrorKind, Result};
use crate::mapped;

const EXAMPLES: &str = "Examples:
  etm2parquet convert perf.data -o out
  etm2parquet report out --html profile.html
  etm2parquet export out --format bolt --binary myprogram -o myprogram.profile

Exit status: 0 done, 1 an input failed, 2 wrong usage, 3 some trace was not decoded (--strict).";

/// Converts Arm CoreSight instruction traces in perf.data files to Parquet tables
#[derive(Parser)]
#[command(name = "etm2parquet", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Arguments),
    Export(export::Arguments),
    Info(inspect::InfoArguments),
    Script(inspect::ScriptArguments),
    Dump(inspect::DumpArguments),
    Report(report::Arguments),
    Annotate(annotate::Arguments),
    Calls(calls::Arguments),
    List(list::Arguments),
    Remove(remove::Arguments),
    Merge(merge::Arguments),
    Completions(manual::CompletionsArguments),
    Man(manual::ManArguments),
}

/// What was printed from a file that was cut meanwhile is not to be trusted.
fn unless_changed(outcome: Result<Status>) -> Result<Status> {
    mapped::first_change().map_or(outcome, Err)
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
        Command::Export(arguments) => arguments.run(),
        Command::Info(arguments) => unless_changed(arguments.run()),
        Command::Script(arguments) => unless_changed(arguments.run()),
        Command::Dump(arguments) => unless_changed(arguments.run()),
        Command::Report(arguments) => arguments.run(),
        Command::Annotate(arguments) => unless_changed(arguments.run()),
        Command::Calls(arguments) => arguments.run(),
        Command::List(arguments) => arguments.run(),
        Command::Remove(arguments) => arguments.run(),
        Command::Merge(arguments) => arguments.run(),
        Command::Completions(arguments) => arguments.run(Arguments::command()),
        Command::Man(arguments) => arguments.run(Arguments::command()),
    };
    let status = outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        signals::die_if_caught();
        if error.kind() == ErrorKind::Usage {
            Status::Usage
        } else {
            Status::Failed
        }
    });
    ExitCode::from(status as u8)
}
