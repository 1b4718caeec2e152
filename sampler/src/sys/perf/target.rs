//! Says whom a perf event observes, on which CPU, and from when.

use memprof_trace::{CpuId, Tid};
use std::fs::File;
use std::sync::Arc;

/// Whose work an event observes.
#[derive(Clone)]
pub enum EventSubject {
    /// It observes one thread.
    Thread {
        /// The thread's id.
        tid: Tid,
        /// Whether the threads and children that it goes on to create inherit the event.
        inherits: bool,
    },
    /// It observes the threads of the cgroup whose folder this is.
    Cgroup(Arc<File>),
    /// It observes whatever runs on its CPU.
    Everyone,
}

impl EventSubject {
    /// Returns the thread, if it is one.
    pub fn tid(&self) -> Option<Tid> {
        match self {
            EventSubject::Thread { tid, .. } => Some(*tid),
            EventSubject::Cgroup(_) | EventSubject::Everyone => None,
        }
    }
}

/// When an event starts to count.
#[derive(Clone, Copy, PartialEq)]
pub enum EventStart {
    /// It starts as soon as it is opened.
    Now,
    /// It starts when its thread calls exec. An event that is not a thread's starts at once.
    AtExec,
    /// It starts when it is enabled.
    OnRequest,
}

/// Everything about an event that the description of what it measures leaves open.
#[derive(Clone, Copy)]
pub struct EventTarget<'a> {
    /// Whose work it observes.
    pub subject: &'a EventSubject,
    /// The CPU on which it observes. With `None`, it follows a thread to every CPU.
    pub cpu: Option<CpuId>,
    /// When it starts.
    pub start: EventStart,
}
