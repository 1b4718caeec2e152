//! Draws the accesses of a scenario at random, as a timer would sample them.

use crate::memory::{LaidOutObject, PAGE_SIZE, WORD_BYTES};
use crate::scenario::{FirstToucher, ObjectUse, PhaseWork, Scenario};
use fastrand::Rng;
use memprof_trace::Address;
use std::ops::Range;

/// An object that is dealt out dynamically has this many chunks for each worker.
const CHUNKS_FOR_EACH_WORKER: u64 = 16;
/// This is the chance that a worker has gone on to another chunk by its next sample.
const CHANCE_OF_A_NEW_CHUNK: f64 = 0.4;

/// One sample of one worker.
pub struct DrawnSample {
    /// The nanoseconds since the first phase began.
    pub elapsed_ns: u64,
    pub worker: u32,
    /// The position of its phase in the scenario.
    pub phase: usize,
    /// This is `None` if the worker is waiting.
    pub access: Option<DrawnAccess>,
}

/// One access that a worker makes.
pub struct DrawnAccess {
    pub object: usize,
    pub address: Address,
    pub write: bool,
}

/// Calls `take` with each sample of each phase, in time order.
pub fn draw_samples(
    scenario: &Scenario,
    objects: &[LaidOutObject],
    mut take: impl FnMut(DrawnSample),
) {
    let mut drawer = Drawer {
        scenario,
        objects,
        random: Rng::with_seed(scenario.seed),
        chunks: vec![0; scenario.workers as usize],
        elapsed_ns: 0,
    };
    for (phase, spec) in scenario.phases.iter().enumerate() {
        let workers = match spec.work {
            PhaseWork::Parallel { .. } => u64::from(scenario.workers),
            PhaseWork::SerialFill | PhaseWork::SerialCheck => 1,
        };
        let heats = running_heat(scenario, spec.work);
        let start_ns = drawer.elapsed_ns;

        // The workers' timers fire one after another, evenly through each period.
        let mut drawn = 0;
        let mut firings = 0;
        while drawn < spec.samples {
            let worker = scenario.scrambled((firings % workers) as u32);
            firings += 1;
            drawer.elapsed_ns = start_ns + firings * scenario.period_ns / workers;
            let object = drawer.choose_object(&heats);
            // A worker sleeps for the time that it would have spent on what is not its to use.
            if object.is_some_and(|object| !drawer.may_use(&objects[object], worker, spec.work)) {
                continue;
            }
            drawn += 1;
            take(DrawnSample {
                elapsed_ns: drawer.elapsed_ns,
                worker,
                phase,
                access: object.map(|object| drawer.choose_access(object, worker, spec.work)),
            });
        }
    }
}

/// Returns the running total of the objects' heat, which is each one's relative share of the
/// accesses. A serial fill skips an object whose pages are first touched by their own users.
fn running_heat(scenario: &Scenario, work: PhaseWork) -> Vec<u64> {
    let mut sums = Vec::new();
    let mut sum = 0;
    for object in &scenario.objects {
        let is_left_to_its_users =
            work == PhaseWork::SerialFill && object.first_toucher == FirstToucher::ItsUser;
        if !is_left_to_its_users {
            sum += u64::from(object.heat);
        }
        sums.push(sum);
    }
    sums
}

struct Drawer<'a> {
    scenario: &'a Scenario,
    objects: &'a [LaidOutObject<'a>],
    random: Rng,
    /// The chunk that each worker is at, in whichever object is dealt out dynamically.
    chunks: Vec<u64>,
    elapsed_ns: u64,
}

impl Drawer<'_> {
    fn may_use(&self, object: &LaidOutObject, worker: u32, work: PhaseWork) -> bool {
        let nodes = u64::from(self.scenario.machine.cpu_nodes);
        match (work, object.spec.used) {
            (PhaseWork::SerialFill | PhaseWork::SerialCheck, _) => true,
            (_, ObjectUse::ByNode(user)) => self.scenario.node_of(worker) == user,
            (_, ObjectUse::InTurns(turn_ns)) => {
                u64::from(self.scenario.node_of(worker).0) == self.elapsed_ns / turn_ns % nodes
            }
            _ => true,
        }
    }

    /// Returns `None` if the worker is waiting.
    fn choose_object(&mut self, heats: &[u64]) -> Option<usize> {
        let all_heat = *heats.last()?;
        if all_heat == 0 || self.random.f64() < self.scenario.waiting_share {
            return None;
        }
        let point = self.random.u64(..all_heat);
        Some(heats.partition_point(|&sum| sum <= point))
    }

    fn choose_access(&mut self, index: usize, worker: u32, work: PhaseWork) -> DrawnAccess {
        let object = &self.objects[index];
        let addresses = self.addresses_in_use(object, worker, work);
        let word = self
            .random
            .u64(..(addresses.end - addresses.start) / WORD_BYTES);
        let write = match (work, object.spec.used) {
            (PhaseWork::SerialFill, _) => true,
            (PhaseWork::SerialCheck, _) | (_, ObjectUse::SharedReads) => false,
            (_, ObjectUse::FalselyShared) => true,
            _ => self.random.f64() < object.spec.write_share,
        };
        DrawnAccess {
            object: index,
            address: Address(addresses.start + word * WORD_BYTES),
            write,
        }
    }

    /// Returns the part of an object that a worker is using now.
    fn addresses_in_use(
        &mut self,
        object: &LaidOutObject,
        worker: u32,
        work: PhaseWork,
    ) -> Range<u64> {
        let PhaseWork::Parallel { stolen_share } = work else {
            return object.whole();
        };
        match object.spec.used {
            ObjectUse::Private | ObjectUse::Partitioned | ObjectUse::UnevenlyPartitioned => {
                let is_stolen = self.random.f64() < stolen_share;
                if is_stolen {
                    object.whole()
                } else {
                    object.part(worker)
                }
            }
            ObjectUse::FalselyShared => object.part(worker),
            ObjectUse::DynamicChunks => self.current_chunk(object.whole(), worker),
            ObjectUse::ByNode(_)
            | ObjectUse::InTurns(_)
            | ObjectUse::SharedReads
            | ObjectUse::SharedWrites => object.whole(),
        }
    }

    fn current_chunk(&mut self, whole: Range<u64>, worker: u32) -> Range<u64> {
        let chunk = &mut self.chunks[worker as usize];
        if *chunk == 0 || self.random.f64() < CHANCE_OF_A_NEW_CHUNK {
            *chunk = self.random.u64(1..);
        }
        let bytes = whole.end - whole.start;
        let count = (CHUNKS_FOR_EACH_WORKER * u64::from(self.scenario.workers))
            .min(bytes / PAGE_SIZE.bytes());
        let start = whole.start + *chunk % count * (bytes / count / WORD_BYTES * WORD_BYTES);
        start..start + bytes / count
    }
}
