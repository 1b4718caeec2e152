//! Takes one census after another, and remembers between them what is costly to ask again.

use super::node_fills::NodeFills;
use super::pages::PageCounter;
use super::surroundings::{self, MappingPolicies};
use super::usage::UsageWatch;
use crate::{ProcessMapping, procfs, sys};
use memprof_trace::folder::LIFETIMES;
use memprof_trace::policy::Surroundings;
use memprof_trace::sample::{Census, KernelRecord, MappingCensus, Note, file_name};
use memprof_trace::topology::Topology;
use memprof_trace::{NodeId, Pid, Time};
use rustc_hash::FxHashMap;

/// Reading policies keeps a process from changing its mappings meanwhile. So the wait until the
/// next reading is this many times as long, once the run is long enough.
const POLICY_REST_RATIO: u64 = 1000;

/// What a census is to cover.
pub struct CensusRequest {
    /// The processes, in order.
    pub pids: Vec<Pid>,
    pub watches_working_set: bool,
    /// When sampling began, or was last resumed.
    pub sampling_began: Time,
    /// The processes were at work before that.
    pub is_in_full_swing: bool,
}

/// What a census has found.
pub struct CensusResult {
    pub records: Vec<KernelRecord>,
    pub took_ns: u64,
}

/// The state of the thread that takes censuses.
pub struct CensusWorker {
    /// On a machine with one node, no policy matters and no node can overflow into another.
    only_node: Option<NodeId>,
    node_fills: NodeFills,
    usage: UsageWatch,
    reported: FxHashMap<Pid, Surroundings>,
    policies_read_at: Time,
    policies_took_ns: u64,
}

impl CensusWorker {
    pub fn new(topology: &Topology) -> CensusWorker {
        CensusWorker {
            only_node: topology.only_memory_node(),
            node_fills: NodeFills::start(topology),
            usage: UsageWatch::default(),
            reported: FxHashMap::default(),
            policies_read_at: Time(0),
            policies_took_ns: 0,
        }
    }

    pub fn take_census(&mut self, request: &CensusRequest) -> CensusResult {
        let began = sys::now();
        let mut census = Census {
            began,
            processes: Vec::new(),
            watched_ns: self.usage.watched_ns(request, began),
        };
        let reads_policies = self.are_policies_due(request, began);
        if reads_policies {
            self.policies_read_at = began;
            self.policies_took_ns = 0;
        }

        let mut records = Vec::new();
        let mut counter = PageCounter::new(self.only_node);
        for &pid in &request.pids {
            let mappings = procfs::mappings(pid);
            let mut counted = count_pages(&mut counter, pid, &mappings);
            if census.watched_ns.is_some() {
                self.usage.add_used_bytes(pid, &mut counted);
            }
            let policies = reads_policies.then(|| self.read_policies(pid, &mappings));
            if let Some(policies) = &policies {
                policies.add_to(&mut counted);
            }
            records.extend(self.surroundings(pid, policies));

            counted.retain(has_something_to_say);
            census.processes.push((pid, counted));
        }
        self.usage.restart_if_due(request, &mut records);
        self.reported
            .retain(|pid, _| request.pids.binary_search(pid).is_ok());

        if self.only_node.is_none() {
            records.push(KernelRecord::Note(Note::NodeFills(self.node_fills.read())));
        }
        records.push(KernelRecord::Census(Box::new(census)));
        CensusResult {
            records,
            took_ns: sys::now().since(began),
        }
    }

    fn are_policies_due(&self, request: &CensusRequest, now: Time) -> bool {
        let sampled_ns = self.policies_read_at.since(request.sampling_began);
        let rest_ns = (POLICY_REST_RATIO * self.policies_took_ns).min(sampled_ns / 2);
        self.only_node.is_none() && now.since(self.policies_read_at) >= rest_ns
    }

    fn read_policies(&mut self, pid: Pid, mappings: &[ProcessMapping]) -> MappingPolicies {
        let start = sys::now();
        let policies = MappingPolicies::read(pid, mappings);
        self.policies_took_ns += sys::now().since(start);
        policies
    }

    /// They are recorded each time, because an exec starts a new process in the recording.
    fn surroundings(
        &mut self,
        pid: Pid,
        policies: Option<MappingPolicies>,
    ) -> Option<KernelRecord> {
        let mut current = surroundings::of_process(pid)?;
        let earlier = self.reported.get(&pid);
        current.thread_policies = match (policies, earlier) {
            (Some(policies), _) => policies.of_threads,
            (None, Some(earlier)) => earlier.thread_policies.clone(),
            (None, None) => Vec::new(),
        };

        let record = KernelRecord::Surroundings(pid, Box::new(current.clone()));
        self.reported.insert(pid, current);
        Some(record)
    }
}

fn count_pages(
    counter: &mut PageCounter,
    pid: Pid,
    mappings: &[ProcessMapping],
) -> Vec<MappingCensus> {
    let is_the_programs =
        |mapping: &&ProcessMapping| !mapping.is_guard && file_name(&mapping.name) != LIFETIMES;
    let wanted: Vec<&ProcessMapping> = mappings.iter().filter(is_the_programs).collect();

    counter.count(pid, &wanted).unwrap_or_else(|error| {
        log::debug!("cannot count the pages of process {pid}: {error}");
        Vec::new()
    })
}

fn has_something_to_say(mapping: &MappingCensus) -> bool {
    !mapping.probes.is_empty() || mapping.used_bytes.is_some_and(|bytes| bytes > 0)
}
