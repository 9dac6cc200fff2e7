//! The `etm2parquet` command.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::spare_page_faults();
    etm2parquet::run_command(std::env::args_os())
}
