//! Profiles of a running program, each of what has happened since the one before.

use crate::gather::{Gatherer, ProfileShare, RunContext, TaskSurvey};
use crate::model::Profile;
use crate::options::LoadOptions;
use memprof_join::{Joiner, ProgramState};
use memprof_symbols::{RecordingNames, Symbolizer};
use memprof_trace::joined::{Interval, JoinedRecord, SiteActivity};
use memprof_trace::machine::{Machine, PageSize};
use memprof_trace::sample::{Batch, Note, Setup};
use memprof_trace::{OriginId, Pid, Time};
use rustc_hash::FxHashMap;

/// Takes joined records as they are made, and gives a profile of the latest ones on request.
pub struct LiveProfile {
    options: LoadOptions,
    start: Time,
    machine: Machine,
    symbolizer: Symbolizer,
    names: RecordingNames,
    /// The records that later ones refer to, such as stacks and threads. Every profile needs them.
    lasting: Vec<JoinedRecord>,
    /// All allocations so far, by origin (such as one allocating call stack). An object's name
    /// depends on how it has been allocated.
    allocations: FxHashMap<OriginId, SiteActivity>,
    /// The records that only the next profile needs.
    recent: Vec<JoinedRecord>,
}

impl LiveProfile {
    /// Starts on a run that began at `start`. `names` are those that are already known.
    pub fn new(
        start: Time,
        machine: Machine,
        names: RecordingNames,
        options: LoadOptions,
    ) -> LiveProfile {
        LiveProfile {
            options,
            start,
            machine,
            symbolizer: Symbolizer::default(),
            names,
            lasting: Vec::new(),
            allocations: FxHashMap::default(),
            recent: Vec::new(),
        }
    }

    /// Takes in the next records.
    pub fn add(&mut self, records: Vec<JoinedRecord>) {
        for mut record in records {
            self.symbolizer.observe(&record);
            if let JoinedRecord::Interval(interval) = &mut record {
                self.add_allocations(std::mem::take(&mut interval.sites));
            }
            if is_lasting(&record) {
                self.lasting.push(record);
            } else {
                self.recent.push(record);
            }
        }
    }

    /// Takes in records from before the first profile, of which only what they define is needed.
    pub fn add_past(&mut self, mut records: Vec<JoinedRecord>) {
        records.retain(|record| {
            let is_summed = matches!(record, JoinedRecord::Interval(_));
            is_lasting(record) || is_summed || matches!(record, JoinedRecord::InterpretedLine(..))
        });
        self.add(records);
        self.recent.clear();
    }

    /// Returns a profile of what has happened since the last call.
    pub fn take(&mut self) -> Profile {
        for part in self.symbolizer.resolve() {
            self.names.learn(part);
        }
        let mut gatherer = Gatherer::new(RunContext {
            options: &self.options,
            share: ProfileShare::whole(&self.options),
            start: self.start,
            machine: self.machine,
            setup: Setup::default(),
            names: &mut self.names,
            survey: TaskSurvey::default(),
        });
        gatherer.add_all(self.lasting.iter().cloned());
        // Each profile is summed from nothing, so it is given all allocations so far as one made-up
        // interval. They were taken out of the real intervals, and so are not counted twice.
        gatherer.add_all([JoinedRecord::Interval(Interval {
            sites: self.allocations.values().copied().collect(),
            ..Interval::default()
        })]);
        gatherer.add_all(self.recent.drain(..));
        gatherer.finish().finish(&self.options.allocation_functions)
    }

    fn add_allocations(&mut self, sites: Vec<SiteActivity>) {
        for site in sites {
            let total = self.allocations.entry(site.origin).or_insert(SiteActivity {
                origin: site.origin,
                thread: site.thread,
                ..SiteActivity::default()
            });
            total.allocations = total.allocations.wrapping_add(site.allocations);
            total.bytes = total.bytes.wrapping_add(site.bytes);
            total.freed_bytes = total.freed_bytes.wrapping_add(site.freed_bytes);
        }
    }
}

fn is_lasting(record: &JoinedRecord) -> bool {
    match record {
        JoinedRecord::Note(_, note) => matches!(note, Note::Setup(_) | Note::Warning(_)),
        JoinedRecord::Module(_)
        | JoinedRecord::Stack { .. }
        | JoinedRecord::Origin(_)
        | JoinedRecord::Process { .. }
        | JoinedRecord::ProcessEnd(_)
        | JoinedRecord::Thread { .. }
        | JoinedRecord::ThreadName(..)
        | JoinedRecord::Affinity(..) => true,
        JoinedRecord::Sample(_)
        | JoinedRecord::Spin(_)
        | JoinedRecord::LargeFrame { .. }
        | JoinedRecord::FaultOutsideBlocks { .. }
        | JoinedRecord::InterpretedLine(..)
        | JoinedRecord::Interval(_)
        | JoinedRecord::Phase(..)
        | JoinedRecord::LiveBlocks(..)
        | JoinedRecord::Census(_)
        | JoinedRecord::Surroundings(..)
        | JoinedRecord::Balancing { .. }
        | JoinedRecord::PageMove { .. } => false,
    }
}

/// Joins a sampler's batches in memory, for views that attach to a program and write nothing to
/// disk.
pub struct LiveJoin {
    joiner: Joiner,
    profile: LiveProfile,
    now: Time,
}

impl LiveJoin {
    /// Starts at the time `start`, on a machine whose pages have this size.
    pub fn new(start: Time, page_size: PageSize, options: LoadOptions) -> LiveJoin {
        let machine = Machine {
            page_size,
            ..Machine::default()
        };
        // There is no library, and so no blocks to leave out.
        let min_size = 0;
        LiveJoin {
            joiner: Joiner::new(start, min_size, page_size),
            profile: LiveProfile::new(start, machine, RecordingNames::default(), options),
            now: start,
        }
    }

    /// Joins the sampler's next batch.
    pub fn add(&mut self, batch: Batch) {
        for (time, record) in batch.records {
            self.joiner.add_kernel_record(time, record);
        }
        self.now = batch.until.time;
        self.pass_on();
    }

    /// Returns the processes that have not ended.
    pub fn pids(&self) -> Vec<Pid> {
        self.joiner.live_pids()
    }

    /// Returns a profile of what has happened since the last call.
    pub fn take(&mut self) -> Profile {
        self.joiner.flush(self.now);
        self.pass_on();
        self.profile.take()
    }

    /// Returns the last profile, with nothing held back.
    pub fn finish(mut self) -> Profile {
        self.joiner.finish(ProgramState::MayBeRunning);
        self.pass_on();
        self.profile.take()
    }

    fn pass_on(&mut self) {
        self.profile.symbolizer.live_pids = self.joiner.live_pids();
        self.profile.add(self.joiner.take_output());
    }
}
