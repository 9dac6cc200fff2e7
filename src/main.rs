//! The `etm2parquet` command.

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    spare_page_faults();
    etm2parquet::run_command(std::env::args_os())
}

/// Left to itself, glibc gives each large buffer back to the kernel and takes it again in small
/// pages, which costs a quarter of a short conversion's time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn spare_page_faults() {
    const HUGE_PAGE: usize = 2 << 20;
    const BLOCK: usize = 30 << 20;
    const BLOCKS: usize = 4;
    // With more threads than this, sharing one heap would cost more than it saves.
    let few_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() <= 4);
    // SAFETY: no other thread exists yet, and the advice is about memory that is held meanwhile.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        if few_cores {
            libc::mallopt(libc::M_ARENA_MAX, 1);
            // Taking and returning some blocks leaves the heap that much untouched room.
            let blocks = [(); BLOCKS].map(|()| std::hint::black_box(libc::malloc(BLOCK)));
            let start = blocks[0].map_addr(|address| address.next_multiple_of(HUGE_PAGE));
            libc::madvise(start, BLOCKS * BLOCK - HUGE_PAGE, libc::MADV_HUGEPAGE);
            blocks.into_iter().for_each(|block| libc::free(block));
        }
    }
}
