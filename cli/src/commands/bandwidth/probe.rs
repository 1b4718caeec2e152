//! Times loads and stores between chosen CPUs and a buffer on one NUMA node.

use crate::refusals;
use anyhow::{Context, Result, anyhow, ensure};
use memprof_sampler::sys::memory::page_nodes;
use memprof_sampler::sys::policy::{MemoryPolicy, ThreadPolicy};
use memprof_trace::{Address, CpuId, NodeId};
use std::hint::black_box;
use std::io;
use std::sync::Barrier;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

const WORD_BYTES: usize = size_of::<usize>();
/// The words in one cache line.
const LINE_WORDS: usize = 64 / WORD_BYTES;
/// The node of one word in so many is checked.
const CHECK_EVERY_WORDS: usize = (64 << 10) / WORD_BYTES;
/// A buffer is refused if more than this much of it is on other nodes.
const MOST_STRAY_PERCENT: usize = 1;
/// So many words are read or written between looks at the clock.
const BATCH_WORDS: usize = (1 << 20) / WORD_BYTES;
/// So many pointers are chased between looks at the clock.
const LOADS_IN_A_BATCH: usize = 4096;
/// A chase stays within so many lines at a time, so that it measures memory and not the page walk.
const WINDOW_LINES: usize = 16 << 10;
/// The allocator maps a block of this size afresh, and so cannot hand back pages that already lie
/// on another node.
const FRESH_BYTES: u64 = 128 << 20;

/// What a stream through the buffer does with each word.
#[derive(Clone, Copy)]
pub enum StreamKind {
    /// It loads the word.
    Read,
    /// It stores to the word.
    Write,
}

/// Memory that has been seen to lie on one node.
pub struct ProbeBuffer {
    words: Vec<usize>,
    /// How long each measurement takes.
    duration: Duration,
}

impl ProbeBuffer {
    /// Fills a buffer on `node`, or with no policy if the machine has only one node.
    pub fn new(node: Option<NodeId>, bytes: u64, duration: Duration) -> Result<ProbeBuffer> {
        let memory = match node {
            Some(node) => MemoryPolicy::Bind(vec![node]),
            None => MemoryPolicy::Unchanged,
        };
        let policy = ThreadPolicy {
            memory,
            ..ThreadPolicy::default()
        };
        let words = under_policy(policy, || touched_words(bytes))?;

        if let Some(node) = node {
            check_node(&words, node)?;
        }
        Ok(ProbeBuffer { words, duration })
    }

    /// Returns the time of one load that depends on the last, in an order that no prefetcher can
    /// guess.
    pub fn latency_ns(&mut self, cpu: CpuId) -> Result<f64> {
        let first_word = self.link_lines_at_random();
        under_policy(only_on(cpu), || {
            chase(&self.words, first_word, self.duration)
        })
    }

    /// Returns the summed bandwidth of one thread on each of `cpus`, each with its own part.
    pub fn bandwidth_mb_s(&mut self, cpus: &[CpuId], kind: StreamKind) -> Result<f64> {
        let part_words = self.words.len() / cpus.len();
        let duration = self.duration;
        let all_ready = &Barrier::new(cpus.len());

        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (part, &cpu) in self.words.chunks_mut(part_words).zip(cpus) {
                threads.push(scope.spawn(move || -> io::Result<f64> {
                    // A thread that cannot be pinned must still arrive, or the others never start.
                    let pinned = only_on(cpu).adopt();
                    all_ready.wait();
                    pinned?;
                    Ok(stream(part, kind, duration))
                }));
            }

            let mut total = 0.0;
            for thread in threads {
                total += join(thread)??;
            }
            Ok(total)
        })
    }

    /// Makes the first word of each cache line hold the index of another's, so that they form one
    /// cycle. Returns the index at which to start.
    fn link_lines_at_random(&mut self) -> usize {
        let line_count = self.words.len() / LINE_WORDS;
        let mut order: Vec<u32> = (0..line_count).map(|line| line as u32).collect();
        for window in order.chunks_mut(WINDOW_LINES) {
            fastrand::shuffle(window);
        }

        let first_word_of = |line: u32| line as usize * LINE_WORDS;
        for (position, &line) in order.iter().enumerate() {
            let next = order.get(position + 1).unwrap_or(&order[0]);
            self.words[first_word_of(line)] = first_word_of(*next);
        }
        first_word_of(order[0])
    }
}

/// Returns words that have all been written to, so that each of their pages has a node.
fn touched_words(bytes: u64) -> Vec<usize> {
    let mut words = Vec::with_capacity(bytes.max(FRESH_BYTES) as usize / WORD_BYTES);
    words.resize(bytes as usize / WORD_BYTES, 1);
    words
}

fn check_node(words: &[usize], node: NodeId) -> Result<()> {
    let addresses: Vec<Address> = words
        .chunks(CHECK_EVERY_WORDS)
        .map(|chunk| Address(chunk.as_ptr() as u64))
        .collect();
    let this_process = 0;
    let nodes = page_nodes(this_process, &addresses)
        .context("the buffer's node cannot be checked, since move_pages is forbidden")?;

    let strays = nodes.iter().filter(|&&found| found != Some(node)).count();
    ensure!(
        strays * 100 <= addresses.len() * MOST_STRAY_PERCENT,
        "the buffer did not stay on node {node}; lower --size"
    );
    Ok(())
}

/// Follows the links from `index` for `duration`, and returns the nanoseconds that each took.
fn chase(words: &[usize], mut index: usize, duration: Duration) -> f64 {
    let started = Instant::now();
    let mut loads = 0;
    while started.elapsed() < duration {
        for _ in 0..LOADS_IN_A_BATCH {
            index = words[index];
        }
        index = black_box(index);
        loads += LOADS_IN_A_BATCH;
    }
    started.elapsed().as_nanos() as f64 / loads as f64
}

/// Goes through `words` again and again for `duration`, and returns the megabytes in a second.
fn stream(words: &mut [usize], kind: StreamKind, duration: Duration) -> f64 {
    let started = Instant::now();
    let mut bytes = 0;
    while started.elapsed() < duration {
        for batch in words.chunks_mut(BATCH_WORDS) {
            if started.elapsed() >= duration {
                break;
            }
            match kind {
                StreamKind::Read => {
                    black_box(batch.iter().fold(0, |sum, word| sum ^ word));
                }
                // A value that the compiler cannot foresee keeps this from becoming a `memset`.
                StreamKind::Write => black_box(&mut *batch).fill(bytes | 1),
            }
            bytes += size_of_val(batch);
        }
    }
    bytes as f64 / 1e6 / started.elapsed().as_secs_f64()
}

fn only_on(cpu: CpuId) -> ThreadPolicy {
    ThreadPolicy {
        cpus: vec![cpu],
        ..ThreadPolicy::default()
    }
}

/// Does `work` on a new thread that has `policy`, so that this thread keeps its own.
fn under_policy<T: Send>(policy: ThreadPolicy, work: impl FnOnce() -> T + Send) -> Result<T> {
    let adopt_and_work = || -> io::Result<T> {
        policy.adopt()?;
        Ok(work())
    };
    std::thread::scope(|scope| join(scope.spawn(adopt_and_work)))?.map_err(|error| {
        anyhow!(
            "the kernel refused those CPUs or that node: {}",
            refusals::of_policy(&error, policy.memory.nodes())
        )
    })
}

fn join<T>(thread: ScopedJoinHandle<T>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread failed"))
}
