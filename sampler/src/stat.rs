//! Counts for `memprof stat`, with no sampling: page faults, moves between CPUs, what the kernel's
//! NUMA balancing does, and whatever counters the hardware has.

use crate::counters::CounterSet;
use crate::event_specs::counters::{CounterHints, CounterPart};
use crate::event_specs::{
    self, EventSpec, FAULT_COUNTERS, MAJOR_FAULTS_COUNTER, MINOR_FAULTS_COUNTER, Permissions, Role,
};
use crate::procfs::{self, ProcessFaults};
use crate::scope::Scope;
use crate::vmstat::Vmstat;
use crate::{sys, topology};
use memprof_trace::Pid;
use memprof_trace::balancing::{SystemCounts, Tracepoint};
use memprof_trace::sample::CounterReading;
use memprof_trace::topology::Topology;
use std::collections::BTreeMap;
use std::path::Path;

const USER_FAULTS_CAVEAT: &str =
    "faults inside system calls are left out; run as root to count them";
const PROCFS_FAULTS_CAVEAT: &str = "perf events are forbidden, so this is from /proc, \
    where a child's faults count once it has ended";

/// The open counters of one *scope*: the processes, threads, cgroup or CPUs that are observed.
pub struct Stat {
    counters: Vec<CounterSet>,
    /// Each process's faults so far. This is used only where perf events are forbidden.
    faults_from_procfs: BTreeMap<Pid, ProcessFaults>,
    vmstat: Vmstat,
    /// Why a count is absent, or partial, or bound to be zero, by its name.
    pub reasons: BTreeMap<String, String>,
}

impl Stat {
    /// Starts counting. `pmu_folder` is where sysfs describes the monitoring hardware.
    ///
    /// This fails, with a message for the user, if not even page faults can be counted.
    pub fn start(scope: &Scope, pmu_folder: &Path) -> Result<Stat, String> {
        let root = Path::new("/");
        let topology = topology::read(root);
        let permissions = Permissions::read(root);
        let resolved = scope.resolve(&topology)?;
        let open =
            |parts: &[CounterPart]| CounterSet::open(parts, &resolved, &topology, permissions);

        let mut reasons = BTreeMap::new();
        let mut kernel_events = event_specs::software_counters();
        kernel_events.extend(tracepoint_events(root, &topology, &mut reasons));
        let software = open(&as_counters(kernel_events));
        let hints = CounterHints::read(root, &topology);
        let hardware = open(&event_specs::counters::available(pmu_folder, hints));
        reasons.extend(software.refusals.clone());
        reasons.extend(hardware.refusals.clone());

        let mut stat = Stat {
            counters: vec![software, hardware],
            faults_from_procfs: BTreeMap::new(),
            vmstat: Vmstat::start(),
            reasons,
        };
        if stat.reasons.contains_key(MINOR_FAULTS_COUNTER) {
            let user_faults = open(&as_counters(user_mode_fault_events()));
            stat.count_faults_in_a_lesser_way(user_faults, scope)?;
        }
        Ok(stat)
    }

    /// Uses the counters of faults in user mode if they have opened, and otherwise `/proc`.
    fn count_faults_in_a_lesser_way(
        &mut self,
        user_faults: CounterSet,
        scope: &Scope,
    ) -> Result<(), String> {
        let caveat = match user_faults.refusals.values().next() {
            None => USER_FAULTS_CAVEAT,
            Some(refusal) => {
                match scope {
                    Scope::Program { pid, .. } => self.follow_in_procfs(&[*pid]),
                    Scope::Processes(pids) => self.follow_in_procfs(pids),
                    _ => return Err(refusal.clone()),
                }
                PROCFS_FAULTS_CAVEAT
            }
        };
        log::info!("page faults are counted in a lesser way: {caveat}");

        self.counters.insert(0, user_faults);
        for name in FAULT_COUNTERS {
            self.reasons.insert(name.into(), caveat.into());
        }
        Ok(())
    }

    fn follow_in_procfs(&mut self, pids: &[Pid]) {
        for &pid in pids {
            if let Some(faults) = procfs::faults(pid) {
                self.faults_from_procfs.insert(pid, faults);
            }
        }
    }

    /// Returns what has happened since the last call: the counters' readings, and then the counts
    /// of the whole machine.
    pub fn read(&mut self) -> (Vec<CounterReading>, SystemCounts) {
        let mut readings = Vec::new();
        for counters in &mut self.counters {
            readings.extend(counters.read(sys::now()));
        }
        if let Some(faults) = self.new_faults_in_procfs() {
            readings.push(procfs_reading(MINOR_FAULTS_COUNTER, faults.minor));
            readings.push(procfs_reading(MAJOR_FAULTS_COUNTER, faults.major));
        }
        (readings, self.vmstat.change())
    }

    /// Returns the faults since the last call, or `None` if no process is followed in `/proc` or
    /// all have gone.
    fn new_faults_in_procfs(&mut self) -> Option<ProcessFaults> {
        let mut total: Option<ProcessFaults> = None;
        for (&pid, previous) in &mut self.faults_from_procfs {
            let Some(current) = procfs::faults(pid) else {
                continue;
            };
            let total = total.get_or_insert_default();
            total.minor += current.minor.saturating_sub(previous.minor);
            total.major += current.major.saturating_sub(previous.major);
            *previous = current;
        }
        total
    }
}

/// Returns the events of the tracepoints that can be counted. Why one cannot be, or will never
/// fire, is added to `reasons`.
fn tracepoint_events(
    root: &Path,
    topology: &Topology,
    reasons: &mut BTreeMap<String, String>,
) -> Vec<EventSpec> {
    let mut specs = Vec::new();
    for tracepoint in Tracepoint::ALL {
        let name = tracepoint.name().to_owned();
        if topology.only_memory_node().is_some() {
            reasons.insert(name, "this machine has one node".into());
            continue;
        }

        match event_specs::tracepoint(root, tracepoint) {
            Ok(event) => {
                specs.push(event.spec);
                // Pages are migrated for other reasons too.
                if tracepoint != Tracepoint::Migrate && !procfs::numa_balancing_is_on() {
                    reasons.insert(name, "automatic balancing is off".into());
                }
            }
            Err(reason) => {
                reasons.insert(name, reason);
            }
        }
    }
    specs
}

fn user_mode_fault_events() -> Vec<EventSpec> {
    let mut specs = event_specs::software_counters();
    specs.retain(|spec| FAULT_COUNTERS.contains(&spec.name.as_str()));
    for spec in &mut specs {
        spec.user_only = true;
    }
    specs
}

/// Makes each event a counter of its own, which takes no samples.
fn as_counters(specs: Vec<EventSpec>) -> Vec<CounterPart> {
    let mut parts = Vec::new();
    for mut spec in specs {
        spec.role = Role::Counter;
        parts.push(CounterPart::whole(spec, 1));
    }
    parts
}

fn procfs_reading(name: &str, value: u64) -> CounterReading {
    CounterReading {
        name: name.into(),
        socket: None,
        interval_ns: 0,
        value: Some(value),
        scaled: false,
    }
}
