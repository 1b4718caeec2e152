//! Writes the recording of a synthetic run, and prints each object's true counts as CSV.
//!
//! ```sh
//! cargo run --release --example generate -- big --threads 256 --nodes 8 --samples 10000000
//! memreport big
//! ```

use clap::{Parser, value_parser};
use memprof_synthetic::{Scenario, ScenarioSize, write_recording};
use std::path::PathBuf;
use std::process::ExitCode;

/// Writes the recording of a synthetic run, and prints each object's true counts as CSV
#[derive(Parser)]
struct GenerateArguments {
    /// The folder to create
    output: PathBuf,
    /// The same seed always gives the same run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many nodes have CPUs
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..=1024))]
    nodes: u16,
    /// How many threads work
    #[arg(long, default_value_t = 256)]
    threads: u32,
    /// How many objects there are
    #[arg(long, default_value_t = 40, value_parser = value_parser!(u32).range(1..))]
    objects: u32,
    /// How many phases there are
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    phases: u32,
    /// How many samples there are in all
    #[arg(long, default_value_t = 1_000_000)]
    samples: u64,
    /// Give the samples levels and latencies, as the CPU's own have
    #[arg(long)]
    hardware: bool,
}

fn main() -> ExitCode {
    let arguments = GenerateArguments::parse();
    if arguments.threads < arguments.nodes.into() {
        eprintln!("generate: each node needs a thread; raise --threads or lower --nodes");
        return ExitCode::FAILURE;
    }
    let size = ScenarioSize {
        nodes: arguments.nodes,
        threads: arguments.threads,
        objects: arguments.objects as usize,
        phases: arguments.phases as usize,
        samples: arguments.samples,
    };
    let mut scenario = Scenario::random(arguments.seed, size);
    scenario.has_hardware_samples = arguments.hardware;

    let truth = match write_recording(&scenario, &arguments.output) {
        Ok(truth) => truth,
        Err(error) => {
            eprintln!("generate: {error}");
            return ExitCode::FAILURE;
        }
    };
    println!("name,pattern,local,remote,tiered");
    for object in truth.objects {
        let pattern = object.pattern.name();
        println!(
            "{},{pattern},{},{},{}",
            object.name, object.local, object.remote, object.tiered
        );
    }
    ExitCode::SUCCESS
}
