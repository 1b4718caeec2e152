//! The state of summing one recording.

use super::censuses::CensusTotals;
use super::live_bytes::LiveBytes;
use super::locality::AccessLocator;
use super::planning::PlanningFacts;
use super::positions::PositionSorter;
use super::recent_faults::RecentFaults;
use super::recent_heaps::RecentHeaps;
use super::sampled_time::SampledTimeCheck;
use super::stack_arrays::StackArrays;
use super::survey::TaskSurvey;
use super::translation::Translation;
use super::unseen_heaps::UnseenHeaps;
use crate::draft::Draft;
use crate::filter::Filter;
use crate::keep::SampleKeeper;
use crate::model::{ObjectIndex, Run};
use crate::options::{LoadOptions, SampleLimit};
use memprof_symbols::RecordingNames;
use memprof_trace::joined::ObjectKey;
use memprof_trace::machine::Machine;
use memprof_trace::sample::Setup;
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{ModuleId, OriginId, ProcessId, StackId, ThreadId, Tid, Time};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// One recording's part in a profile.
#[derive(Clone, Copy)]
pub struct ProfileShare {
    /// The position that it will have among the profile's recordings.
    pub run: usize,
    /// How many recordings the profile is of. They share its limit on counter readings.
    pub recording_count: usize,
    /// How many of its samples may be kept.
    pub sample_limit: SampleLimit,
}

impl ProfileShare {
    /// Returns the part of a recording that has a profile to itself.
    pub fn whole(options: &LoadOptions) -> ProfileShare {
        ProfileShare {
            run: 0,
            recording_count: 1,
            sample_limit: options.sample_limit,
        }
    }
}

/// What must be known of a recording before its records are read.
pub struct RunContext<'a> {
    pub options: &'a LoadOptions,
    pub share: ProfileShare,
    /// When it began, on the kernel's clock.
    pub start: Time,
    pub machine: Machine,
    /// How it was made. A note says so too, but imported samples may come before that.
    pub setup: Setup,
    /// The names of its addresses. Those of a record must be there before it is added.
    pub names: &'a mut RecordingNames,
    /// What its processes and threads were called in the end, if the filter goes by that.
    pub survey: TaskSurvey,
}

/// A thread of the recording, as the profile has it.
#[derive(Clone, Copy)]
pub struct GatheredThread {
    pub id: ThreadId,
    /// The filter lets it through.
    pub is_wanted: bool,
}

/// Sums the joined records of one recording. Its memory follows the number of stacks, objects,
/// threads and phases, and not the number of samples.
pub struct Gatherer<'a> {
    /// The profile so far, whose objects have no final names yet.
    pub(super) draft: Draft,
    pub(super) run: Run,
    pub(super) recording_count: usize,
    pub(super) recent_faults: RecentFaults,
    pub(super) recent_heaps: RecentHeaps,
    pub(super) censuses: CensusTotals,
    pub(super) live_bytes: LiveBytes,
    pub(super) sampled_time: SampledTimeCheck,
    pub(super) stack_arrays: StackArrays,
    pub(super) unseen_heaps: UnseenHeaps,
    /// The latest thread of each running process that has had each tid.
    pub(super) threads_by_tid: FxHashMap<ProcessId, FxHashMap<Tid, ThreadId>>,
    pub(super) filter: &'a Filter,
    pub(super) survey: TaskSurvey,
    /// Turns the recording's ids for modules, stacks and origins into the profile's.
    pub(super) translation: Translation<'a>,
    /// Decides whether each access was local, and counts the accesses between nodes.
    pub(super) locator: AccessLocator,
    /// Chooses the bounded part of the samples that the profile keeps.
    pub(super) keeper: SampleKeeper,
    /// Follows each thread from CPU to CPU.
    pub(super) positions: PositionSorter,
    /// What only a placement plan needs, if the profile is for one.
    pub(super) planning: Option<PlanningFacts>,
    /// This says of each process whether the filter lets it through.
    pub(super) wanted_processes: Vec<bool>,
    /// The threads by the recording's ids. One of an unknown process, which is damage, is `None`.
    pub(super) threads: Vec<Option<GatheredThread>>,
    /// The executables of the processes that the filter lets through.
    pub(super) executables: BTreeSet<ModuleId>,
    /// This remembers for each stack whether it has a function that the filter asks for.
    pub(super) wanted_stacks: FxHashMap<StackId, bool>,
    /// The faults of each object, or of none, by the stack that took them.
    pub(super) fault_stacks: FxHashMap<(Option<ObjectIndex>, StackId), u64>,
    /// How often each tid was the other thread in a swap by the kernel's balancer.
    pub(super) swaps_as_partner: FxHashMap<Tid, u64>,
    start: Time,
}

impl<'a> Gatherer<'a> {
    /// Starts on a recording.
    pub fn new(context: RunContext<'a>) -> Gatherer<'a> {
        Gatherer {
            recording_count: context.share.recording_count,
            recent_faults: RecentFaults::default(),
            recent_heaps: RecentHeaps::default(),
            censuses: CensusTotals::default(),
            live_bytes: LiveBytes::default(),
            sampled_time: SampledTimeCheck::default(),
            stack_arrays: StackArrays::default(),
            unseen_heaps: UnseenHeaps::default(),
            threads_by_tid: FxHashMap::default(),
            draft: Draft::default(),
            filter: &context.options.filter,
            survey: context.survey,
            translation: Translation::new(context.names),
            locator: AccessLocator::new(
                context.setup.topology.clone(),
                context.options.filter.writes != Some(true),
            ),
            run: Run {
                setup: context.setup,
                machine: context.machine,
                ..Run::default()
            },
            keeper: SampleKeeper::new(context.share.sample_limit, context.share.run),
            positions: PositionSorter::default(),
            planning: context.options.for_planning.then(PlanningFacts::default),
            wanted_processes: Vec::new(),
            threads: Vec::new(),
            executables: BTreeSet::new(),
            wanted_stacks: FxHashMap::default(),
            fault_stacks: FxHashMap::default(),
            swaps_as_partner: FxHashMap::default(),
            start: context.start,
        }
    }

    /// Adds more names, for records that are yet to come.
    pub fn learn_names(&mut self, part: ModuleSymbols) {
        self.translation.names.learn(part);
    }

    /// Converts a time of the kernel's clock to one that counts from the recording's start.
    pub(super) fn since_start(&self, time: Time) -> Time {
        Time(time.since(self.start))
    }

    /// Notes that the run lasted at least until `time`, which counts from its start.
    pub(super) fn extend_duration(&mut self, time: Time) {
        let duration = &mut self.draft.profile.duration;
        *duration = time.max(*duration);
    }

    /// Returns the profile's id for one of the recording's threads.
    pub(super) fn any_thread(&self, thread: ThreadId) -> Option<ThreadId> {
        Some((*self.threads.get(thread.index())?)?.id)
    }

    /// Returns the profile's id for one of the recording's threads, if the filter lets it through.
    pub(super) fn wanted_thread(&self, thread: ThreadId) -> Option<ThreadId> {
        let thread = (*self.threads.get(thread.index())?)?;
        thread.is_wanted.then_some(thread.id)
    }

    /// Returns the object that a key identifies, which is added to the profile if it is new.
    pub(super) fn object(&mut self, key: ObjectKey) -> Option<ObjectIndex> {
        Some(self.translation.object(key, &mut self.draft)?.index)
    }

    /// Returns the object of an origin, which is a source of blocks such as one allocating call
    /// stack. It must not be a module, since that has an object for each of its variables.
    pub(super) fn object_of_origin(&mut self, origin: OriginId) -> Option<ObjectIndex> {
        self.object(ObjectKey {
            origin,
            module_offset: 0,
        })
    }
}
