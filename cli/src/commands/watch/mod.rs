//! `memprof watch` shows every access to one or two variables of a running process.
//!
//! It does not sample. It sets a watchpoint in the CPU's debug registers, which traps each access.

mod watchpoint;

use crate::attach::{self, Deadline};
use crate::output::{print_json, stdout_style, tell, to_stdout};
use crate::sampling::{FaultChoice, SamplingFlags, SourceChoice};
use crate::settings;
use anyhow::{Result, anyhow, ensure};
use memprof_profile::{LiveJoin, LoadOptions, Profile, SampleLimit};
use memprof_report::live::Touches;
use memprof_report::text::Page;
use memprof_report::units;
use memprof_sampler::sources::{SourceOptions, WatchedBytes};
use memprof_sampler::{Sampler, Scope, procfs, sys};
use memprof_trace::Pid;
use memprof_trace::sample::{AccessOutcome, KernelRecord};
use serde_json::json;
use std::time::Duration;
use watchpoint::NamedWatchpoint;

const POLL_MS: i32 = 20;

/// The arguments of `memprof watch`.
#[derive(clap::Args)]
pub struct WatchArguments {
    /// The process
    #[arg(short, long)]
    pid: u32,

    /// One or two of SYMBOL, SYMBOL+OFFSET and 0xADDRESS
    #[arg(required = true, num_args = 1..=2, value_name = "WHAT")]
    targets: Vec<String>,

    /// How many bytes to watch at each [default: the variable's size, up to 8]
    #[arg(long)]
    length: Option<WatchLength>,

    /// Stop after this long
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = settings::duration)]
    duration: Duration,

    /// Or after about this many accesses, each of which costs the program microseconds
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    count: usize,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The numbers of bytes that a debug register can watch.
#[derive(Clone, Copy, clap::ValueEnum)]
enum WatchLength {
    #[value(name = "1")]
    One = 1,
    #[value(name = "2")]
    Two = 2,
    #[value(name = "4")]
    Four = 4,
    #[value(name = "8")]
    Eight = 8,
}

/// Runs the command.
pub fn run(arguments: &WatchArguments) -> Result<()> {
    let pid = Pid(arguments.pid);
    ensure!(
        !procfs::mappings(pid).is_empty(),
        "there is no process {pid} that you may look into; check the pid, or run as root"
    );

    let length = arguments.length.map(|length| length as u64);
    let mut watchpoints = Vec::new();
    for target in &arguments.targets {
        watchpoints.push(NamedWatchpoint::resolve(pid, target, length)?);
    }
    if let [first, second] = &watchpoints[..] {
        ensure!(
            first.address != second.address,
            "both are at one address; name it once"
        );
    }

    let profile = gather(arguments, &watchpoints)?;
    if arguments.json {
        print_as_json(&profile, &watchpoints)
    } else {
        print_as_text(&profile, &watchpoints)
    }
}

/// Watches until there are enough accesses, the time is up, or the process ends.
fn gather(arguments: &WatchArguments, watchpoints: &[NamedWatchpoint]) -> Result<Profile> {
    attach::prepare();
    // Each access is counted by its address and its stack, so none may be dropped.
    let options = LoadOptions {
        sample_limit: SampleLimit::UNLIMITED,
        ..LoadOptions::default()
    };
    let mut live = LiveJoin::new(sys::now(), sys::page_size(), options);
    let scope = Scope::Processes(vec![Pid(arguments.pid)]);
    let mut sampler = Sampler::start(None, &source_options(watchpoints), &scope)
        .map_err(|reason| anyhow!(reason))?;

    let deadline = Deadline::after(Some(arguments.duration));
    let mut batches = Vec::new();
    let mut hits = 0;
    loop {
        sampler.wait(None, POLL_MS);
        let is_last =
            deadline.has_come() || hits >= arguments.count || sampler.all_tasks_have_ended();
        if let Some(batch) = sampler.round(is_last) {
            hits += batch
                .records
                .iter()
                .filter(|(_, record)| is_hit(record))
                .count();
            batches.push(batch);
        }
        if is_last {
            break;
        }
    }

    // The program gets its speed back before any symbols are read.
    drop(sampler);
    for batch in batches {
        live.add(batch);
    }
    Ok(live.finish())
}

/// Returns the sampler's options. The watchpoints take the place of the source's own events, so no
/// timer runs: `Timer` is named only as a source that uses perf events and needs no PMU.
fn source_options(watchpoints: &[NamedWatchpoint]) -> SourceOptions {
    let flags = SamplingFlags {
        source: SourceChoice::Timer,
        faults: FaultChoice::Off,
        ..SamplingFlags::default()
    };
    let mut options = flags.source_options();
    for watchpoint in watchpoints {
        options.watches.push(WatchedBytes {
            address: watchpoint.address,
            bytes: watchpoint.bytes,
        });
    }
    options
}

/// Returns whether a record counts as one access. The hardware can trap all accesses or only
/// writes, so a write comes twice: once among all accesses, and once marked as a write.
fn is_hit(record: &KernelRecord) -> bool {
    let KernelRecord::Access(_, access) = record else {
        return false;
    };
    matches!(&access.outcome, AccessOutcome::Data(data) if !data.write)
}

fn print_as_json(profile: &Profile, watchpoints: &[NamedWatchpoint]) -> Result<()> {
    let mut watches = Vec::new();
    for watchpoint in watchpoints {
        let mut watch = Touches::new(profile, watchpoint.address).json();
        watch["name"] = json!(watchpoint.name);
        watch["address"] = json!(format!("{:#x}", watchpoint.address.0));
        watch["bytes"] = json!(watchpoint.bytes);
        watches.push(watch);
    }
    print_json(&json!({"schema": 1, "lost": profile.unmatched.lost, "watches": watches}))
}

fn print_as_text(profile: &Profile, watchpoints: &[NamedWatchpoint]) -> Result<()> {
    if profile.unmatched.lost > 0 {
        let lost = units::count(profile.unmatched.lost);
        tell(format!("{lost} hits were lost, so the counts are too low"));
    }
    to_stdout(|out| {
        let mut page = Page {
            style: stdout_style(),
            out,
        };
        for NamedWatchpoint {
            name,
            address,
            bytes,
        } in watchpoints
        {
            let length = units::counted(*bytes as usize, "byte");
            page.heading(&format!("{name}: {length} at {:#x}", address.0))?;
            page.parts(&Touches::new(profile, *address).section())?;
        }
        Ok(())
    })
}
