//! Opens counters, and reads how far each has advanced.
//!
//! One counter is the sum of several *parts*, each of which is a perf event on one thread, CPU or
//! memory controller. An event may have to share the hardware, and then counts for only some of the
//! time, so its count is scaled up.
//!
//! The *scope* is what the user asked to observe. Its *subjects* are either threads, which an event
//! follows to every CPU, or a cgroup or everyone, which need an event on each CPU.

use crate::event_specs::counters::CounterPart;
use crate::event_specs::{self, EventSpec, Permissions, errno_of};
use crate::logging::limited_warn;
use crate::scope::ResolvedScope;
use crate::sys;
use crate::sys::perf::{CounterValue, EventStart, EventSubject, EventTarget, PerfEvent};
use memprof_trace::sample::CounterReading;
use memprof_trace::topology::Topology;
use memprof_trace::{CpuId, Time};
use std::collections::BTreeMap;

/// While recording, the counters are read this often.
const INTERVAL_NS: u64 = 250_000_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CounterId {
    name: String,
    /// This is set for a counter that sees a whole socket, and not only the scope.
    socket: Option<u32>,
}

struct OpenPart {
    event: PerfEvent,
    /// Which of the counter's threads or CPUs it counts.
    target_index: usize,
    scale: u64,
    /// How many units it stands for.
    units: f64,
    previous: CounterValue,
}

/// Some open counters.
pub struct CounterSet {
    /// The parts of each counter, sorted by target.
    parts: BTreeMap<CounterId, Vec<OpenPart>>,
    read_at: Time,
    /// Why each of the other counters did not open, by its name.
    pub refusals: BTreeMap<String, String>,
}

impl CounterSet {
    /// Opens as many of the wanted counters as it can.
    pub fn open(
        wanted: &[CounterPart],
        scope: &ResolvedScope,
        topology: &Topology,
        permissions: Permissions,
    ) -> CounterSet {
        let mut set = CounterSet {
            parts: BTreeMap::new(),
            read_at: Time(0),
            refusals: BTreeMap::new(),
        };
        for part in wanted {
            set.open_part(part, scope, topology, permissions);
        }

        // A sum that lacks a part would look like a measurement.
        set.parts
            .retain(|id, _| !set.refusals.contains_key(&id.name));
        for (id, parts) in &mut set.parts {
            parts.sort_by_key(|part| part.target_index);
            log::info!("opened the counter {} in {} parts", id.name, parts.len());
        }
        for refusal in set.refusals.values() {
            log::info!("a counter is absent: {refusal}");
        }

        set.read_at = sys::now();
        set
    }

    fn open_part(
        &mut self,
        part: &CounterPart,
        scope: &ResolvedScope,
        topology: &Topology,
        permissions: Permissions,
    ) {
        let spec = &part.spec;
        for (target_index, target) in targets(spec, scope).into_iter().enumerate() {
            let id = CounterId {
                name: spec.name.clone(),
                socket: match target.cpu {
                    Some(cpu) if spec.system_wide => Some(socket_of(cpu, topology)),
                    _ => None,
                },
            };

            let errno = match PerfEvent::open(spec, target, None) {
                Ok(event) => {
                    self.parts.entry(id).or_default().push(OpenPart {
                        event,
                        target_index,
                        scale: part.scale,
                        units: part.units,
                        previous: CounterValue::default(),
                    });
                    continue;
                }
                Err(error) => errno_of(&error),
            };

            // The thread has ended, or the CPU is of the other kind.
            let has_nothing_to_count = matches!(errno, libc::ESRCH | libc::ENOENT);
            if has_nothing_to_count && !spec.system_wide && self.parts.contains_key(&id) {
                log::debug!("{} has nothing to count on one thread or CPU", spec.name);
                continue;
            }
            // An event on a CPU needs the same permission as a system-wide one.
            let as_opened = EventSpec {
                system_wide: target.cpu.is_some(),
                ..spec.clone()
            };
            let reason = event_specs::explain(&as_opened, errno, permissions);
            self.refusals.insert(id.name, reason);
        }
    }

    /// Returns whether any counter is open.
    pub fn is_counting(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Returns whether the usual interval has passed since the last reading.
    pub fn is_due(&self, now: Time) -> bool {
        now.since(self.read_at) >= INTERVAL_NS
    }

    /// Returns how far each counter has advanced since the last reading.
    pub fn read(&mut self, now: Time) -> Vec<CounterReading> {
        let interval_ns = now.since(self.read_at);
        self.read_at = now;

        let mut readings = Vec::new();
        for (id, parts) in &mut self.parts {
            let changes = match id.socket {
                Some(_) => changes_by_part(parts),
                None => changes_by_target(parts),
            };
            readings.push(CounterReading {
                name: id.name.clone(),
                socket: id.socket,
                interval_ns,
                value: scaled_sum(&changes),
                scaled: is_scaled(&changes) || parts.iter().any(|part| part.units > 1.0),
            });
        }
        readings
    }
}

/// Returns the threads or CPUs on which an event must be opened in order to count for a scope.
fn targets<'a>(spec: &EventSpec, scope: &'a ResolvedScope) -> Vec<EventTarget<'a>> {
    let on_cpu = |subject, cpu| EventTarget {
        subject,
        cpu: Some(cpu),
        start: EventStart::Now,
    };

    let mut targets = Vec::new();
    if spec.system_wide {
        for &cpu in spec.cpus.as_deref().unwrap_or_default() {
            targets.push(on_cpu(&EventSubject::Everyone, cpu));
        }
    } else if scope.is_per_cpu() {
        for subject in &scope.subjects {
            for &cpu in &scope.cpus {
                targets.push(on_cpu(subject, cpu));
            }
        }
    } else {
        for subject in &scope.subjects {
            targets.push(EventTarget {
                subject,
                cpu: None,
                start: scope.start,
            });
        }
    }
    targets
}

fn socket_of(cpu: CpuId, topology: &Topology) -> u32 {
    let node = topology.nodes.iter().find(|node| node.cpus.contains(&cpu));
    node.and_then(|node| node.socket).unwrap_or(0)
}

impl OpenPart {
    /// Returns how far the event has advanced since the last call.
    fn change(&mut self) -> CounterValue {
        let previous = self.previous;
        let current = match self.event.read_counter() {
            Ok(current) => current,
            Err(error) => {
                limited_warn!("cannot read a counter: {error}");
                return CounterValue::default();
            }
        };
        self.previous = current;

        let count = current.count.saturating_sub(previous.count);
        CounterValue {
            count: (count as f64 * self.scale as f64 * self.units) as u64,
            enabled_ns: current.enabled_ns.saturating_sub(previous.enabled_ns),
            running_ns: current.running_ns.saturating_sub(previous.running_ns),
        }
    }
}

fn changes_by_part(parts: &mut [OpenPart]) -> Vec<CounterValue> {
    parts.iter_mut().map(OpenPart::change).collect()
}

/// On a hybrid CPU, one thread has a part for each kind of core.
fn changes_by_target(parts: &mut [OpenPart]) -> Vec<CounterValue> {
    parts
        .chunk_by_mut(|left, right| left.target_index == right.target_index)
        .map(|parts| of_all_core_kinds(&changes_by_part(parts)))
        .collect()
}

/// A thread runs on one kind of core at a time, so their running times add up to the time that it
/// ran.
fn of_all_core_kinds(changes: &[CounterValue]) -> CounterValue {
    let mut total = CounterValue::default();
    for change in changes {
        total.count += change.count;
        total.enabled_ns = total.enabled_ns.max(change.enabled_ns);
        total.running_ns += change.running_ns;
    }
    total
}

/// Returns the total, or `None` if some part never had the hardware.
///
/// Memory controllers and threads all count at once, so each is scaled by itself.
fn scaled_sum(changes: &[CounterValue]) -> Option<u64> {
    changes.iter().map(scaled_count).sum()
}

/// Scales a count up for the time in which other events had the hardware.
fn scaled_count(change: &CounterValue) -> Option<u64> {
    if change.running_ns >= change.enabled_ns {
        return Some(change.count);
    }
    let product = u128::from(change.count) * u128::from(change.enabled_ns);
    let scaled = product.checked_div(change.running_ns.into())?;
    Some(scaled as u64)
}

fn is_scaled(changes: &[CounterValue]) -> bool {
    changes
        .iter()
        .any(|change| change.running_ns < change.enabled_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a change in which the event had the hardware for some of ten nanoseconds.
    fn counted(count: u64, running_ns: u64) -> CounterValue {
        CounterValue {
            count,
            enabled_ns: 10,
            running_ns,
        }
    }

    #[test]
    fn a_shared_counter_is_scaled_and_one_that_never_ran_is_absent() {
        let unshared = [counted(100, 10), counted(100, 10)];
        assert_eq!(scaled_sum(&unshared), Some(200));
        assert!(!is_scaled(&unshared));

        let shared = [counted(100, 10), counted(100, 5)];
        assert_eq!(scaled_sum(&shared), Some(300));
        assert!(is_scaled(&shared));

        let starved = [counted(100, 10), counted(0, 0)];
        assert_eq!(scaled_sum(&starved), None);
        assert!(is_scaled(&starved));
    }

    #[test]
    fn time_on_the_other_kind_of_core_is_not_scaled_for() {
        let thread = [of_all_core_kinds(&[counted(70, 7), counted(30, 3)])];
        assert_eq!(scaled_sum(&thread), Some(100));
        assert!(!is_scaled(&thread));
    }
}
