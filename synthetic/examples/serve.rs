//! Puts the recorder's join under the load of a made-up service, and prints what that cost as JSON.
//!
//! ```sh
//! cargo run --release --example serve -- hour --seconds 3600
//! ```

use anyhow::Result;
use clap::{Parser, value_parser};
use memprof_sampler::sys::process::own_usage;
use memprof_synthetic::{Service, ServiceRun};
use serde_json::json;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Puts the recorder's join under the load of a made-up service, and prints what that cost
#[derive(Parser)]
struct ServeArguments {
    /// The folder to create
    output: PathBuf,
    /// How many threads work
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    threads: u32,
    /// How many nodes there are
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..=1024))]
    nodes: u16,
    /// For how long it runs
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// How many blocks are allocated and freed in each second
    #[arg(long, default_value_t = 250_000)]
    pairs: u64,
    /// How many mappings are made and unmapped in each second
    #[arg(long, default_value_t = 1000)]
    unmaps: u64,
    /// Sample at the full rate throughout, as under -F
    #[arg(long)]
    fixed_rate: bool,
    /// Join nothing until the end, as a recorder that has fallen behind
    #[arg(long)]
    backlog: bool,
}

fn disk_bytes(folder: &Path) -> Result<u64> {
    const BLOCK_BYTES: u64 = 512;
    let mut bytes = 0;
    for file in folder.read_dir()? {
        bytes += file?.metadata()?.blocks() * BLOCK_BYTES;
    }
    Ok(bytes)
}

fn main() -> Result<()> {
    let arguments = ServeArguments::parse();
    let service = Service {
        threads: arguments.threads,
        nodes: arguments.nodes,
        seconds: arguments.seconds,
        pairs_per_second: arguments.pairs,
        unmaps_per_second: arguments.unmaps,
        has_fixed_rate: arguments.fixed_rate,
    };
    let mut run = ServiceRun::start(service, &arguments.output)?;

    let mut cpu_by_minute = vec![0.0; service.seconds.div_ceil(60) as usize];
    let mut most_disk_bytes = 0;
    while run.seconds() < service.seconds {
        let minute = run.seconds() as usize / 60;
        run.write_batch()?;
        most_disk_bytes = most_disk_bytes.max(disk_bytes(&arguments.output)?);
        if !arguments.backlog {
            let before_ns = own_usage().cpu_ns;
            run.folding.step()?;
            cpu_by_minute[minute] += (own_usage().cpu_ns - before_ns) as f64 / 1e9;
        }
    }

    let finishing = Instant::now();
    run.finish()?;
    let costs = json!({
        "cpu_seconds_by_minute": cpu_by_minute,
        "seconds_to_finish": finishing.elapsed().as_secs_f64(),
        "most_disk_bytes": most_disk_bytes,
        "most_memory_bytes": own_usage().peak_bytes,
    });
    println!("{costs}");
    Ok(())
}
