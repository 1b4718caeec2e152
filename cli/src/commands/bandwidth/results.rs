//! What `memprof bandwidth` has measured, and how that is printed as text or as JSON.

use memprof_report::or_dash;
use memprof_report::text::Page;
use memprof_trace::NodeId;
use memprof_trace::topology::Firmware;
use serde::Serialize;
use serde_json::{Value, json};
use std::io;

/// A buffer that is less than this many times the cache's size is partly served by the cache.
const TRUSTED_BUFFER_IN_CACHES: u64 = 4;

const HEADINGS: [&str; 7] = [
    "CPU node",
    "memory node",
    "latency ns",
    "threads",
    "read GB/s",
    "write GB/s",
    "firmware declares",
];
const METHOD: &str = "Latency is one thread's random pointer chase. Bandwidth is sequential, and \
    counts the program's own bytes: a store also reads its line. Firmware figures are not \
    measurements, and exist only for a node's nearest CPUs.";
const SMALL_BUFFER_WARNING: &str = "The buffer was under four times the cache, so these are \
    partly the cache's figures; raise --size.";

/// What one node's CPUs get from one node's memory. The fields' names are the keys of the JSON.
#[derive(Serialize)]
pub struct NodePairResult {
    /// The node on which the threads ran.
    pub cpu_node: NodeId,
    /// The node on which the buffer lay.
    pub memory_node: NodeId,
    /// The name of the kind of memory that it has, such as DRAM.
    pub memory_kind: &'static str,
    /// The size of the buffer.
    pub buffer_bytes: u64,
    /// The time of one load that misses the caches.
    pub latency_ns: f64,
    /// The bandwidth for each number of threads, the fewest first.
    pub bandwidth: Vec<BandwidthAtThreads>,
    /// What the firmware declares, which it does only for the memory's nearest CPUs.
    pub firmware: Option<Firmware>,
}

/// The bandwidth that some threads get together.
#[derive(Serialize)]
pub struct BandwidthAtThreads {
    /// The number of threads.
    pub threads: usize,
    /// The megabytes that they read in a second.
    pub read_mb_s: f64,
    /// The megabytes that they write in a second.
    pub write_mb_s: f64,
}

/// Returns the document that `--json` prints. `cache_bytes` is the size of the machine's cache.
pub fn json(pairs: &[NodePairResult], cache_bytes: Option<u64>) -> Value {
    json!({"schema": 1, "cache_bytes": cache_bytes, "pairs": pairs})
}

/// Writes the table, and how to read it. `cache_bytes` is the size of the machine's cache.
pub fn write_text(
    pairs: &[NodePairResult],
    cache_bytes: Option<u64>,
    page: &mut Page,
) -> io::Result<()> {
    page.table(&HEADINGS, pairs.iter().flat_map(rows).collect())?;
    page.heading("How this was measured")?;
    page.paragraph("  ", METHOD)?;

    let trusted_bytes = TRUSTED_BUFFER_IN_CACHES * cache_bytes.unwrap_or(0);
    if pairs.iter().any(|pair| pair.buffer_bytes < trusted_bytes) {
        page.paragraph("  ! ", SMALL_BUFFER_WARNING)?;
    }
    Ok(())
}

/// Returns a row for each number of threads. What they have in common is only in the first.
fn rows(pair: &NodePairResult) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (index, bandwidth) in pair.bandwidth.iter().enumerate() {
        let once = |cell: String| if index == 0 { cell } else { String::new() };
        rows.push(vec![
            once(pair.cpu_node.to_string()),
            once(format!("{} ({})", pair.memory_node, pair.memory_kind)),
            once(format!("{:.0}", pair.latency_ns)),
            bandwidth.threads.to_string(),
            in_gigabytes(bandwidth.read_mb_s),
            in_gigabytes(bandwidth.write_mb_s),
            once(or_dash(pair.firmware.map(describe_firmware))),
        ]);
    }
    rows
}

fn describe_firmware(figures: Firmware) -> String {
    let rate = |mb_s: Option<u64>| or_dash(mb_s.map(|mb_s| in_gigabytes(mb_s as f64)));
    format!(
        "{} ns, read {}, write {}",
        or_dash(figures.read_latency_ns.map(|latency| latency.to_string())),
        rate(figures.read_bandwidth_mb_s),
        rate(figures.write_bandwidth_mb_s)
    )
}

fn in_gigabytes(megabytes: f64) -> String {
    format!("{:.1}", megabytes / 1e3)
}
