//! Has glibc's heap made of huge pages. A library must leave that choice to its program.

use std::alloc::{GlobalAlloc, Layout, System};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// glibc maps a block of this size on its own. It allows no higher limit.
const LARGE_BLOCK: usize = 32 << 20;

/// Left to itself, glibc gives each large buffer back to the kernel and takes it again in small
/// pages, which costs a quarter of a short conversion's time.
pub fn spare_page_faults() {
    const BLOCK: usize = 30 << 20;
    const BLOCKS: usize = 4;
    // With more threads than this, sharing one heap would cost more than it saves.
    let few_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() <= 4);
    // SAFETY: no other thread exists yet, and the advice is about memory that is held meanwhile.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK as i32);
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

/// The system's allocator, asking for huge pages for large blocks. Those hold the lists that have
/// an item for each fragment or each block of code, which one thread fills while the others wait.
struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BLOCK && !block.is_null() {
        // Advice for a part of its map would split that, and glibc could no longer move it whole.
        let offset = block.addr() % PAGE;
        // SAFETY: the advice changes no memory's content.
        unsafe {
            libc::madvise(
                block.wrapping_sub(offset).cast(),
                offset + libc::malloc_usable_size(block.cast()),
                libc::MADV_HUGEPAGE,
            )
        };
    }
    block
}

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
