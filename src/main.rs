//! The `etm2parquet` command.

fn main() -> std::process::ExitCode {
    // By default glibc hands each large buffer back to the kernel, and the page faults of taking
    // it again cost a sixth of a conversion's time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
    etm2parquet::run_command(std::env::args_os())
}
