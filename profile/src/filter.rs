//! Which part of a recording to report on.

use super::{Code, ObjectKind, Process, Sample, Thread};
use memprof_trace::{NodeId, Time};

/// An empty list lets everything through.
#[derive(Default)]
pub struct Filter {
    /// Pids, or parts of a program's name.
    pub processes: Vec<String>,
    /// Tids, or parts of a thread's name.
    pub threads: Vec<String>,
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub kinds: Vec<ObjectKind>,
    /// The rest choose among samples only. This is the node of the accessing CPU.
    pub nodes: Vec<NodeId>,
    /// Part of the name of any function on the accessing stack.
    pub functions: Vec<String>,
    pub writes: Option<bool>,
    pub min_latency: Option<u32>,
}

fn matches(patterns: &[String], number: u32, name: &str) -> bool {
    patterns.is_empty()
        || patterns.iter().any(|pattern| {
            pattern
                .parse()
                .map_or_else(|_| name.contains(pattern), |wanted: u32| wanted == number)
        })
}

impl Filter {
    pub fn is_active(&self) -> bool {
        let has_list = !(self.processes.is_empty()
            && self.threads.is_empty()
            && self.kinds.is_empty()
            && self.nodes.is_empty());
        has_list
            || self.from.or(self.to).is_some()
            || self.looks_at_accesses()
            || !self.functions.is_empty()
    }

    pub(super) fn process(&self, process: &Process) -> bool {
        matches(
            &self.processes,
            process.pid.0,
            process
                .command
                .first()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or(""),
        )
    }

    pub(super) fn thread(&self, thread: &Thread) -> bool {
        matches(&self.threads, thread.tid.0, &thread.name)
    }

    pub(super) fn time(&self, time: Time) -> bool {
        self.from.is_none_or(|from| time >= from) && self.to.is_none_or(|to| time < to)
    }

    pub(super) fn kind(&self, kind: ObjectKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    pub(super) fn place(
        &self,
        node: Option<NodeId>,
        stack: memprof_trace::StackId,
        code: &Code,
    ) -> bool {
        let is_wanted = |name: &str| self.functions.iter().any(|wanted| name.contains(wanted));
        (self.nodes.is_empty() || node.is_some_and(|node| self.nodes.contains(&node)))
            && (self.functions.is_empty()
                || code
                    .frames(stack)
                    .any(|frame| frame.source.function.as_deref().is_some_and(is_wanted)))
    }

    /// Whether a sample with no object is ruled out.
    pub(super) fn looks_at_accesses(&self) -> bool {
        self.writes.is_some() || self.min_latency.is_some() || !self.kinds.is_empty()
    }

    pub(super) fn access(&self, sample: &Sample) -> bool {
        let latency = sample
            .measured()
            .and_then(|measured| measured.latency_cycles);
        self.writes.is_none_or(|writes| writes == sample.write)
            && self.min_latency.is_none_or(|least| latency >= Some(least))
    }
}
