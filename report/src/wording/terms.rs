//! Explains the words that the CPU's own samples come with.

use memprof_trace::sample::MemoryLevel;

/// Says what HITM is.
pub const HITM: &str = "the line was in another core's cache, which had modified it";
/// Says what a TLB miss is.
pub const TLB_MISS: &str = "the CPU had to look up where the page is";
/// Says why a latency can be far above that of the level that served the access.
pub const LATENCY: &str = "A latency includes any wait for the address to be looked up or for \
    earlier accesses, and the CPU may sample only the slow ones. So even a hit in the first-level \
    cache can take tens of cycles.";

/// Says which memory a level stands for.
pub fn level(level: MemoryLevel) -> &'static str {
    match level {
        MemoryLevel::L1 => "the first-level cache",
        MemoryLevel::Lfb => "a line fill buffer: an earlier miss was already fetching the line",
        MemoryLevel::L2 => "the second-level cache",
        MemoryLevel::L3 => "the third-level cache",
        MemoryLevel::LocalDram => "the DRAM of the CPU's own node",
        MemoryLevel::RemoteDram => "another node's DRAM",
        MemoryLevel::RemoteCache => "a cache of another node",
        MemoryLevel::Cxl => "memory behind a CXL link",
        MemoryLevel::Pmem => "persistent memory",
        MemoryLevel::Other => "somewhere else, or the CPU did not say",
    }
}
