//! `memprof bandwidth` measures the latency and the bandwidth that each node's CPUs get from each
//! node's memory.

mod probe;
mod results;

use crate::machine::{self, AllowedCpus, Cpuset};
use crate::output::{print_json, stdout_style, tell, to_stdout};
use crate::settings;
use anyhow::{Result, ensure};
use clap::value_parser;
use indicatif::ProgressBar;
use memprof_report::text::Page;
use memprof_report::units;
use memprof_sampler::procfs;
use memprof_trace::topology::{Firmware, Node, Topology};
use memprof_trace::{CpuId, NodeId};
use probe::{ProbeBuffer, StreamKind};
use results::{BandwidthAtThreads, NodePairResult};
use std::collections::BTreeSet;
use std::time::Duration;

const SMALLEST_BUFFER: u64 = 1 << 20;
const LARGEST_BUFFER: u64 = 128 << 30;
const SMALLEST_DEFAULT_BUFFER: u64 = 256 << 20;
const DEFAULT_BUFFER_IN_CACHES: u64 = 8;

/// The arguments of `memprof bandwidth`.
#[derive(clap::Args)]
pub struct BandwidthArguments {
    /// The buffer on each node [default: eight times the cache, and at least 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = settings::size)]
    size: Option<u64>,

    /// Thread counts to try [default: powers of two, and all of a node's CPUs]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    threads: Vec<u16>,

    /// How long each measurement takes
    #[arg(long, value_name = "TIME", default_value = "200ms")]
    #[arg(value_parser = settings::duration)]
    duration: Duration,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A node, with those of its CPUs that this process may use. There is at least one.
struct UsableCpuNode {
    id: NodeId,
    cpus: Vec<CpuId>,
}

/// Runs the command.
pub fn run(arguments: &BandwidthArguments) -> Result<()> {
    let topology = machine::topology();
    let mut pairs = measure_every_pair(arguments, &topology)?;
    pairs.sort_by_key(|pair| (pair.cpu_node, pair.memory_node));

    if arguments.json {
        return print_json(&results::json(&pairs, topology.cache_bytes));
    }
    to_stdout(|out| {
        let mut page = Page {
            style: stdout_style(),
            out,
        };
        results::write_text(&pairs, topology.cache_bytes, &mut page)
    })
}

fn measure_every_pair(
    arguments: &BandwidthArguments,
    topology: &Topology,
) -> Result<Vec<NodePairResult>> {
    let cpu_nodes = usable_cpu_nodes(topology);
    let cpuset = Cpuset::of_this_process();
    if let Some(limit) = cpuset.limit_on(topology) {
        tell(format!("{limit}, so the others are not measured"));
    }
    let memory_nodes: Vec<&Node> = topology
        .memory_nodes()
        .filter(|node| cpuset.allows(node.id))
        .collect();
    let progress = ProgressBar::new((cpu_nodes.len() * memory_nodes.len()) as u64);

    let mut pairs = Vec::new();
    for memory in memory_nodes {
        // A machine with one memory node needs no policy, and a container may forbid setting one.
        let bind_to = topology.only_memory_node().is_none().then_some(memory.id);
        let buffer_bytes = buffer_bytes(arguments, topology, memory)?;
        let mut buffer = ProbeBuffer::new(bind_to, buffer_bytes, arguments.duration)?;

        for cpu_node in &cpu_nodes {
            pairs.push(NodePairResult {
                cpu_node: cpu_node.id,
                memory_node: memory.id,
                memory_kind: memory.kind.name(),
                buffer_bytes,
                latency_ns: buffer.latency_ns(cpu_node.cpus[0])?,
                bandwidth: measure_bandwidths(&mut buffer, &cpu_node.cpus, &arguments.threads)?,
                firmware: declared_figures(topology, cpu_node.id, memory),
            });
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(pairs)
}

fn usable_cpu_nodes(topology: &Topology) -> Vec<UsableCpuNode> {
    let allowed = AllowedCpus::of_this_process();
    let mut nodes = Vec::new();
    for node in &topology.nodes {
        let cpus = allowed.on(node);
        if !cpus.is_empty() {
            nodes.push(UsableCpuNode { id: node.id, cpus });
        }
    }
    nodes
}

/// Returns the size of the buffer to put on `node`.
fn buffer_bytes(arguments: &BandwidthArguments, topology: &Topology, node: &Node) -> Result<u64> {
    // Binding more than a node has free would wake the out-of-memory killer, which may choose
    // someone else.
    let room = match procfs::available_bytes(node.id) {
        Some(available) => LARGEST_BUFFER.min(available / 2),
        None => LARGEST_BUFFER,
    };
    let beyond_the_cache = DEFAULT_BUFFER_IN_CACHES * topology.cache_bytes.unwrap_or(0);
    let default = beyond_the_cache.max(SMALLEST_DEFAULT_BUFFER).min(room);

    let bytes = arguments.size.unwrap_or(default);
    ensure!(
        (SMALLEST_BUFFER..=room).contains(&bytes),
        "on node {} the buffer can be from 1 MiB to {}; change --size",
        node.id,
        units::bytes(room)
    );
    Ok(bytes)
}

fn measure_bandwidths(
    buffer: &mut ProbeBuffer,
    cpus: &[CpuId],
    wanted_threads: &[u16],
) -> Result<Vec<BandwidthAtThreads>> {
    let mut bandwidths = Vec::new();
    for threads in thread_counts(wanted_threads, cpus.len()) {
        bandwidths.push(BandwidthAtThreads {
            threads,
            read_mb_s: buffer.bandwidth_mb_s(&cpus[..threads], StreamKind::Read)?,
            write_mb_s: buffer.bandwidth_mb_s(&cpus[..threads], StreamKind::Write)?,
        });
    }
    Ok(bandwidths)
}

/// Returns the numbers of threads to try, none of which is more than there are CPUs.
fn thread_counts(wanted: &[u16], cpu_count: usize) -> BTreeSet<usize> {
    if wanted.is_empty() {
        let mut counts: BTreeSet<usize> = (0..=cpu_count.ilog2()).map(|power| 1 << power).collect();
        counts.insert(cpu_count);
        return counts;
    }
    wanted
        .iter()
        .map(|&count| cpu_count.min(count.into()))
        .collect()
}

/// Returns what the firmware declares for this pair. The kernel publishes that only for the CPUs
/// that are nearest to the memory.
fn declared_figures(topology: &Topology, cpu_node: NodeId, memory: &Node) -> Option<Firmware> {
    let mut own_distance = None;
    let mut distances_to_cpus = Vec::new();
    for &(id, distance) in &memory.distances {
        if topology.node(id).is_some_and(|node| !node.cpus.is_empty()) {
            distances_to_cpus.push(distance);
        }
        if id == cpu_node {
            own_distance = Some(distance);
        }
    }

    let is_nearest = own_distance == distances_to_cpus.into_iter().min();
    let has_figures = memory.firmware != Firmware::default();
    (is_nearest && has_figures).then_some(memory.firmware)
}
