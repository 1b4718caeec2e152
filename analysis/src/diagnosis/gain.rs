//! Estimates how much of a run's time a fix would save.
//!
//! A timer's sample stands for some CPU time, and is *stalled* if it caught its thread waiting for
//! the access. A hardware sample stands for some accesses, each of which took its latency. An
//! access's *excess* is how much longer it takes than a local one, as a share of that.

use crate::counting::share;
use crate::kernel;
use crate::traffic::{Access, Flow, NodeView, weight_of};
use crate::what_if::{Fix, WhatIf};
use memprof_profile::{Profile, Sample};
use memprof_trace::sample::AddressEvidence;
use memprof_trace::topology::Locality;

/// The kernel moves pages between nodes at about two gigabytes a second.
pub const MOVE_NS_FOR_EACH_BYTE: f64 = 0.5;
/// Latencies are in cycles, and the recording does not have the clock's rate.
const CYCLES_IN_A_NANOSECOND: f64 = 3.0;

/// What following a finding's advice might save, as shares of the run's CPU time from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Gain {
    /// The likely saving, unless the samples give nothing to base one on.
    pub estimate: Option<f64>,
    /// The saving if everything went as well as it could.
    pub at_most: f64,
    /// What the two rest on.
    pub basis: GainBasis,
}

/// What an estimate of a gain rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GainBasis {
    /// The time that threads were seen stalled on far memory, and how much nearer it would be.
    StalledTime,
    /// The latencies that the hardware measured, and how much nearer the memory would be.
    Latency,
    /// Only the load on the busiest node's memory would change, and samples do not show its cost.
    NodeLoad,
    /// It is a sum, and the bound of some of its parts rests on [`Self::NodeLoad`].
    PartlyNodeLoad,
    /// The time that was spent on cache lines that threads fight over.
    ContendedLines,
    /// The time that the kernel spent on page faults that need not happen.
    PageFaults,
}

impl Gain {
    /// Adds the gain of a fix to other objects. A condition on either bound stays on the sum.
    pub(super) fn plus(self, other: Gain) -> Gain {
        let basis = match (self.basis, other.basis) {
            (own, others) if own == others => own,
            (GainBasis::NodeLoad, _) | (_, GainBasis::NodeLoad) => GainBasis::PartlyNodeLoad,
            (own, _) => own,
        };
        let estimates = self.estimate.into_iter().chain(other.estimate);
        Gain {
            estimate: estimates.reduce(|sum, more| (sum + more).min(1.0)),
            at_most: (self.at_most + other.at_most).min(1.0),
            basis,
        }
    }

    /// Returns a figure to rank by. Under emulation hardly any sample is stalled, so it does not
    /// rest on the estimate alone.
    pub fn importance(self) -> f64 {
        self.at_most + self.estimate.unwrap_or(0.0)
    }
}

/// Amounts of time, in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Times {
    /// This counts every sample.
    all: f64,
    /// This counts only those that show a thread waiting for memory.
    waiting: f64,
}

impl Times {
    fn add(&mut self, sample: &Sample, ns: f64) {
        self.all += ns;
        if sample.evidence != AddressEvidence::Upcoming {
            self.waiting += ns;
        }
    }
}

/// The time that a whole run takes, on the nodes that were measured or imagined.
pub struct RunTime {
    total: Times,
    is_predicted: bool,
    has_latencies: bool,
    /// The hardware sampled accesses and gave no latency, so times are only shares of the samples.
    is_untimed: bool,
}

impl RunTime {
    /// Sums the time of every sample, and adds what was not sampled.
    pub fn new(view: &NodeView) -> RunTime {
        let profile = view.profile;
        let hardware = profile.total.hardware.as_ref();
        let has_latencies = hardware.is_some_and(|hardware| hardware.latency.total_cycles() > 0);
        let mut time = RunTime {
            total: Times::default(),
            is_predicted: view.assumption.is_some(),
            has_latencies,
            is_untimed: hardware.is_some() && !has_latencies,
        };

        let on_objects: f64 = profile
            .samples
            .iter()
            .map(|sample| time.recorded_ns(sample))
            .sum();
        if hardware.is_some() {
            // At best, the program does nothing but wait for these accesses.
            time.total.all = on_objects;
            time.total.waiting = on_objects.max(cpu_ns(profile));
        } else {
            time.total.all = with_unsampled_time(profile, on_objects);
            time.total.waiting = time.total.all;
        }

        if time.is_predicted {
            for access in view.accesses.iter().filter(|access| !access.is_cached) {
                let added_ns = time.recorded_ns(access.sample) * view.distances.excess_of(access);
                time.total.add(access.sample, added_ns);
            }
        }
        time
    }

    fn recorded_ns(&self, sample: &Sample) -> f64 {
        let periods = sample.period as f64 * sample.weight as f64;
        match sample.hardware() {
            _ if sample.locality == Locality::Store => 0.0,
            Some(_) if self.has_latencies => sample.waiting() as f64 / CYCLES_IN_A_NANOSECOND,
            _ => periods,
        }
    }

    /// Returns the time that an access would take if it were local.
    fn local_ns(&self, view: &NodeView, access: &Access) -> f64 {
        let recorded_ns = self.recorded_ns(access.sample);
        if self.is_predicted {
            return recorded_ns;
        }
        recorded_ns / (1.0 + view.distances.excess_of(access))
    }

    /// Returns the time that one of the samples which these stand for would take if it were local.
    pub fn mean_local_ns<'a>(
        &self,
        view: &NodeView,
        accesses: impl Iterator<Item = &'a Access<'a>> + Clone,
    ) -> f64 {
        let all_ns: f64 = accesses
            .clone()
            .map(|access| self.local_ns(view, access))
            .sum();
        all_ns / weight_of(accesses).max(1) as f64
    }

    /// Returns the most nanoseconds that a fix could save some accesses by bringing memory nearer.
    pub fn saved_ns<'a>(
        &self,
        what_if: &WhatIf,
        fix: &Fix,
        accesses: impl Iterator<Item = &'a Access<'a>>,
    ) -> f64 {
        let mut saving = Saving::new(what_if.view);
        saving.add(self, what_if, fix, accesses);
        saving.saved.all
    }

    /// Returns the gain if the accesses that some samples stand for took no time at all.
    pub(super) fn gain_without(&self, samples: &[&Sample], scale: f64) -> Gain {
        let mut saved = Times::default();
        for sample in samples {
            saved.add(sample, scale * self.recorded_ns(sample));
        }
        self.gain(saved, GainBasis::ContendedLines)
    }

    fn gain(&self, saved: Times, basis: GainBasis) -> Gain {
        let estimate = (saved.waiting / self.total.waiting.max(1.0)).clamp(0.0, 1.0);
        let at_most = (saved.all / self.total.all.max(1.0)).clamp(estimate, 1.0);
        Gain {
            estimate: (!self.is_untimed).then_some(estimate),
            at_most,
            basis,
        }
    }
}

/// What some fixes would save, summed over their accesses.
pub struct Saving {
    saved: Times,
    /// This is the time that the parallel accesses to memory take today.
    parallel_ns: f64,
    /// The accesses as they are.
    pub before: Flow,
    /// The accesses as they would be.
    pub after: Flow,
}

impl Saving {
    /// Starts with no accesses.
    pub fn new(view: &NodeView) -> Saving {
        Saving {
            saved: Times::default(),
            parallel_ns: 0.0,
            before: Flow::empty(&view.distances),
            after: Flow::empty(&view.distances),
        }
    }

    /// Adds some accesses, under one fix.
    pub fn add<'a>(
        &mut self,
        time: &RunTime,
        what_if: &WhatIf,
        fix: &Fix,
        accesses: impl Iterator<Item = &'a Access<'a>>,
    ) {
        let view = what_if.view;
        for access in accesses {
            self.before.add_as_made(&view.distances, access);
            what_if.add_to(&mut self.after, fix, access);
            if access.is_cached || !access.is_located() {
                continue;
            }

            let local_ns = time.local_ns(view, access);
            let excess = view.distances.excess_of(access);
            self.saved.add(
                access.sample,
                local_ns * (excess - what_if.excess(fix, access)),
            );
            if access.is_parallel {
                self.parallel_ns += local_ns * (1.0 + excess);
            }
        }
    }

    /// Returns the gain. `only_spreads` says that the fixes bring no memory nearer.
    pub fn gain(&self, time: &RunTime, only_spreads: bool) -> Gain {
        // If the busiest node's bandwidth is the limit, time falls as that node's load does.
        let mut saved = self.saved;
        if self.before.crowding() > self.after.crowding() {
            let relief = 1.0 - self.after.busiest_share() / self.before.busiest_share();
            saved.all = saved.all.max(relief * self.parallel_ns);
        }

        if only_spreads {
            return Gain {
                estimate: None,
                ..time.gain(saved, GainBasis::NodeLoad)
            };
        }
        let basis = if time.has_latencies {
            GainBasis::Latency
        } else {
            GainBasis::StalledTime
        };
        time.gain(saved, basis)
    }
}

/// Returns the CPU time in which a timer's samples on objects took `on_objects_ns`.
fn with_unsampled_time(profile: &Profile, on_objects_ns: f64) -> f64 {
    let unmatched = &profile.unmatched;
    let on_objects = profile.total.samples.max(1);
    let all_samples =
        on_objects + unmatched.unattributed + unmatched.no_address + unmatched.waiting;
    let user_ns = on_objects_ns / share(on_objects, all_samples);

    let Some(time) = kernel::cpu_time(profile) else {
        return user_ns;
    };
    // A filter or a pause leaves only a part of the run, which has that part of the kernel's time.
    let sampled_share = (user_ns / (time.all_ns - time.kernel_ns).max(1.0)).min(1.0);
    user_ns + sampled_share * time.kernel_ns
}

/// Where a process's own account is missing, each sampled thread is taken to have run throughout.
fn cpu_ns(profile: &Profile) -> f64 {
    let sampled_threads = profile.threads.iter().filter(|thread| thread.samples > 0);
    let throughout_ns = profile.duration.0 as f64 * sampled_threads.count() as f64;
    kernel::cpu_time(profile).map_or(throughout_ns, |time| time.all_ns)
}
