//! Reads the planned counters at intervals.

use crate::event_specs::counters::CounterPart;
use crate::event_specs::{self, EventSpec, Permissions};
use crate::scope::Subjects;
use crate::sys::perf::{Event, Start, Target, Who};
use memprof_trace::Time;
use memprof_trace::sample::CounterReading;
use memprof_trace::topology::Topology;
use std::collections::BTreeMap;

const INTERVAL_NS: u64 = 250_000_000;

struct Part {
    event: Event,
    /// Which thread or CPU it counts.
    subject: usize,
    scale: u64,
    previous: [u64; 3],
}

pub struct Counters {
    /// By name and socket.
    parts: BTreeMap<(String, Option<u32>), Vec<Part>>,
    read_at: Time,
}

impl Counters {
    /// Opens what it can, and says by name why it could not open the rest.
    pub fn open(
        planned: &[CounterPart],
        subjects: &Subjects,
        topology: &Topology,
        permissions: Permissions,
    ) -> (Counters, BTreeMap<String, String>) {
        let (mut parts, mut refusals) = (BTreeMap::<_, Vec<Part>>::new(), BTreeMap::new());
        let socket_of = |cpu| {
            topology
                .nodes
                .iter()
                .find(|node| node.cpus.contains(&cpu))
                .and_then(|node| node.socket)
                .unwrap_or(0)
        };
        for CounterPart { spec, scale } in planned {
            let on_cpu = |who, &cpu| Target {
                who,
                cpu: Some(cpu),
                start: Start::Now,
            };
            let targets: Vec<Target> = match (spec.system_wide, subjects.are_cpus()) {
                (true, _) => spec
                    .cpus
                    .iter()
                    .flatten()
                    .map(|cpu| on_cpu(&Who::Everyone, cpu))
                    .collect(),
                (false, true) => subjects
                    .cpus
                    .iter()
                    .map(|cpu| on_cpu(&subjects.who[0], cpu))
                    .collect(),
                (false, false) => subjects
                    .who
                    .iter()
                    .map(|who| Target {
                        who,
                        cpu: None,
                        start: subjects.start,
                    })
                    .collect(),
            };
            for (subject, &target) in targets.iter().enumerate() {
                let socket = target.cpu.filter(|_| spec.system_wide).map(socket_of);
                match Event::open(spec, target, None)
                    .map_err(|error| error.raw_os_error().unwrap_or(0))
                {
                    Ok(event) => parts
                        .entry((spec.name.clone(), socket))
                        .or_default()
                        .push(Part {
                            event,
                            subject,
                            scale: *scale,
                            previous: [0; 3],
                        }),
                    // The thread has ended, or the CPU is of the other kind.
                    Err(libc::ESRCH | libc::ENOENT)
                        if !spec.system_wide && parts.contains_key(&(spec.name.clone(), None)) => {}
                    Err(errno) => {
                        let spec = EventSpec {
                            system_wide: target.cpu.is_some(),
                            ..spec.clone()
                        };
                        refusals.insert(
                            spec.name.clone(),
                            event_specs::explain(&spec, errno, permissions),
                        );
                    }
                }
            }
        }
        // A sum that lacks a part would look like a measurement.
        parts.retain(|(name, _), _| !refusals.contains_key(name));
        parts
            .values_mut()
            .for_each(|parts| parts.sort_by_key(|part| part.subject));
        (
            Counters {
                parts,
                read_at: crate::sys::now(),
            },
            refusals,
        )
    }

    pub fn read(&mut self, now: Time, is_last: bool) -> Option<Vec<CounterReading>> {
        let interval_ns = Some(now.since(self.read_at))
            .filter(|&elapsed| !self.parts.is_empty() && (is_last || elapsed >= INTERVAL_NS))?;
        self.read_at = now;
        let reading = |((name, socket), parts): (&(String, Option<u32>), &mut Vec<Part>)| {
            let of_subject = |parts: &mut [Part]| {
                of_all_core_kinds(&parts.iter_mut().map(Part::change).collect::<Vec<_>>())
            };
            let changes: Vec<_> = match socket {
                Some(_) => parts.iter_mut().map(Part::change).collect(),
                None => parts
                    .chunk_by_mut(|left, right| left.subject == right.subject)
                    .map(of_subject)
                    .collect(),
            };
            let (value, scaled) = scaled_sum(&changes);
            CounterReading {
                name: name.clone(),
                socket: *socket,
                interval_ns,
                value,
                scaled,
            }
        };
        Some(self.parts.iter_mut().map(reading).collect())
    }
}

impl Part {
    fn change(&mut self) -> [u64; 3] {
        let current = self.event.count().unwrap_or(self.previous);
        let [count, enabled, running] =
            std::array::from_fn(|index| current[index].saturating_sub(self.previous[index]));
        self.previous = current;
        [count.saturating_mul(self.scale), enabled, running]
    }
}

/// Scales a count up for the time in which other events had the hardware.
fn estimate([count, enabled, running]: [u64; 3]) -> Option<u64> {
    if running >= enabled {
        Some(count)
    } else {
        (u128::from(count) * u128::from(enabled))
            .checked_div(running.into())
            .map(|count| count as u64)
    }
}

/// Memory controllers and threads all count at once, so each is scaled by itself.
fn scaled_sum(changes: &[[u64; 3]]) -> (Option<u64>, bool) {
    (
        changes.iter().copied().map(estimate).sum(),
        changes
            .iter()
            .any(|[_, enabled, running]| running < enabled),
    )
}

/// A thread runs on one kind of core at a time, so their running times add up to the time that it ran.
fn of_all_core_kinds(changes: &[[u64; 3]]) -> [u64; 3] {
    let total = |index: usize| changes.iter().map(|change| change[index]).sum();
    [
        total(0),
        changes.iter().map(|change| change[1]).max().unwrap_or(0),
        total(2),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_counter_is_scaled_and_one_that_never_ran_is_absent() {
        assert_eq!(
            scaled_sum(&[[100, 10, 10], [100, 10, 10]]),
            (Some(200), false)
        );
        assert_eq!(
            scaled_sum(&[[100, 10, 10], [100, 10, 5]]),
            (Some(300), true)
        );
        assert_eq!(scaled_sum(&[[100, 10, 10], [0, 10, 0]]), (None, true));
    }

    #[test]
    fn time_on_the_other_kind_of_core_is_not_scaled_for() {
        assert_eq!(
            scaled_sum(&[of_all_core_kinds(&[[70, 10, 7], [30, 10, 3]])]),
            (Some(100), false)
        );
    }
}
