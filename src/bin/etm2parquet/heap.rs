//! Tunes glibc's heap, which a library must leave to its program.
//!
//! Left to itself, glibc gives each large buffer back to the kernel and takes it again a page at a
//! time. That costs a long conversion 4% to 7% of its processor time, and a short one 17%.
//! `mimalloc` is slower than either. Huge pages gain only on short runs, and cost a long one 15% on a
//! virtual machine that has given idle memory back to its host.

/// glibc maps a block of this size on its own. It allows no higher limit.
const LARGE_BLOCK_BYTES: i32 = 32 << 20;
const KEPT_FREE_BYTES: i32 = 128 << 20;

/// Must be called before any other thread starts.
pub fn spare_page_faults() {
    // SAFETY: no other thread is allocating.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
    }
}
