//! Takes a *census* of the sampled processes now and then: which pages they have on which nodes,
//! and the settings that put them there.
//!
//! That can take seconds for a large process, so it has a thread of its own.
//!
//! | Module | Asks |
//! |---|---|
//! | `pages` | Which pages exist, and where |
//! | `usage` | Which were used lately, if the working set is wanted |
//! | `surroundings` | About policies, cpusets and services |
//! | `node_fills` | How full the nodes are |
//! | `worker` | All of those, in turn |

mod node_fills;
mod pages;
mod surroundings;
mod usage;
mod worker;

pub use surroundings::{of_process as surroundings_of, policies_of};

use crate::sys;
use memprof_trace::sample::{KernelRecord, Note};
use memprof_trace::topology::Topology;
use memprof_trace::{Pid, Time};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use worker::{CensusRequest, CensusResult, CensusWorker};

const SHORTEST_REST_NS: u64 = 50_000_000;

/// The rest after a census is at least the run so far divided by this, so a day has about 130.
const RESTS_IN_THE_RUN_SO_FAR: u64 = 10;

/// The rest is this many times as long as the census took, once the run is long enough.
const USUAL_REST_RATIO: u64 = 50;

/// It is never less than this many times as long.
const LEAST_REST_RATIO: u64 = 4;

/// The last census of a stretch of sampling is given up after this long.
const LAST_CENSUS_LIMIT: Duration = Duration::from_secs(4);

/// While that is awaited, this often is it asked whether the wait is still wanted.
const WAIT_STEP: Duration = Duration::from_millis(2);

/// Decides when a census is due, and collects its records.
pub(crate) struct CensusTaker {
    requests: Sender<CensusRequest>,
    results: Receiver<CensusResult>,
    /// How many requests have yet to be answered.
    outstanding: usize,
    /// When sampling began, or was last resumed.
    began: Time,
    /// The processes were at work before that, so none of their use of memory is start-up.
    is_in_full_swing: bool,
    next_census: Time,
    /// No pause or resume brings a census on before this, since a program may do those without end.
    earliest_census: Time,
}

impl CensusTaker {
    /// Starts the thread, which ends when this is dropped.
    pub fn start(topology: &Topology, is_attached: bool) -> std::io::Result<CensusTaker> {
        let (requests, their_requests) = mpsc::channel();
        let (their_results, results) = mpsc::channel();
        let mut worker = CensusWorker::new(topology);
        std::thread::Builder::new().spawn(move || {
            for request in their_requests {
                if their_results.send(worker.take_census(&request)).is_err() {
                    break;
                }
            }
        })?;

        let began = sys::now();
        let first_rest_ns = if is_attached { 0 } else { SHORTEST_REST_NS };
        Ok(CensusTaker {
            requests,
            results,
            outstanding: 0,
            began,
            is_in_full_swing: is_attached,
            next_census: began.plus(first_rest_ns),
            earliest_census: began,
        })
    }

    /// Starts afresh after a pause.
    pub fn resume(&mut self, now: Time) {
        self.began = now;
        self.is_in_full_swing = true;
        self.next_census = self.earliest_census;
    }

    /// Tells whether it is time to call [`Self::request`].
    pub fn is_due(&self, now: Time) -> bool {
        self.outstanding == 0 && now >= self.next_census
    }

    /// Asks for a census of these processes.
    pub fn request(&mut self, pids: Vec<Pid>, watches_working_set: bool) {
        let request = CensusRequest {
            pids,
            watches_working_set,
            sampling_began: self.began,
            is_in_full_swing: self.is_in_full_swing,
        };
        // Only a thread that has panicked is gone, and that is in the log.
        if self.requests.send(request).is_ok() {
            self.outstanding += 1;
        }
    }

    /// Tells whether a stretch of sampling that ends now should have a last census. A working set
    /// is known only from one.
    pub fn wants_last(&self, now: Time, watches_working_set: bool) -> bool {
        if watches_working_set {
            return self.outstanding <= 1;
        }
        self.outstanding == 0 && now >= self.earliest_census
    }

    /// Returns the records of any census that has been finished.
    pub fn collect(&mut self) -> Vec<KernelRecord> {
        self.collect_within(Duration::ZERO)
    }

    /// Does the same, but waits for those that are under way, for as long as it `may_wait`.
    pub fn collect_all(&mut self, may_wait: impl Fn() -> bool) -> Vec<KernelRecord> {
        let deadline = Instant::now() + LAST_CENSUS_LIMIT;
        let mut records = Vec::new();
        while self.outstanding > 0 && may_wait() {
            if Instant::now() >= deadline {
                let text = "counting the pages took too long to wait for, so resident bytes and \
                    the working set may be out of date or missing; record for longer";
                records.push(KernelRecord::Note(Note::Warning(text.into())));
                break;
            }
            records.extend(self.collect_within(WAIT_STEP));
        }
        records
    }

    fn collect_within(&mut self, limit: Duration) -> Vec<KernelRecord> {
        let result = match self.results.recv_timeout(limit) {
            Ok(result) => result,
            Err(RecvTimeoutError::Timeout) => return Vec::new(),
            Err(RecvTimeoutError::Disconnected) => {
                self.outstanding = 0;
                return Vec::new();
            }
        };
        self.outstanding -= 1;
        let now = sys::now();
        self.next_census = now.plus(rest_ns(now.since(self.began), result.took_ns));
        self.earliest_census = now.plus(rest_ns(0, result.took_ns));
        result.records
    }
}

/// A young program's memory changes fast, so its rests are kept short at a higher cost.
fn rest_ns(run_so_far_ns: u64, took_ns: u64) -> u64 {
    let for_the_cost = (USUAL_REST_RATIO * took_ns).min(run_so_far_ns / 2);
    for_the_cost
        .max(LEAST_REST_RATIO * took_ns)
        .max(run_so_far_ns / RESTS_IN_THE_RUN_SO_FAR)
        .max(SHORTEST_REST_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_a_large_process_has_few_censuses_and_they_take_little_of_it() {
        const DAY_NS: u64 = 86_400_000_000_000;
        const TOOK_NS: u64 = 2_000_000_000;

        let mut elapsed_ns = 0;
        let mut count = 0;
        while elapsed_ns < DAY_NS {
            elapsed_ns += TOOK_NS + rest_ns(elapsed_ns, TOOK_NS);
            count += 1;
        }
        assert!((50..130).contains(&count), "{count}");
    }
}
