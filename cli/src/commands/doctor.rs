//! `memprof doctor`: what this machine has, what works on it, and what would fix the rest.

use crate::output::to_stdout;
use crate::settings::Sampling;
use anyhow::{Result, bail};
use memprof_report::units;
use memprof_sampler::event_specs::{self, PMU_FOLDER};
use memprof_sampler::sources::{self, PERF_SOURCES};
use memprof_sampler::{locate, procfs, sys, topology};
use memprof_trace::sample::Source;
use memprof_trace::topology::{Node, Topology};
use serde_json::json;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Describe the machine whose sys/ and proc/ are in this folder. Nothing is opened
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Profile a built-in workload whose answers are known, through the best source
    #[arg(long, conflicts_with_all = ["json", "root"])]
    self_test: bool,
}

struct SourceStatus {
    source: Source,
    /// The events that it would use, or why it does not work.
    events: Result<Vec<String>, String>,
}

struct Examination {
    host: String,
    kernel: String,
    /// Whether events were really opened, and not only planned.
    is_live: bool,
    topology: Topology,
    sources: Vec<SourceStatus>,
    counters: BTreeSet<String>,
    page_node_problem: Option<&'static str>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if let Some(root) = arguments
        .root
        .as_ref()
        .filter(|root| !root.join("sys/devices/system").is_dir())
    {
        bail!(
            "{} has no sys/devices/system; name the folder that holds sys/ and proc/",
            root.display()
        );
    }
    let examination = Examination::new(arguments.root.as_deref());
    to_stdout(|out| {
        if arguments.json {
            examination.write_json(out)
        } else {
            examination.write_text(out)
        }
    })?;
    if arguments.self_test {
        super::self_test::run()
    } else {
        Ok(())
    }
}

impl Examination {
    fn new(snapshot: Option<&Path>) -> Examination {
        let (root, mut options) = (
            snapshot.unwrap_or(Path::new("/")),
            Sampling::from_environment(&mut Vec::new()).options(),
        );
        if snapshot.is_some() {
            options.pmu_folder = root.join(&PMU_FOLDER[1..]);
        }
        let events = |source| match snapshot {
            None => sources::try_source(source, &options),
            Some(_) => Ok(
                sources::plan_source(source, &options.pmu_folder, options.tuning)?
                    .into_iter()
                    .map(|event| event.name)
                    .collect(),
            ),
        };
        let signal = SourceStatus {
            source: Source::Signal,
            events: Ok(vec!["a CPU-time timer for each thread".into()]),
        };
        let setting = |name: &str| {
            std::fs::read_to_string(root.join("proc/sys/kernel").join(name))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        Examination {
            host: if snapshot.is_some() {
                setting("hostname")
            } else {
                procfs::host_name()
            },
            kernel: setting("osrelease"),
            is_live: snapshot.is_none(),
            topology: topology::read(root),
            sources: PERF_SOURCES
                .into_iter()
                .map(|source| SourceStatus {
                    source,
                    events: events(source),
                })
                .chain([signal])
                .collect(),
            counters: event_specs::counters::plan(&options.pmu_folder)
                .into_iter()
                .map(|part| part.spec.name)
                .collect(),
            page_node_problem: (snapshot.is_none() && sys::memory::page_nodes(0, &[]).is_err())
                .then_some(locate::MOVE_PAGES_REFUSED),
        }
    }

    fn best(&self) -> Source {
        self.sources
            .iter()
            .find(|status| status.events.is_ok())
            .map_or(Source::None, |status| status.source)
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let source = |status: &SourceStatus| {
            let opens = if self.is_live {
                Some(status.events.is_ok())
            } else {
                status.events.is_err().then_some(false)
            };
            json!({"name": status.source.name(), "opens": opens, "events": status.events.as_ref().ok(), "reason": status.events.as_ref().err()})
        };
        let document = json!({
            "schema": 1,
            "version": env!("CARGO_PKG_VERSION"),
            "kernel": self.kernel,
            "nodes": self.topology.nodes.iter().map(|node| memprof_report::json::node(&self.host, node)).collect::<Vec<_>>(),
            "sources": self.sources.iter().map(source).collect::<Vec<_>>(),
            "best_source": self.is_live.then(|| self.best().name()),
            "counters": self.counters,
            "page_node_problem": self.page_node_problem,
        });
        writeln!(out, "{document:#}")
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "memprof {}, Linux {}\n\nNodes",
            env!("CARGO_PKG_VERSION"),
            memprof_report::printable(&self.kernel)
        )?;
        self.topology
            .nodes
            .iter()
            .try_for_each(|node| writeln!(out, "  {}", describe(node)))?;
        writeln!(out, "\nSources")?;
        for status in &self.sources {
            let verdict = match &status.events {
                Ok(events) if self.is_live => format!("works: {}", events.join(", ")),
                Ok(events) => format!("would try: {}", events.join(", ")),
                Err(reason) => format!("no: {reason}"),
            };
            writeln!(out, "  {:<7}{verdict}", status.source.name())?;
        }
        let counters: Vec<&str> = self.counters.iter().map(String::as_str).collect();
        writeln!(
            out,
            "\nCounters: {}",
            if counters.is_empty() {
                "none on this machine".into()
            } else {
                counters.join(", ")
            }
        )?;
        self.page_node_problem
            .iter()
            .try_for_each(|problem| writeln!(out, "Page nodes: {problem}"))?;
        if self.is_live {
            writeln!(out, "`--source auto` will use {}.", self.best().name())
        } else {
            Ok(())
        }
    }
}

fn describe(node: &Node) -> String {
    let distances: Vec<String> = node
        .distances
        .iter()
        .map(|(_, distance)| distance.to_string())
        .collect();
    let parts = [
        node.memory_bytes
            .filter(|&bytes| bytes > 0)
            .map(units::bytes),
        Some(if node.cpus.is_empty() {
            "no CPUs".into()
        } else {
            format!("CPUs {}", units::ranges(node.cpus.iter().map(|cpu| cpu.0)))
        }),
        node.socket.map(|socket| format!("socket {socket}")),
        node.local_memory
            .filter(|&home| home != node.id)
            .map(|home| format!("local memory on node {home}")),
        node.tier.map(|tier| format!("tier {tier}")),
        node.firmware
            .read_latency_ns
            .map(|latency| format!("{latency} ns by firmware")),
        node.firmware
            .read_bandwidth_mb_s
            .map(|bandwidth| format!("{bandwidth} MB/s by firmware")),
        Some(format!("distances {}", distances.join(" "))),
    ];
    format!(
        "{:>3}  {:<12}{}",
        node.id,
        node.kind.name(),
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )
}
