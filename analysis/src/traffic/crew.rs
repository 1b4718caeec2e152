//! Finds the threads that do a program's work. Only they need a CPU each.
//!
//! Many programs start new threads for each step. Threads that follow one another fill one *post*,
//! and a post is what gets a node. A process's *crew* is its busy posts. Processes that work on
//! shared memory have one crew between them, which goes by the first of them, its *leader*.

use super::access::Access;
use crate::counting::{Frequencies, saturating_sum, share};
use memprof_profile::Profile;
use memprof_trace::{ProcessId, ThreadId, Time};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// A post with less than this share of the busiest one's samples is a helper's.
const WORKER_SHARE: f64 = 0.2;
/// If all the other threads together have less than this share, the main thread works alone.
const HELPERS_SHARE: f64 = 0.05;
/// A process works on shared memory if one in this many of its samples is on some.
const SAMPLES_FOR_EACH_SHARED: u64 = 100;

/// A count is low only by chance if it is within this many standard deviations of the mean.
const CHANCE_DEVIATIONS: f64 = 3.0;

/// Threads of one crew that follow one another, and so can share a CPU.
#[derive(Clone, Default)]
pub struct Post {
    /// The threads, in order of creation. There is at least one.
    pub threads: Vec<ThreadId>,
    /// How many samples they have. For a main thread, only those of parallel time count.
    pub samples: u64,
}

/// The posts of each process that was seen to run, by its leader.
pub struct Crew {
    /// Each process's busy posts are in order of creation, and there is at least one.
    pub posts: BTreeMap<ProcessId, Vec<Post>>,
    /// These are the posts of each process's other threads, but for its main one. They use little
    /// CPU time, but may place many pages, as those that only clear a table do.
    pub helpers: BTreeMap<ProcessId, Vec<Post>>,
    /// The leader of each process, by its id.
    leaders: Vec<ProcessId>,
}

impl Crew {
    /// `accesses` are all the profile's, with the serial ones marked.
    pub fn new(profile: &Profile, accesses: &[Access]) -> Crew {
        let activity = Activity::new(profile, accesses);
        let leaders = find_leaders(profile, accesses);
        let mut active: BTreeMap<ProcessId, Vec<ThreadId>> = BTreeMap::new();
        for id in profile
            .thread_ids()
            .filter(|id| activity.last_seen[id.index()] > Time(0))
        {
            active
                .entry(leaders[profile.thread(id).process.index()])
                .or_default()
                .push(id);
        }

        let mut crew = Crew {
            posts: BTreeMap::new(),
            helpers: BTreeMap::new(),
            leaders,
        };
        for (process, mut threads) in active {
            threads.sort_by_key(|&id| order_in_crew(profile, id));
            let mut sampled = threads.clone();
            sampled.retain(|&id| profile.thread(id).samples > 0);
            if sampled.is_empty() {
                continue;
            }

            let busy = activity.busy_posts(&sampled, process);
            let workers: BTreeSet<ThreadId> =
                busy.iter().flat_map(|post| post.threads.clone()).collect();
            let is_leaders_main =
                |id: ThreadId| profile.is_main_thread(id) && profile.thread(id).process == process;
            threads.retain(|&id| !workers.contains(&id) && !is_leaders_main(id));
            crew.helpers.insert(process, activity.posts_of(&threads));
            crew.posts.insert(process, busy);
        }
        crew
    }

    /// Returns the process by which the crew of `process` goes.
    pub fn leader_of(&self, process: ProcessId) -> ProcessId {
        self.leaders[process.index()]
    }

    /// Returns the busy posts of the crew that a process is in.
    pub fn posts_with(&self, process: ProcessId) -> &[Post] {
        self.posts
            .get(&self.leader_of(process))
            .map_or(&[], Vec::as_slice)
    }

    /// Tells whether some crew has several threads at work.
    pub fn has_several_workers(&self) -> bool {
        self.posts.values().any(|posts| posts.len() > 1)
    }
}

/// Returns a key that sorts a crew's threads by when they were created.
pub fn order_in_crew(profile: &Profile, thread: ThreadId) -> (ProcessId, u32) {
    (
        profile.thread(thread).process,
        profile.creation_order(thread),
    )
}

/// Returns the leader of each process, by its id.
fn find_leaders(profile: &Profile, accesses: &[Access]) -> Vec<ProcessId> {
    let mut weights = vec![0u64; profile.processes.len()];
    let mut shared = Frequencies::default();
    for access in accesses {
        let user = profile.thread(access.sample.thread).process;
        weights[user.index()] = weights[user.index()].saturating_add(access.sample.weight);
        if user != access.block.process {
            shared.add((user, access.block.process), access.sample.weight);
        }
    }

    // Each process points to an earlier one of its crew, and the leader to itself.
    let mut leaders: Vec<ProcessId> = (0..weights.len()).map(ProcessId::at).collect();
    let root_of = |leaders: &[ProcessId], mut process: ProcessId| {
        while leaders[process.index()] != process {
            process = leaders[process.index()];
        }
        process
    };
    for ((user, home), weight) in shared.by_value() {
        if weight >= weights[user.index()] / SAMPLES_FOR_EACH_SHARED {
            let first = root_of(&leaders, user);
            let second = root_of(&leaders, home);
            leaders[first.max(second).index()] = first.min(second);
        }
    }
    for index in 0..leaders.len() {
        leaders[index] = leaders[leaders[index].index()];
    }
    leaders
}

/// What each thread was seen to do, by its id.
struct Activity<'a> {
    profile: &'a Profile,
    /// This is the time of its last sample or page fault, or 0 if it had neither.
    last_seen: Vec<Time>,
    serial_samples: Vec<u64>,
}

impl<'a> Activity<'a> {
    fn new(profile: &'a Profile, accesses: &[Access]) -> Activity<'a> {
        let mut serial_samples = vec![0; profile.threads.len()];
        for access in accesses.iter().filter(|access| !access.is_parallel) {
            serial_samples[access.sample.thread.index()] += access.sample.weight;
        }

        let mut last_seen: Vec<Time> = profile
            .threads
            .iter()
            .map(|thread| thread.last_sampled)
            .collect();
        for interval in &profile.kernel.fault_intervals {
            // An interval can be longer than a thread's whole life, so its samples are more exact.
            if profile.thread(interval.thread).samples == 0 {
                let latest = &mut last_seen[interval.thread.index()];
                *latest = interval.span.end.max(*latest);
            }
        }
        Activity {
            profile,
            last_seen,
            serial_samples,
        }
    }

    /// `threads` are the sampled ones of one crew, in order of creation. There is at least one.
    fn busy_posts(&self, threads: &[ThreadId], leader: ProcessId) -> Vec<Post> {
        let first = threads[0];
        if !self.profile.is_main_thread(first) || self.profile.thread(first).process != leader {
            return without_helpers(self.posts_of(threads));
        }

        let main = self.profile.thread(first);
        let serial_share = share(self.serial_samples[first.index()], main.places.all());
        let main_post = Post {
            threads: vec![first],
            samples: (main.samples as f64 * (1.0 - serial_share)) as u64,
        };
        let mut posts = self.posts_of(&threads[1..]);
        let other_samples = saturating_sum(posts.iter().map(|post| post.samples));
        if (other_samples as f64) < HELPERS_SHARE * main.samples as f64 {
            return vec![main_post];
        }

        posts.insert(0, main_post.clone());
        let mut busy = without_helpers(posts);
        // A main thread that hands its work to one other thread need not be on that thread's node.
        if busy.len() == 1 && busy[0].threads[0] != first {
            busy.insert(0, main_post);
        }
        busy
    }

    /// Gives each thread the first post whose last thread had stopped by the time that it started.
    fn posts_of(&self, threads: &[ThreadId]) -> Vec<Post> {
        let mut posts: Vec<Post> = Vec::new();
        let mut filled_until: BinaryHeap<Reverse<(Time, usize)>> = BinaryHeap::new();
        let mut vacant: BinaryHeap<Reverse<usize>> = BinaryHeap::new();
        for &id in threads {
            let thread = self.profile.thread(id);
            while let Some(&Reverse((end, position))) = filled_until.peek()
                && end < thread.start
            {
                filled_until.pop();
                vacant.push(Reverse(position));
            }

            let Reverse(position) = vacant.pop().unwrap_or(Reverse(posts.len()));
            if position == posts.len() {
                posts.push(Post::default());
            }
            posts[position].threads.push(id);
            posts[position].samples += thread.samples;
            filled_until.push(Reverse((self.last_seen[id.index()], position)));
        }
        posts
    }
}

fn without_helpers(mut posts: Vec<Post>) -> Vec<Post> {
    let counts = posts.iter().map(|post| post.samples as f64);
    let busiest = counts.clone().fold(0.0, f64::max);
    // This is the mean over the samples and not over the posts, so that helpers hardly lower it.
    let usual =
        counts.clone().map(|count| count * count).sum::<f64>() / counts.sum::<f64>().max(1.0);
    let least_by_chance = usual - CHANCE_DEVIATIONS * usual.sqrt();
    let least = least_by_chance.min(WORKER_SHARE * busiest);
    posts.retain(|post| post.samples as f64 >= least);
    posts
}
