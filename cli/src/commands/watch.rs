//! `memprof watch`: every access to one variable, from the CPU's debug registers.

use crate::attach;
use crate::output::{say, terminal_style, to_stdout};
use crate::settings::{self, FaultChoice, Sampling, SourceChoice};
use anyhow::{Context, Result, anyhow, bail, ensure};
use memprof_profile::{LiveProfile, Profile};
use memprof_report::live::Touches;
use memprof_report::text::Page;
use memprof_report::units;
use memprof_sampler::sources::SourceOptions;
use memprof_sampler::{Sampler, Scope, code, procfs, sys};
use memprof_trace::sample::{Access, AccessOutcome, DataAccess, KernelRecord};
use memprof_trace::{Address, Pid};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// The process
    #[arg(short, long)]
    pid: u32,
    /// One or two of SYMBOL, SYMBOL+OFFSET and 0xADDRESS
    #[arg(required = true, num_args = 1..=2, value_name = "WHAT")]
    targets: Vec<String>,
    /// How many bytes to watch at each [default: the variable's size, up to 8]
    #[arg(long, value_parser = ["1", "2", "4", "8"])]
    length: Option<String>,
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

pub fn run(arguments: Arguments) -> Result<()> {
    let pid = Pid(arguments.pid);
    ensure!(
        !procfs::mappings(pid).is_empty(),
        "there is no process {pid} that you may look into; check the pid, or run as root"
    );
    let length = arguments
        .length
        .as_ref()
        .and_then(|length| length.parse().ok());
    let watches = arguments
        .targets
        .iter()
        .map(|target| resolve(pid, target, length))
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        watches.len() == 1 || watches[0].0 != watches[1].0,
        "both are at one address; name it once"
    );
    let profile = gather(&arguments, watches.clone())?;

    let mut results = arguments
        .targets
        .iter()
        .zip(watches)
        .map(|(name, (address, bytes))| (name, address.0, bytes, Touches::new(&profile, address)));
    if arguments.json {
        let describe = |(name, address, bytes, touches): (_, u64, _, Touches)| {
            let mut watch = touches.json();
            (watch["name"], watch["address"], watch["bytes"]) =
                (json!(name), json!(format!("{address:#x}")), json!(bytes));
            watch
        };
        return to_stdout(|out| {
            writeln!(
                out,
                "{:#}",
                json!({"schema": 1, "lost": profile.unmatched.lost, "watches": results.map(describe).collect::<Value>()})
            )
        });
    }
    if profile.unmatched.lost > 0 {
        say(
            "memprof",
            format_args!(
                "{} hits were lost, so the counts are too low",
                units::count(profile.unmatched.lost)
            ),
        );
    }
    to_stdout(|out| {
        let mut page = Page {
            style: terminal_style(true),
            out,
        };
        results.try_for_each(|(name, address, bytes, touches)| {
            page.heading(&format!(
                "{name}: {} at {address:#x}",
                units::counted(bytes as usize, "byte")
            ))?;
            page.parts(&touches.section())
        })
    })
}

fn gather(arguments: &Arguments, watches: Vec<(Address, u64)>) -> Result<Profile> {
    attach::prepare();
    let options = SourceOptions {
        watches,
        ..Sampling {
            source: SourceChoice::Timer,
            faults: FaultChoice::Off,
            ..Sampling::default()
        }
        .options()
    };
    let mut live = LiveProfile::new(sys::now());
    let mut sampler = Sampler::start(None, &options, &Scope::Processes(vec![Pid(arguments.pid)]))
        .map_err(|reason| anyhow!(reason))?;
    let (should_stop, mut batches, mut hits) =
        (attach::stopwatch(Some(arguments.duration)), Vec::new(), 0);
    let is_hit = |(_, record): &&(_, KernelRecord)| {
        matches!(
            record,
            KernelRecord::Access(
                _,
                Access {
                    outcome: AccessOutcome::Data(DataAccess { write: false, .. }),
                    ..
                }
            )
        )
    };
    loop {
        sampler.wait(-1, 20);
        let is_last = should_stop() || hits >= arguments.count || sampler.all_tasks_have_ended();
        batches.extend(
            sampler
                .round(is_last)
                .inspect(|batch| hits += batch.records.iter().filter(is_hit).count()),
        );
        if is_last {
            break;
        }
    }
    // The program gets its speed back before any symbols are read.
    drop(sampler);
    batches.into_iter().for_each(|batch| live.add(batch));
    Ok(live.finish())
}

fn number(text: &str) -> Option<u64> {
    text.trim()
        .to_ascii_lowercase()
        .strip_prefix("0x")
        .map_or_else(
            || text.trim().parse().ok(),
            |hex| u64::from_str_radix(hex, 16).ok(),
        )
}

/// The address, and as many bytes as the hardware can watch there.
fn resolve(pid: Pid, target: &str, length: Option<u64>) -> Result<(Address, u64)> {
    let (address, size) =
        number(target).map_or_else(|| find_symbol(pid, target), |address| Ok((address, 8)))?;
    ensure!(
        procfs::mappings(pid)
            .iter()
            .any(|mapping| mapping.range.contains(&address)),
        "process {pid} has nothing mapped at {address:#x}; check the address"
    );
    let bytes = length.unwrap_or(1 << size.clamp(1, 8).ilog2().min(address.trailing_zeros()));
    ensure!(
        address.is_multiple_of(bytes),
        "{address:#x} is not a multiple of {bytes}, as the hardware requires; lower --length"
    );
    if size > bytes && length.is_none() {
        say(
            "memprof",
            format_args!(
                "a watchpoint covers up to 8 aligned bytes, so only the first {bytes} of {target} are watched; add +OFFSET for others"
            ),
        );
    }
    Ok((Address(address), bytes))
}

/// The address, and how much of the variable lies from there on.
fn find_symbol(pid: Pid, target: &str) -> Result<(u64, u64)> {
    let (name, offset) = target
        .rsplit_once('+')
        .and_then(|(name, offset)| Some((name.trim(), number(offset)?)))
        .unwrap_or((target, 0));
    let in_module = |loaded: memprof_trace::sample::LoadedModule| {
        let variables = memprof_symbols::find_variables(&loaded.module, pid, name);
        (!variables.is_empty()).then(|| {
            variables
                .iter()
                .map(|variable| (loaded.bias.wrapping_add(variable.start), variable.size))
                .collect::<Vec<_>>()
        })
    };
    let found = code::modules(pid).into_iter().find_map(in_module);
    match found.with_context(|| {
        format!("process {pid} has no variable called {name}; if its binary is stripped, give an address")
    })?[..]
    {
        [(start, size)] if offset < size => {
            Ok((start + offset, if offset > 0 { (size - offset).min(8) } else { size }))
        }
        [(_, size)] => bail!("{name} has only {size} bytes; give a smaller offset"),
        ref several => bail!(
            "several variables are called {name}; give one of {}",
            several.iter().map(|(start, _)| format!("{start:#x}")).collect::<Vec<_>>().join(", ")
        ),
    }
}
