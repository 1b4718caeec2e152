//! Counts, with no sampling: faults, migrations, the balancer's deeds, and whatever counters the hardware has.

use crate::counters::Counters;
use crate::event_specs::counters::CounterPart;
use crate::event_specs::{self, EventSpec, Permissions, Role};
use crate::scope::Scope;
use crate::vmstat::Vmstat;
use crate::{procfs, sys, topology};
use memprof_trace::Pid;
use memprof_trace::balancing::{SystemCounts, Tracepoint};
use memprof_trace::sample::CounterReading;
use std::collections::BTreeMap;
use std::path::Path;

const FAULTS: [&str; 2] = ["minor_faults", "major_faults"];

pub struct Stat {
    counters: Vec<Counters>,
    /// Where perf events are forbidden: each process's faults so far.
    from_procfs: BTreeMap<Pid, [u64; 2]>,
    vmstat: Vmstat,
    /// Why a count is absent, or partial, or bound to be zero, by its name.
    pub reasons: BTreeMap<String, String>,
}

impl Stat {
    pub fn start(scope: &Scope, pmu_folder: &Path) -> Result<Stat, String> {
        let root = Path::new("/");
        let (topology, permissions) = (topology::read(root), Permissions::read(root));
        let subjects = scope.subjects(&topology)?;
        let open = |specs: Vec<EventSpec>| {
            let parts: Vec<_> = specs
                .into_iter()
                .map(|spec| CounterPart {
                    spec: EventSpec {
                        role: Role::Counter,
                        ..spec
                    },
                    scale: 1,
                })
                .collect();
            Counters::open(&parts, &subjects, &topology, permissions)
        };
        let (mut reasons, mut specs) = (BTreeMap::new(), event_specs::software_counters().to_vec());
        for tracepoint in Tracepoint::ALL {
            let planned = topology.only_memory_node().map_or_else(
                || event_specs::tracepoint(root, tracepoint),
                |_| Err("this machine has one node".into()),
            );
            let is_idle = tracepoint != Tracepoint::Migrate && !procfs::numa_balancing_is_on();
            let reason = planned
                .map(|(spec, _)| specs.push(spec))
                .err()
                .or(is_idle.then(|| "automatic balancing is off".into()));
            reasons.extend(reason.map(|reason| (tracepoint.name().to_owned(), reason)));
        }
        let (software, refusals) = open(specs);
        let (hardware, hardware_refusals) = Counters::open(
            &event_specs::counters::plan(pmu_folder),
            &subjects,
            &topology,
            permissions,
        );
        reasons.extend(refusals.into_iter().chain(hardware_refusals));
        let mut stat = Stat {
            counters: vec![software, hardware],
            from_procfs: BTreeMap::new(),
            vmstat: Vmstat::start(),
            reasons,
        };

        if let Some(refusal) = stat.reasons.get(FAULTS[0]).cloned() {
            let (in_user_mode, refusals) = open(
                event_specs::software_counters()
                    .into_iter()
                    .take(2)
                    .map(|spec| EventSpec {
                        user_only: true,
                        ..spec
                    })
                    .collect(),
            );
            stat.counters.insert(0, in_user_mode);
            let caveat = match scope {
                _ if refusals.is_empty() => {
                    "faults inside system calls are left out; run as root to count them"
                }
                Scope::Program { pid, .. } => stat.count_from_procfs(&[*pid]),
                Scope::Processes(pids) => stat.count_from_procfs(pids),
                _ => return Err(refusals.into_values().next().unwrap_or(refusal)),
            };
            stat.reasons
                .extend(FAULTS.map(|name| (name.into(), caveat.into())));
        }
        Ok(stat)
    }

    fn count_from_procfs(&mut self, pids: &[Pid]) -> &'static str {
        self.from_procfs = pids
            .iter()
            .filter_map(|&pid| Some((pid, procfs::faults(pid)?)))
            .collect();
        "perf events are forbidden, so this is from /proc, where a child's faults count once it has ended"
    }

    /// What has happened since the last call. The second part is the whole machine's.
    pub fn read(&mut self) -> (Vec<CounterReading>, SystemCounts) {
        let mut readings: Vec<_> = self
            .counters
            .iter_mut()
            .flat_map(|counters| counters.read(sys::now(), true))
            .flatten()
            .collect();
        let change = |(&pid, before): (&Pid, &mut [u64; 2])| {
            let [minor, major] = procfs::faults(pid).map(|now| std::mem::replace(before, now))?;
            Some([
                before[0].saturating_sub(minor),
                before[1].saturating_sub(major),
            ])
        };
        let changes = self
            .from_procfs
            .iter_mut()
            .filter_map(change)
            .reduce(|sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        let reading = |(name, value): (&str, u64)| CounterReading {
            name: name.into(),
            socket: None,
            interval_ns: 0,
            value: Some(value),
            scaled: false,
        };
        readings.extend(
            changes
                .into_iter()
                .flat_map(|changes| FAULTS.into_iter().zip(changes))
                .map(reading),
        );
        (readings, self.vmstat.change())
    }
}
