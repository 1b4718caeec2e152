//! One recording's join, gathered up and not yet named.

use super::planning::Level;
use super::{Filter, LoadOptions};
use memprof_join::{Replay, latest_checkpoint};
use memprof_symbols::{self as symbols, Symbolizer};
use memprof_trace::balancing::{Balancing, PageMove};
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, SAMPLES, SYMBOLS};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::*;
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::sample::{Batch, FaultKind, KernelRecord, Module, Note, Setup};
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{OriginId, Pid, Result, StackId, ThreadId, Time};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Times here already count from the recording's start.
#[derive(Default)]
pub struct Raw {
    pub start: Time,
    pub end: Time,
    pub notes: Vec<(Time, Note)>,
    pub modules: Vec<Module>,
    pub symbols: Vec<ModuleSymbols>,
    pub stacks: Vec<(StackId, CodeLocation)>,
    pub origins: Vec<Origin>,
    pub processes: Vec<(Pid, Time, Option<ProcessEnd>)>,
    pub threads: Vec<super::Thread>,
    pub samples: Vec<JoinedSample>,
    pub sites: FxHashMap<(OriginId, ThreadId), super::Allocated>,
    pub levels: Option<FxHashMap<(OriginId, ThreadId), Vec<Level>>>,
    pub faults: FxHashMap<FaultSite, u64>,
    pub fault_intervals: Vec<(Range<Time>, ThreadId, FaultKind, u64)>,
    pub profiler_faults: u64,
    pub balancing: Vec<(ThreadId, Balancing, Option<Spot>)>,
    pub page_moves: Vec<(Time, PageMove, Spot)>,
    pub heap: Vec<(Time, HeapLevel)>,
    pub phases: Vec<(Time, String)>,
}

impl Raw {
    pub fn read(folder: &Folder, options: &LoadOptions) -> Result<Raw> {
        let _unchanging = folder.hold_for_reading();
        let header = HeaderCopy::open(&folder.file(LIFETIMES))?;
        let stage = header.view().stage();
        let (saved, has_all_names) = symbols::read_saved(folder)?;
        let mut symbolizer = Symbolizer::default();
        symbolizer.is_idle = has_all_names || options.saved_names_only;
        let mut raw = Raw {
            start: header.view().origin().time,
            levels: options.for_planning.then(FxHashMap::default),
            ..Raw::default()
        };
        let mut sink = |records: Vec<JoinedRecord>| {
            for record in records {
                symbolizer.observe(&record);
                raw.add(record, &options.filter);
            }
        };
        let is_whole = if stage == Stage::Folded {
            read_joined(folder, None, &mut sink)?
        } else {
            read_unfolded(folder, &mut sink)?
        };
        let cut_short = |name| {
            (
                raw.end,
                Note::Incomplete(format!(
                    "{} is cut short, damaged or missing",
                    folder.file(name).display()
                )),
            )
        };
        let lacks_names = !has_all_names && matches!(stage, Stage::Finished | Stage::Folded);
        raw.notes.extend(
            [
                (!is_whole).then(|| cut_short(JOINED)),
                lacks_names.then(|| cut_short(SYMBOLS)),
            ]
            .into_iter()
            .flatten(),
        );
        let found_here = symbolizer.resolve();
        raw.symbols = raw
            .modules
            .iter()
            .map(|module| symbols::combine(module, saved.iter().chain(&found_here)))
            .collect();
        Ok(raw)
    }

    pub fn relative(&self, time: Time) -> Time {
        Time(time.since(self.start))
    }

    pub fn add(&mut self, record: JoinedRecord, filter: &Filter) {
        match record {
            JoinedRecord::Note(time, note) => self.notes.push((self.relative(time), note)),
            JoinedRecord::Module(module) => self.modules.push(module),
            JoinedRecord::Stack { caller, location } => self.stacks.push((caller, location)),
            JoinedRecord::Origin(origin) => self.origins.push(origin),
            JoinedRecord::Process { pid, start } => {
                self.processes.push((pid, self.relative(start), None))
            }
            JoinedRecord::ProcessEnd(mut end) => {
                (end.end, end.peak_time) = (self.relative(end.end), self.relative(end.peak_time));
                self.end = self.end.max(end.end);
                if let Some((_, _, place)) = self.processes.get_mut(end.process.index()) {
                    *place = Some(end);
                }
            }
            JoinedRecord::Thread {
                process,
                tid,
                start,
            } => self.threads.push(super::Thread {
                process,
                tid,
                start: self.relative(start),
                ..Default::default()
            }),
            JoinedRecord::ThreadName(thread, name) => self
                .threads
                .get_mut(thread.index())
                .into_iter()
                .for_each(|thread| thread.name.clone_from(&name)),
            JoinedRecord::Affinity(thread, cpus) => self
                .threads
                .get_mut(thread.index())
                .into_iter()
                .for_each(|thread| thread.allowed_cpus.clone_from(&cpus)),
            JoinedRecord::Sample(sample) => {
                let time = self.relative(sample.time);
                self.end = self.end.max(time);
                self.samples
                    .extend(filter.time(time).then_some(JoinedSample { time, ..sample }));
            }
            JoinedRecord::Interval(interval) => self.add_interval(interval, filter),
            JoinedRecord::Balancing(time, thread, event, spot) => self.balancing.extend(
                filter
                    .time(self.relative(time))
                    .then_some((thread, event, spot)),
            ),
            JoinedRecord::PageMove(time, moved, spot) => self.page_moves.extend(
                Some((self.relative(time), moved, spot)).filter(|(time, ..)| filter.time(*time)),
            ),
            JoinedRecord::Phase(time, name) => self.phases.push((self.relative(time), name)),
        }
    }

    /// An interval is inside a time filter if its middle is.
    fn add_interval(&mut self, interval: Interval, filter: &Filter) {
        let (middle, end) = (
            self.relative(Time(interval.start.0.midpoint(interval.end.0))),
            self.relative(interval.end),
        );
        let (is_inside, is_past) = (
            filter.time(middle),
            filter.to.is_some_and(|to| middle >= to),
        );
        for site in interval.sites.iter().filter(|_| !is_past) {
            let total = self.sites.entry((site.origin, site.thread)).or_default();
            let unfreed_bytes = site.bytes.wrapping_sub(site.freed_bytes);
            let inside = super::Allocated {
                count: site.allocations,
                bytes: site.bytes,
                unfreed_bytes,
                peak_bytes: 0,
                lifetimes: site.lifetimes,
            };
            if let Some(levels) = &mut self.levels {
                // Blocks that come and go within an interval take at least the room of one.
                let one_more = total
                    .unfreed_bytes
                    .saturating_add(site.bytes.checked_div(site.allocations).unwrap_or(0));
                let last = total.unfreed_bytes.wrapping_add(unfreed_bytes);
                levels
                    .entry((site.origin, site.thread))
                    .or_default()
                    .push(Level {
                        time: middle,
                        highest: one_more.max(last),
                        last,
                    });
            }
            total.add(if is_inside {
                inside
            } else {
                super::Allocated {
                    unfreed_bytes,
                    ..Default::default()
                }
            });
        }
        if is_inside {
            let mut by_thread = FxHashMap::default();
            for (site, count) in interval.faults {
                for total in [
                    self.faults.entry(site).or_default(),
                    by_thread.entry((site.thread, site.kind)).or_default(),
                ] {
                    *total = count.saturating_add(*total);
                }
            }
            let span = self.relative(interval.start)..end;
            self.fault_intervals.extend(
                by_thread
                    .into_iter()
                    .map(|((thread, kind), count)| (span.clone(), thread, kind, count)),
            );
            self.profiler_faults = self
                .profiler_faults
                .saturating_add(interval.profiler_faults);
            self.heap
                .extend(interval.heaps.into_iter().map(|level| (end, level)));
        }
    }
}

/// How a recording was made, without reading the rest of it.
pub fn read_setup(folder: &Folder) -> Option<Setup> {
    let of_note = |note| {
        if let Note::Setup(setup) = note {
            Some(*setup)
        } else {
            None
        }
    };
    let unfolded = || {
        let batch: Batch = FrameReader::open(&folder.file(SAMPLES))
            .ok()??
            .read()
            .ok()??;
        batch.records.into_iter().find_map(|(_, record)| {
            if let KernelRecord::Note(note) = record {
                of_note(note)
            } else {
                None
            }
        })
    };
    let folded = || {
        let mut reader = FrameReader::<Vec<JoinedRecord>>::open(&folder.file(JOINED)).ok()??;
        std::iter::from_fn(|| reader.read().ok()?)
            .flatten()
            .find_map(|record| {
                if let JoinedRecord::Note(_, note) = record {
                    of_note(note)
                } else {
                    None
                }
            })
    };
    unfolded().or_else(folded)
}

/// Reads up to `limit`, or else to the end, and returns whether it got there.
fn read_joined(
    folder: &Folder,
    limit: Option<u64>,
    sink: &mut dyn FnMut(Vec<JoinedRecord>),
) -> Result<bool> {
    let Some(mut reader) = FrameReader::open(&folder.file(JOINED))? else {
        return Ok(false);
    };
    while limit.is_none_or(|limit| reader.position() < limit) {
        let Some(records) = reader.read()? else {
            return Ok(reader.is_finished());
        };
        sink(records);
    }
    Ok(true)
}

fn read_unfolded(folder: &Folder, sink: &mut dyn FnMut(Vec<JoinedRecord>)) -> Result<bool> {
    let checkpoint = latest_checkpoint(folder)?;
    // What follows a checkpoint refers to everything before it.
    if let Some(checkpoint) = &checkpoint
        && !read_joined(folder, Some(checkpoint.joined_bytes), sink)?
    {
        return Ok(false);
    }
    let is_over = !folder.program_is_running() && !folder.recorder_is_running();
    Replay::open(folder, checkpoint)?
        .finish(is_over, sink)
        .map(|()| true)
}
