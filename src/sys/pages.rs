//! What the module asks of the kernel about large blocks.
//!
//! In a large filter every probe misses the TLB, which huge pages cure. But a fault on a huge page
//! zeroes 2 MiB, so a batch of adds to a fresh filter would hold the server for a long time, and
//! an empty filter would be resident at once. A block is therefore born on small pages and moved
//! once it is in use, or about to be. That needs Linux 6.1, where a fork also copies only 4 KiB
//! for a write.

use std::ffi::c_int;
use std::iter::StepBy;
use std::ops::Range;
use std::ptr::{null_mut, without_provenance_mut};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A block this large holds a whole huge page wherever it starts.
pub const LARGE_BLOCK_BYTES: usize = 2 * HUGE_PAGE_BYTES;
const COLLAPSE_TRIES: usize = 4;
const IS_LINUX: bool = cfg!(target_os = "linux");
// Linux's numbers, which libc does not name for every target.
const MADV_HUGEPAGE: c_int = 14;
const MADV_NOHUGEPAGE: c_int = 15;
const MADV_POPULATE_WRITE: c_int = 23;
const MADV_COLLAPSE: c_int = 25;

/// The whole huge pages within a block.
fn inner(start: usize, len: usize) -> Range<usize> {
    start.next_multiple_of(HUGE_PAGE_BYTES)..(start + len) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES
}

/// # Safety
/// If the advice loses data, the range is the caller's.
unsafe fn advise(range: &Range<usize>, advice: c_int) -> bool {
    // SAFETY: the caller's promise. The kernel checks the addresses.
    IS_LINUX
        && unsafe { libc::madvise(without_provenance_mut(range.start), range.len(), advice) } == 0
}

/// Whether the kernel can, and the machine's owner has not switched huge pages off.
pub fn can_collapse() -> bool {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    // SAFETY: the range is empty.
    setting.is_ok_and(|setting| !setting.contains("[never]"))
        && unsafe { advise(&(0..0), MADV_COLLAPSE) }
}

/// Whether most of the block is resident. Adds fall evenly, so the last huge page stands for all.
pub fn is_in_use(start: usize, len: usize) -> bool {
    let mut resident = [0_u8; HUGE_PAGE_BYTES / 4096];
    let last = without_provenance_mut(inner(start, len).end - HUGE_PAGE_BYTES);
    // SAFETY: the kernel writes a byte for each page, and no page is smaller than 4 KiB.
    let page_bytes = unsafe {
        libc::mincore(last, HUGE_PAGE_BYTES, resident.as_mut_ptr().cast());
        libc::sysconf(libc::_SC_PAGESIZE) as usize
    };
    resident.iter().filter(|&&page| page & 1 == 1).count() * page_bytes >= HUGE_PAGE_BYTES * 9 / 10
}

/// The address of each whole huge page within a block.
pub fn huge(start: usize, len: usize) -> StepBy<Range<usize>> {
    inner(start, len).step_by(HUGE_PAGE_BYTES)
}

/// Makes one huge page of the small ones at an address, whether or not they have been touched.
pub fn collapse(page: usize) {
    let whole = page..page + HUGE_PAGE_BYTES;
    warm_a_huge_page();
    // SAFETY: none of this advice changes data, even if the block has been freed meanwhile.
    unsafe {
        // This undoes `discard`, and has the kernel join the pages again after a fork.
        advise(&whole, MADV_HUGEPAGE);
        // The kernel collapses no range that is untouched, or that the server is faulting in.
        advise(&(page..page + 1), MADV_POPULATE_WRITE);
        (0..COLLAPSE_TRIES).any(|_| advise(&whole, MADV_COLLAPSE));
    }
}

/// Touches a huge page and frees it, so that it is the next one that the kernel hands out. In a
/// virtual machine the first touch can take milliseconds, and in a collapse the server would wait.
fn warm_a_huge_page() {
    with_mapping(LARGE_BLOCK_BYTES, |start| {
        let page = inner(start.addr(), LARGE_BLOCK_BYTES);
        // SAFETY: the page lies within the mapping, which nobody else knows of.
        unsafe {
            advise(&page, MADV_HUGEPAGE);
            start.with_addr(page.start).write_volatile(1);
        }
    });
}

/// Gives a block's pages back now. Otherwise the allocator would have to clear them, on the main
/// thread, when the next filter takes their place.
///
/// # Safety
/// The block is the caller's, and its contents are not needed.
pub unsafe fn discard(start: usize, len: usize) {
    let range = inner(start, len);
    // SAFETY: the caller's promise.
    unsafe {
        advise(&range, libc::MADV_DONTNEED);
        advise(&range, MADV_NOHUGEPAGE);
    }
}

/// Whether the system would grant this much: a failed allocation kills the server.
pub fn system_can_map(bytes: u64) -> bool {
    // The allocator maps more than it is asked for.
    let Ok(len) = usize::try_from(bytes + bytes / 4) else { return false };
    len < HUGE_PAGE_BYTES || with_mapping(len, |_| {})
}

/// Lends `work` a new mapping, and says whether the system granted one.
fn with_mapping(len: usize, work: impl FnOnce(*mut u8)) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and is not used after `work`.
    unsafe {
        let start = libc::mmap(null_mut(), len, access, kind, -1, 0);
        if start == libc::MAP_FAILED {
            return false;
        }
        work(start.cast());
        libc::munmap(start, len) == 0
    }
}
