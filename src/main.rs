//! The `etm2parquet` command.

fn main() -> std::process::ExitCode {
    etm2parquet::run_command(std::env::args_os())
}
