//! Times loads and stores between chosen CPUs and one node's memory.

use anyhow::{Context, Result, anyhow, ensure};
use memprof_sampler::sys::memory::page_nodes;
use memprof_sampler::sys::policy::{Memory, Policy};
use memprof_trace::{Address, CpuId, NodeId};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

const LINE_WORDS: usize = 8;
const PAGE_WORDS: usize = 512;
/// How much is read or written between looks at the clock.
const STRIDE_WORDS: usize = 128 << 10;
/// A chase stays within this much at a time, so that it measures memory and not the page walk.
const WINDOW_LINES: usize = 16 << 10;

/// The allocator maps a block of this size afresh, and so cannot hand back pages that lie on another node.
const FRESH_BYTES: u64 = 128 << 20;

/// Memory that has been seen to lie on one node.
pub struct Buffer {
    words: Vec<usize>,
    pub time: Duration,
}

fn on_thread<T: Send>(policy: Policy, work: impl FnOnce() -> T + Send) -> Result<T> {
    let outcome =
        std::thread::scope(|scope| scope.spawn(|| policy.adopt().map(|()| work())).join());
    outcome
        .map_err(|_| anyhow!("a thread failed"))?
        .context("the kernel refused those CPUs or that node; in Docker, pass --cap-add SYS_NICE")
}

fn on_cpu(cpu: CpuId) -> Policy {
    Policy {
        cpus: vec![cpu],
        ..Policy::default()
    }
}

impl Buffer {
    /// With no node given, the machine has only one.
    pub fn new(node: Option<NodeId>, bytes: u64, time: Duration) -> Result<Buffer> {
        let memory = node.map_or(Memory::Unchanged, |node| Memory::Bind(vec![node]));
        let words = on_thread(
            Policy {
                memory,
                ..Policy::default()
            },
            || {
                let mut words = Vec::with_capacity(bytes.max(FRESH_BYTES) as usize / 8);
                words.resize(bytes as usize / 8, 1);
                words
            },
        )?;
        if let Some(node) = node {
            let pages: Vec<Address> = words
                .chunks(16 * PAGE_WORDS)
                .map(|chunk| Address(chunk.as_ptr() as u64))
                .collect();
            let nodes = page_nodes(0, &pages)
                .context("the buffer's node cannot be checked, since move_pages is forbidden")?;
            let strays = nodes.iter().filter(|&&found| found != Some(node)).count();
            ensure!(
                strays * 100 <= pages.len(),
                "the buffer did not stay on node {node}; lower --size"
            );
        }
        Ok(Buffer { words, time })
    }

    /// Nanoseconds for one load that depends on the last, in an order that no prefetcher can guess.
    pub fn latency(&mut self, cpu: CpuId) -> Result<f64> {
        let mut lines = Vec::from_iter((0..self.words.len() / LINE_WORDS).map(|line| line as u32));
        lines.chunks_mut(WINDOW_LINES).for_each(fastrand::shuffle);
        for (line, next) in lines.iter().zip(lines.iter().cycle().skip(1)) {
            self.words[*line as usize * LINE_WORDS] = *next as usize * LINE_WORDS;
        }
        on_thread(on_cpu(cpu), || {
            let (start, mut at, mut loads) = (Instant::now(), lines[0] as usize * LINE_WORDS, 0);
            while start.elapsed() < self.time {
                at = black_box((0..4096).fold(at, |at, _| self.words[at]));
                loads += 4096;
            }
            start.elapsed().as_nanos() as f64 / loads as f64
        })
    }

    /// Megabytes a second, with a thread on each of `cpus` going through its own part.
    pub fn bandwidth(&mut self, cpus: &[CpuId], writes: bool) -> Result<f64> {
        let (barrier, time, part) = (
            Barrier::new(cpus.len()),
            self.time,
            self.words.len() / cpus.len(),
        );
        let stream = |words: &mut [usize], cpu: CpuId| {
            let pinned = on_cpu(cpu).adopt();
            barrier.wait();
            let (start, mut bytes) = (Instant::now(), 0);
            while start.elapsed() < time {
                for stride in words
                    .chunks_mut(STRIDE_WORDS)
                    .take_while(|_| start.elapsed() < time)
                {
                    if writes {
                        black_box(&mut *stride).fill(bytes | 1);
                    } else {
                        black_box(stride.iter().fold(0, |sum, word| sum ^ word));
                    }
                    bytes += size_of_val(stride);
                }
            }
            pinned.map(|()| bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = self
                .words
                .chunks_mut(part)
                .zip(cpus)
                .map(|(words, &cpu)| scope.spawn(move || stream(words, cpu)))
                .collect();
            threads
                .into_iter()
                .map(|thread| Ok(thread.join().map_err(|_| anyhow!("a thread failed"))??))
                .sum()
        })
    }
}
