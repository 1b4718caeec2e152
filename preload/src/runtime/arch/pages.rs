//! The sizes of pages, and rounding to them. They are constants, because x86-64 has no others.

use core::ops::Range;
use memprof_trace::machine::PageSize;

/// The size of an ordinary page.
pub const PAGE_BYTES: usize = PageSize::FOUR_KIB.bytes() as usize;
/// The size of a transparent huge page.
pub const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Every address of a program is below this, even with five levels of page tables.
pub const ADDRESS_LIMIT: usize = 1 << 56;

/// Returns the page size that the kernel reports, which a recording keeps for its readers.
pub fn kernel_page_size() -> PageSize {
    // SAFETY: it only reads the auxiliary vector, which always has this entry.
    let bytes = unsafe { libc::getauxval(libc::AT_PAGESZ) };
    PageSize::from_bytes(bytes).unwrap_or(PageSize::FOUR_KIB)
}

/// Returns whether `address` is the start of a page.
pub fn is_page_aligned(address: usize) -> bool {
    address.is_multiple_of(PAGE_BYTES)
}

/// Returns the start of the page that holds `address`.
pub fn round_down_to_page(address: usize) -> usize {
    address & !(PAGE_BYTES - 1)
}

/// Rounds a size or an address up to whole pages. One that would overflow is left as it is.
pub fn round_up_to_page(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(PAGE_BYTES).unwrap_or(bytes)
}

/// Returns whether `range` has room for a huge page, which must be aligned to its size.
pub fn holds_huge_page(range: &Range<usize>) -> bool {
    range.start.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES <= range.end
}

/// Returns the addresses of the pages that lie wholly inside `range`. There may be none.
pub fn pages_inside(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(PAGE_BYTES)..round_down_to_page(range.end)
}
