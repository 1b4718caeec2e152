use crate::settings::{size, time};
use clap::{ArgGroup, Parser};
use memprof_profile::{Filter, LoadOptions, ObjectKind};
use memprof_report::Gate;
use memprof_report::plan::Capacities;
use memprof_trace::{NodeId, Time};
use std::path::PathBuf;

/// Reports which objects a recorded program reached on the wrong NUMA node or memory tier, and what to do about it.
#[derive(Parser)]
#[command(name = "memreport", version, group = ArgGroup::new("format"))]
pub struct Arguments {
    /// Recordings, which are merged by site [default: the newest in the current folder, or the newest MPI job]
    #[arg(value_name = "DIR")]
    pub recordings: Vec<PathBuf>,
    /// Write one self-contained page, memreport.html
    #[arg(long, group = "format")]
    pub html: bool,
    /// Print JSON
    #[arg(long, group = "format")]
    pub json: bool,
    /// Print the objects as CSV
    #[arg(long, group = "format")]
    pub csv: bool,
    /// Print folded stacks, for flame graph tools
    #[arg(long, group = "format")]
    pub folded: bool,
    /// Write charts and flame graphs into memreport-svg/
    #[arg(long, group = "format")]
    pub svg: bool,
    /// Write memreport.pb.gz, for pprof
    #[arg(long, group = "format")]
    pub pprof: bool,
    /// Write a placement plan, memprof-plan.toml, for `memprof run --plan`
    #[arg(long, group = "format")]
    pub plan: bool,
    /// Tell one object's story, given its id or part of its name
    #[arg(long, group = "format", value_name = "NAME")]
    pub object: Option<String>,
    /// Where the output goes instead; - is standard output
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// What --folded counts
    #[arg(long, requires = "folded", default_value = "accesses", value_parser = memprof_report::flame::Metric::ALL.map(|metric| metric.name()))]
    pub metric: String,
    /// How many objects the terminal summary lists
    #[arg(long, value_name = "N", default_value_t = 15)]
    pub top: usize,
    /// Add a placement predicted for N nodes, or `off`
    #[arg(long, value_name = "N", value_parser = nodes)]
    pub predict: Option<u16>,
    /// Predict which objects keep DRAM if there is only this much: a size, several with commas, or `sweep`
    #[arg(long, value_name = "SIZE", value_parser = capacities)]
    pub fast_capacity: Option<Capacities>,
    /// Where a plan puts the rest [default: the recorded machine's slow tiers]
    #[arg(long, value_name = "NODE", value_delimiter = ',', requires_all = ["fast_capacity", "plan"])]
    pub slow_nodes: Vec<u16>,
    /// Show each object's change since this recording; repeat it for the ranks of a job
    #[arg(long, value_name = "BEFORE", conflicts_with_all = ["csv", "pprof", "plan", "object"])]
    pub diff: Vec<PathBuf>,
    /// Exit with 3 if a share is exceeded: remote=20%, tiered=5% or non-local=25%
    #[arg(long, value_name = "WHAT=PERCENT")]
    pub fail_above: Vec<Gate>,
    /// Name sites for this function's callers, as for malloc's
    #[arg(long, value_name = "FUNCTION", value_delimiter = ',')]
    alloc_fn: Vec<String>,

    /// Only these processes: pids, or parts of a program's name
    #[arg(long, value_delimiter = ',', help_heading = "Filters")]
    process: Vec<String>,
    /// Only these threads: tids, or parts of a name
    #[arg(long, value_delimiter = ',', help_heading = "Filters")]
    thread: Vec<String>,
    /// Only accesses from CPUs of these nodes
    #[arg(long, value_delimiter = ',', help_heading = "Filters")]
    node: Vec<u16>,
    /// Only from this long after the start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Filters")]
    from: Option<Time>,
    /// Only up to this long after the start
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Filters")]
    to: Option<Time>,
    /// Only objects of these kinds
    #[arg(long, value_delimiter = ',', value_parser = ObjectKind::ALL.map(ObjectKind::name), help_heading = "Filters")]
    kind: Vec<String>,
    /// Only accesses with this function, or part of a name, on their stack
    #[arg(long, help_heading = "Filters")]
    function: Vec<String>,
    /// Only loads, or only stores
    #[arg(long, value_parser = ["load", "store"], help_heading = "Filters")]
    access: Option<String>,
    /// Only accesses whose measured latency is at least this
    #[arg(long, value_name = "CYCLES", help_heading = "Filters")]
    min_latency: Option<u32>,
}

/// `off` is 0.
fn nodes(text: &str) -> Result<u16, String> {
    let count = if text == "off" {
        Some(0)
    } else {
        text.parse().ok().filter(|count| (2..=64).contains(count))
    };
    count.ok_or("give a number of nodes from 2 to 64, or `off`".into())
}

fn capacities(text: &str) -> Result<Capacities, String> {
    if text.trim().eq_ignore_ascii_case("sweep") {
        return Ok(Capacities::Sweep);
    }
    let mut sizes: Vec<u64> = text
        .split(',')
        .map(size)
        .collect::<Result<_, _>>()
        .map_err(|remedy| format!("{remedy}, several with commas, or `sweep`"))?;
    sizes.sort_unstable();
    Ok(Capacities::Given(sizes))
}

impl Arguments {
    /// Returns what these arguments ask of the loading of a profile.
    pub fn options(&self) -> LoadOptions {
        let filter = Filter {
            processes: self.process.clone(),
            threads: self.thread.clone(),
            from: self.from,
            to: self.to,
            kinds: ObjectKind::ALL
                .into_iter()
                .filter(|kind| self.kind.iter().any(|name| name == kind.name()))
                .collect(),
            nodes: self.node.iter().copied().map(NodeId).collect(),
            functions: self.function.clone(),
            writes: self.access.as_deref().map(|access| access == "store"),
            min_latency: self.min_latency,
        };
        LoadOptions {
            filter,
            allocation_functions: self.alloc_fn.clone(),
            for_planning: self.plan || self.fast_capacity.is_some(),
            ..LoadOptions::default()
        }
    }
}
