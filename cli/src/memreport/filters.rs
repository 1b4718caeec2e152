//! The flags of `memreport` that narrow a report to some of a run's samples or objects.
//!
//! The comment on each field is its text in `--help`.

use crate::settings::time;
use clap::Args;
use memprof_profile::{Filter, ObjectKind};
use memprof_trace::{NodeId, Time};

/// The filters as they were given.
#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArguments {
    /// Only these processes: pids, or parts of a program's name
    #[arg(long, value_delimiter = ',')]
    process: Vec<String>,
    /// Only these threads: tids, or parts of a name
    #[arg(long, value_delimiter = ',')]
    thread: Vec<String>,
    /// Only accesses from CPUs of these nodes
    #[arg(long, value_delimiter = ',')]
    node: Vec<u16>,
    /// Only from this long after the start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Only up to this long after the start
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
    /// Only objects of these kinds
    #[arg(long, value_delimiter = ',', value_parser = ObjectKind::ALL.map(ObjectKind::name))]
    kind: Vec<String>,
    /// Only accesses with this function, or part of a name, on their stack
    #[arg(long)]
    function: Vec<String>,
    /// Only loads, or only stores
    #[arg(long, value_parser = ["load", "store"])]
    access: Option<String>,
    /// Only accesses whose measured latency is at least this
    #[arg(long, value_name = "CYCLES")]
    min_latency: Option<u32>,
}

impl FilterArguments {
    /// Tells whether `--from` and `--to` leave no time between them.
    pub fn leaves_no_time(&self) -> bool {
        match (self.from, self.to) {
            (Some(from), Some(to)) => from >= to,
            _ => false,
        }
    }

    /// Returns the filter to load a profile with.
    pub fn filter(&self) -> Filter {
        // With no `--kind` this comes out empty, which a filter takes to mean every kind.
        let mut kinds = ObjectKind::ALL.to_vec();
        kinds.retain(|kind| self.kind.iter().any(|name| name == kind.name()));

        Filter {
            processes: self.process.clone(),
            threads: self.thread.clone(),
            from: self.from,
            to: self.to,
            kinds,
            nodes: self.node.iter().copied().map(NodeId).collect(),
            functions: self.function.clone(),
            writes: self.access.as_deref().map(|access| access == "store"),
            min_latency: self.min_latency,
        }
    }
}
