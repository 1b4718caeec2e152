//! Fills in the *setup*: the first note of a recording, which says where and how it was made.

use crate::event_specs::{EventSpec, Role, SampleRate};
use crate::scope::Scope;
use crate::{procfs, topology};
use memprof_settings::{JOB_SIZE_VARIABLES, JOB_VARIABLES, RANK_VARIABLES};
use memprof_trace::sample::Setup;
use std::path::Path;

/// Returns a setup with all that is known before any event is opened.
pub fn describe_machine(scope: &Scope) -> Setup {
    let topology = topology::read(Path::new("/"));
    let has_several_nodes = topology.only_memory_node().is_none();
    let mut setup = Setup {
        host: procfs::host_name(),
        numa_balancing: has_several_nodes && procfs::numa_balancing_is_on(),
        huge_pages: procfs::huge_pages_are_possible(),
        topology,
        // This names what is observed if it was already running, and is `None` for our own program.
        attached: scope.attached(),
        ..Setup::default()
    };

    // Our environment says nothing of a program that was running before we came.
    if setup.attached.is_none() {
        describe_job(&mut setup);
    }
    setup
}

/// Adds what a launcher of parallel jobs, such as MPI's or Slurm's, has put in the environment.
fn describe_job(setup: &mut Setup) {
    setup.rank = first_number_in(&RANK_VARIABLES);
    setup.job_size = first_number_in(&JOB_SIZE_VARIABLES);

    let job_parts: Vec<String> = JOB_VARIABLES.into_iter().filter_map(variable).collect();
    if !job_parts.is_empty() {
        setup.job = Some(job_parts.join("/"));
    }
}

fn first_number_in(variables: &[&str]) -> Option<u32> {
    variables
        .iter()
        .find_map(|name| variable(name)?.parse().ok())
}

/// Returns a variable's value. One that is not text counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Adds the events that a source has opened, of which the first samples accesses.
pub fn describe_events(setup: &mut Setup, specs: &[EventSpec]) {
    setup.events = specs.iter().map(|spec| spec.name.clone()).collect();
    setup.frequency = specs.first().map(|spec| match spec.rate {
        SampleRate::PerSecond(frequency) => frequency as u32,
        SampleRate::Every(period_ns) => (1_000_000_000 / period_ns.max(1)) as u32,
    });

    if let Some(faults) = specs.iter().find(|spec| spec.role == Role::MinorFault) {
        setup.records_faults = true;
        setup.records_kernel_faults = !faults.user_only;
    }
}
