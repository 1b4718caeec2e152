//! Fills in the *setup*: the first note of a recording, which says where and how it was made.

use crate::event_specs::{EventSpec, Role, SampleRate};
use crate::scope::Scope;
use crate::{procfs, topology};
use memprof_trace::sample::Setup;
use std::path::Path;

/// Returns a setup with all that is known before any event is opened.
pub fn describe_machine(scope: &Scope) -> Setup {
    let topology = topology::read(Path::new("/"));
    let has_several_nodes = topology.only_memory_node().is_none();
    let job = scope.job();
    Setup {
        host: procfs::host_name(),
        numa_balancing: has_several_nodes && procfs::numa_balancing_is_on(),
        huge_pages: procfs::huge_pages_are_possible(),
        topology,
        // This names what is observed if it was already running, and is `None` for our own program.
        attached: scope.attached(),
        rank: job.rank,
        job_size: job.size,
        job: job.name,
        ..Setup::default()
    }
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
