//! Which part of a run to report on.

use crate::model::{ObjectKind, Sample};
use memprof_symbols::StackTable;
use memprof_trace::sample::file_name;
use memprof_trace::{NodeId, Pid, StackId, Tid, Time};
use std::borrow::Cow;

/// The conditions that what is reported must meet. An empty list lets everything through.
#[derive(Default)]
pub struct Filter {
    /// The processes to keep, by pid or by a part of the program's name.
    pub processes: Vec<String>,
    /// The threads to keep, by tid or by a part of the thread's name.
    pub threads: Vec<String>,
    /// The earliest time to keep, counted from the recording's start.
    pub from: Option<Time>,
    /// The first time not to keep.
    pub to: Option<Time>,
    /// The kinds of object to keep.
    pub kinds: Vec<ObjectKind>,
    /// Keeps the samples that were taken on a CPU of one of these nodes.
    pub nodes: Vec<NodeId>,
    /// Keeps the samples whose call stack has a function with one of these in its name.
    pub functions: Vec<String>,
    /// Keeps only the writes (true), or only the reads (false).
    pub writes: Option<bool>,
    /// Keeps the samples whose measured latency is at least this many cycles.
    pub min_latency: Option<u32>,
}

/// Tells whether any pattern is the task's number or a part of its name.
fn matches_task(patterns: &[String], number: u32, name: &str) -> bool {
    let matches = |pattern: &String| match pattern.parse::<u32>() {
        Ok(wanted) => wanted == number,
        Err(_) => name.contains(pattern),
    };
    patterns.is_empty() || patterns.iter().any(matches)
}

impl Filter {
    /// Tells whether it keeps objects of this kind.
    pub fn keeps_kind(&self, kind: ObjectKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    /// Tells whether it goes by the name of any process or thread, and not only by their numbers.
    pub(crate) fn needs_task_names(&self) -> bool {
        let mut patterns = self.processes.iter().chain(&self.threads);
        patterns.any(|pattern| pattern.parse::<u32>().is_err())
    }

    /// Tells whether it goes by the number of any thread.
    pub(crate) fn has_tids(&self) -> bool {
        self.threads
            .iter()
            .any(|pattern| pattern.parse::<u32>().is_ok())
    }

    pub(crate) fn keeps_process(&self, pid: Pid, command: &[String]) -> bool {
        let program = command.first().map_or("", |path| file_name(path));
        matches_task(&self.processes, pid.0, program)
    }

    pub(crate) fn keeps_thread(&self, tid: Tid, name: &str) -> bool {
        matches_task(&self.threads, tid.0, name)
    }

    pub(crate) fn keeps_time(&self, time: Time) -> bool {
        self.from.is_none_or(|from| time >= from) && self.to.is_none_or(|to| time < to)
    }

    pub(crate) fn keeps_node(&self, cpu_node: Option<NodeId>) -> bool {
        self.nodes.is_empty() || cpu_node.is_some_and(|node| self.nodes.contains(&node))
    }

    pub(crate) fn keeps_stack(&self, stack: StackId, stacks: &StackTable) -> bool {
        if self.functions.is_empty() {
            return true;
        }
        let is_wanted = |name: &str| self.functions.iter().any(|wanted| name.contains(wanted));
        stacks
            .frames(stack)
            .flat_map(|frame| {
                [
                    frame.source.function.as_deref().map(Cow::from),
                    frame.full_function(),
                ]
            })
            .flatten()
            .any(|name| is_wanted(&name))
    }

    /// Tells whether it rules out every sample that fell on no object.
    pub(crate) fn needs_an_object(&self) -> bool {
        self.writes.is_some() || self.min_latency.is_some() || !self.kinds.is_empty()
    }

    pub(crate) fn keeps_access(&self, sample: &Sample) -> bool {
        let latency = sample.hardware().and_then(|detail| detail.latency_cycles);
        self.writes.is_none_or(|writes| writes == sample.write)
            && self.min_latency.is_none_or(|least| latency >= Some(least))
    }
}
