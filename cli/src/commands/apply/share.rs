//! Samples running processes for a moment, to see how many of their accesses are not local.

use crate::attach::Deadline;
use crate::sampling::{FaultChoice, SamplingFlags};
use memprof_profile::{LiveJoin, LoadOptions, Places};
use memprof_sampler::{Sampler, Scope, sys};
use memprof_trace::Pid;
use std::time::Duration;

const POLL_MS: i32 = 10;

/// Where some sampled accesses went, or why none could be sampled.
pub type Measurement = Result<Places, String>;

/// Returns `None` if the time is 0.
pub fn measure(pids: &[Pid], time: Duration) -> Option<Measurement> {
    (!time.is_zero()).then(|| sample(pids, time))
}

fn sample(pids: &[Pid], time: Duration) -> Measurement {
    let flags = SamplingFlags {
        faults: FaultChoice::Off,
        paused: false,
        ..SamplingFlags::from_environment_or_defaults()
    };
    let mut join = LiveJoin::new(sys::now(), sys::page_size(), LoadOptions::default());
    let scope = Scope::Processes(pids.to_vec());
    let mut sampler = Sampler::start(None, &flags.source_options(), &scope)?;

    let deadline = Deadline::after(Some(time));
    let mut is_last = false;
    while !is_last {
        sampler.wait(None, POLL_MS);
        is_last = deadline.has_come() || sampler.all_tasks_have_ended();
        if let Some(batch) = sampler.round(is_last) {
            join.add(batch);
        }
    }
    Ok(join.finish().total.places_for_cost)
}
