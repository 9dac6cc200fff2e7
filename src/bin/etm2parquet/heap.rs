//! Tunes glibc's heap, which a library must leave to its program.
//!
//! Left to itself, glibc gives each large buffer back to the kernel and takes it again a page at a
//! time. That costs a long conversion 4% to 7% of its processor time, and a short one 17%.
//! `mimalloc` is slower than either.

/// glibc maps a block of this size on its own. It allows no higher limit.
const LARGE_BLOCK_BYTES: i32 = 32 << 20;
const KEPT_FREE_BYTES: i32 = 128 << 20;
/// With more cores than this, threads would queue for a single arena.
const MAX_CORES_FOR_ONE_ARENA: usize = 4;

/// Must be called before any other thread starts.
pub fn spare_page_faults() {
    // SAFETY: no other thread is allocating.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
    }
    let cores = std::thread::available_parallelism();
    // Reading a dataset makes many small blocks: with one arena, `report` takes twice as long.
    let command = std::env::args_os().nth(1).unwrap_or_default();
    let decodes = command == "convert" || command == "script";
    if decodes && cores.is_ok_and(|cores| cores.get() <= MAX_CORES_FOR_ONE_ARENA) {
        use_one_arena_of_huge_pages();
    }
}

/// The kernel uses huge pages of whatever size it has, where one fits in the advised range.
fn use_one_arena_of_huge_pages() {
    const BLOCK_BYTES: usize = 30 << 20;
    const BLOCKS: usize = 4;
    // SAFETY: no other thread is allocating, and the advice changes no memory's content.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Taking and returning some blocks leaves the heap that much untouched room.
        let blocks = [(); BLOCKS].map(|()| std::hint::black_box(libc::malloc(BLOCK_BYTES)));
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = blocks[0].map_addr(|address| address.next_multiple_of(page));
        libc::madvise(start, BLOCKS * BLOCK_BYTES - page, libc::MADV_HUGEPAGE);
        blocks.into_iter().for_each(|block| libc::free(block));
    }
}
