//! `memprof bandwidth`: what each node's CPUs get from each node's memory.

mod probe;

use crate::output::{terminal_style, to_stdout};
use crate::settings;
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use memprof_report::text::Page;
use memprof_report::units;
use memprof_sampler::{procfs, sys, topology};
use memprof_trace::topology::{Firmware, Node, Topology};
use memprof_trace::{CpuId, NodeId, Tid};
use probe::Buffer;
use serde::Serialize;
use std::io;
use std::path::Path;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// The buffer on each node [default: eight times the cache, and at least 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = settings::size)]
    size: Option<u64>,
    /// Thread counts to try [default: powers of two, and all of a node's CPUs]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    threads: Vec<u16>,
    /// How long each measurement takes
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = settings::duration)]
    duration: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Rate {
    threads: usize,
    read_mb_s: f64,
    write_mb_s: f64,
}

#[derive(Serialize)]
struct Pair {
    cpu_node: NodeId,
    memory_node: NodeId,
    memory_kind: &'static str,
    buffer_bytes: u64,
    latency_ns: f64,
    bandwidth: Vec<Rate>,
    /// Only from the nearest CPUs, which is all that the kernel publishes.
    firmware: Option<Firmware>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let topology = topology::read(Path::new("/"));
    let allowed = sys::process::affinity(Tid(0)).unwrap_or_default();
    let usable = |node: &Node| {
        (
            node.id,
            node.cpus
                .iter()
                .copied()
                .filter(|cpu| allowed.contains(cpu))
                .collect::<Vec<_>>(),
        )
    };
    let sockets: Vec<(NodeId, Vec<CpuId>)> = topology
        .nodes
        .iter()
        .map(usable)
        .filter(|(_, cpus)| !cpus.is_empty())
        .collect();
    let (progress, mut pairs) = (
        ProgressBar::new((sockets.len() * topology.memory_nodes().count()) as u64),
        Vec::new(),
    );
    for memory in topology.memory_nodes() {
        let buffer_bytes = buffer_bytes(&arguments, &topology, memory)?;
        let mut buffer = Buffer::new(
            Some(memory.id).filter(|_| topology.only_memory_node().is_none()),
            buffer_bytes,
            arguments.duration,
        )?;
        for (cpu_node, cpus) in &sockets {
            let latency_ns = buffer.latency(cpus[0])?;
            let mut rate = |threads: usize| {
                let cpus = &cpus[..threads];
                Ok(Rate {
                    threads,
                    read_mb_s: buffer.bandwidth(cpus, false)?,
                    write_mb_s: buffer.bandwidth(cpus, true)?,
                })
            };
            let bandwidth = thread_counts(&arguments.threads, cpus.len())
                .into_iter()
                .map(&mut rate)
                .collect::<Result<_>>()?;
            let firmware = Some(memory.firmware).filter(|figures| {
                *figures != Firmware::default() && is_nearest(&topology, *cpu_node, memory)
            });
            pairs.push(Pair {
                cpu_node: *cpu_node,
                memory_node: memory.id,
                memory_kind: memory.kind.name(),
                buffer_bytes,
                latency_ns,
                bandwidth,
                firmware,
            });
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    pairs.sort_by_key(|pair| (pair.cpu_node, pair.memory_node));
    to_stdout(|out| match arguments.json {
        true => {
            writeln!(
                out,
                "{:#}",
                serde_json::json!({"schema": 1, "cache_bytes": topology.cache_bytes, "pairs": pairs})
            )
        }
        false => write_text(
            &pairs,
            &topology,
            &mut Page {
                style: terminal_style(true),
                out,
            },
        ),
    })
}

/// Binding more than a node has free would wake the out-of-memory killer, which may choose someone else.
fn buffer_bytes(arguments: &Arguments, topology: &Topology, node: &Node) -> Result<u64> {
    let room = procfs::available_bytes(node.id)
        .map_or(u64::MAX, |bytes| bytes / 2)
        .min(128 << 30);
    let bytes = arguments.size.unwrap_or(
        (8 * topology.cache_bytes.unwrap_or(0))
            .max(256 << 20)
            .min(room),
    );
    ensure!(
        (1 << 20..=room).contains(&bytes),
        "on node {} the buffer can be from 1 MiB to {}; change --size",
        node.id,
        units::bytes(room)
    );
    Ok(bytes)
}

fn thread_counts(given: &[u16], cpus: usize) -> Vec<usize> {
    let wanted: Vec<usize> = if given.is_empty() {
        (0..14).map(|power| 1 << power).collect()
    } else {
        given.iter().map(|&count| count.into()).collect()
    };
    Vec::from_iter(
        wanted
            .into_iter()
            .map(|count| count.min(cpus))
            .collect::<std::collections::BTreeSet<_>>(),
    )
}

fn is_nearest(topology: &Topology, cpu_node: NodeId, memory: &Node) -> bool {
    let has_cpus = |id: NodeId| topology.node(id).is_some_and(|node| !node.cpus.is_empty());
    let from_cpus = || memory.distances.iter().filter(|(id, _)| has_cpus(*id));
    from_cpus()
        .find(|(id, _)| *id == cpu_node)
        .map(|(_, distance)| distance)
        == from_cpus().map(|(_, distance)| distance).min()
}

fn write_text(pairs: &[Pair], topology: &Topology, page: &mut Page) -> io::Result<()> {
    let gigabytes = |megabytes: f64| format!("{:.1}", megabytes / 1e3);
    let mut rows = Vec::new();
    for pair in pairs {
        let declared = |figures: Firmware| {
            let [read, write] = [figures.read_bandwidth_mb_s, figures.write_bandwidth_mb_s]
                .map(|rate| rate.map_or("-".into(), |rate| gigabytes(rate as f64)));
            format!(
                "{} ns, read {read}, write {write}",
                figures
                    .read_latency_ns
                    .map_or("-".into(), |latency| latency.to_string())
            )
        };
        let (memory, latency) = (
            format!("{} ({})", pair.memory_node, pair.memory_kind),
            format!("{:.0}", pair.latency_ns),
        );
        let mut once = [
            pair.cpu_node.to_string(),
            memory,
            latency,
            pair.firmware.map_or("-".into(), declared),
        ];
        for rate in &pair.bandwidth {
            let [cpus, memory, latency, firmware] = std::mem::take(&mut once);
            rows.push(vec![
                cpus,
                memory,
                latency,
                rate.threads.to_string(),
                gigabytes(rate.read_mb_s),
                gigabytes(rate.write_mb_s),
                firmware,
            ]);
        }
    }
    page.table(
        &[
            "CPU node",
            "memory node",
            "latency ns",
            "threads",
            "read GB/s",
            "write GB/s",
            "firmware declares",
        ],
        rows,
    )?;
    page.heading("How this was measured")?;
    page.paragraph("  ", "Latency is one thread's random pointer chase. Bandwidth is sequential, and counts the program's own bytes: a store also reads its line. Firmware figures are not measurements, and exist only for a node's nearest CPUs.")?;
    match pairs.iter().any(|pair| pair.buffer_bytes < 4 * topology.cache_bytes.unwrap_or(0)) {
        true => page.paragraph(
            "  ! ",
            "The buffer was under four times the cache, so these are partly the cache's figures; raise --size.",
        ),
        false => Ok(()),
    }
}
