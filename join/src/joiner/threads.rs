//! The threads of one process, and what becomes of those that end.
//!
//! A server may start a thread for each request, all day. So only the first to end keep totals of
//! their own. What a later one has allocated and freed goes to an *heir*: a thread that never ran,
//! and stands in for all those of its name.

use super::catalog::Catalog;
use memprof_trace::joined::{JoinedRecord, STAND_IN_TID};
use memprof_trace::snapshot::EndedThreads;
use memprof_trace::{ProcessId, ThreadId, Tid, Time};
use rustc_hash::FxHashMap;

const ENDED_THREADS_KEPT_APART: u64 = 1000;
/// A program may give each thread a name of its own. Those beyond this many share one heir.
const MOST_NAMED_HEIRS: usize = 64;
const NAME_OF_THE_REST: &str = "ended threads";
/// A thread runs on for a moment after it has logged its end, and may have to wait for a CPU.
const LAST_MOMENTS_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Threads {
    by_tid: FxHashMap<Tid, KnownThread>,
    ended: EndedThreads,
}

struct KnownThread {
    id: ThreadId,
    name: String,
    ended_at: Option<Time>,
}

/// A thread that has just ended.
pub struct Succession {
    pub thread: ThreadId,
    /// The thread that takes its totals, which may be itself.
    pub heir: ThreadId,
}

/// The threads as a snapshot stores them.
pub struct SavedThreads {
    pub ids: Vec<(Tid, ThreadId)>,
    pub names: Vec<(Tid, String)>,
    pub ended: EndedThreads,
}

impl Threads {
    /// Returns the id of the thread that has this tid now, which is new if there is none.
    pub fn id(
        &mut self,
        process: ProcessId,
        tid: Tid,
        now: Time,
        catalog: &mut Catalog,
    ) -> ThreadId {
        let thread = self.by_tid.entry(tid).or_insert_with(|| KnownThread {
            id: catalog.new_thread(process, tid, now),
            name: String::new(),
            ended_at: None,
        });
        thread.id
    }

    /// Forgets the thread that had this tid, because a new one has got it.
    pub fn forget(&mut self, tid: Tid) {
        self.by_tid.remove(&tid);
    }

    /// Notes the name of a thread that has an id, and passes it on if it is new.
    pub fn name(&mut self, tid: Tid, name: String, catalog: &mut Catalog) {
        if let Some(thread) = self.by_tid.get_mut(&tid)
            && thread.name != name
        {
            thread.name.clone_from(&name);
            catalog
                .output
                .push(JoinedRecord::ThreadName(thread.id, name));
        }
    }

    /// Notes that a thread has ended. Both the library and the kernel may say so.
    pub fn end(
        &mut self,
        process: ProcessId,
        tid: Tid,
        now: Time,
        catalog: &mut Catalog,
    ) -> Option<Succession> {
        let thread = self.by_tid.get_mut(&tid)?;
        let ended = &mut self.ended;
        if thread.ended_at.is_none() {
            thread.ended_at = Some(now);
            ended.recent.push_back((tid, now));
            ended.count = ended.count.saturating_add(1);
        }
        if ended.count <= ENDED_THREADS_KEPT_APART {
            return Some(Succession {
                thread: thread.id,
                heir: thread.id,
            });
        }

        let has_room = ended.stand_ins.len() < MOST_NAMED_HEIRS;
        let name = if has_room || ended.stand_ins.contains_key(&thread.name) {
            &thread.name
        } else {
            NAME_OF_THE_REST
        };
        let heir = ended.stand_ins.entry(name.to_owned()).or_insert_with(|| {
            let heir = catalog.new_thread(process, STAND_IN_TID, now);
            catalog
                .output
                .push(JoinedRecord::ThreadName(heir, name.to_owned()));
            heir
        });
        Some(Succession {
            thread: thread.id,
            heir: *heir,
        })
    }

    /// Returns the tid of a thread that ended so long ago that it can be forgotten.
    pub fn take_long_gone(&mut self, now: Time) -> Option<Tid> {
        loop {
            let &(tid, ended_at) = self.ended.recent.front()?;
            if now.since(ended_at) < LAST_MOMENTS_NS {
                return None;
            }
            self.ended.recent.pop_front();
            // Another thread may have got the tid meanwhile.
            if self
                .by_tid
                .get(&tid)
                .is_some_and(|thread| thread.ended_at == Some(ended_at))
            {
                return Some(tid);
            }
        }
    }

    pub fn save(&self) -> SavedThreads {
        let threads = self.by_tid.iter();
        SavedThreads {
            ids: threads
                .clone()
                .map(|(&tid, thread)| (tid, thread.id))
                .collect(),
            names: threads
                .map(|(&tid, thread)| (tid, thread.name.clone()))
                .collect(),
            ended: self.ended.clone(),
        }
    }

    pub fn restore(saved: SavedThreads) -> Threads {
        let mut names = FxHashMap::from_iter(saved.names);
        let ends = FxHashMap::from_iter(saved.ended.recent.iter().copied());
        let restore = |(tid, id)| {
            let thread = KnownThread {
                id,
                name: names.remove(&tid).unwrap_or_default(),
                ended_at: ends.get(&tid).copied(),
            };
            (tid, thread)
        };
        Threads {
            by_tid: saved.ids.into_iter().map(restore).collect(),
            ended: saved.ended,
        }
    }
}
