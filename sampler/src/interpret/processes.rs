//! Keeps what is known of each sampled process: its threads, its mappings and its code.

use super::absent_code::{self, is_recorded_build};
use super::thread_stacks::ThreadStackFinder;
use crate::code::ProcessCode;
use crate::elf_files::ElfFiles;
use crate::mapping::ProcessMapping;
use crate::{procfs, sys};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{KernelRecord, LoadedModule, OWN_MEMORY, is_our_library};
use memprof_trace::{Address, Pid, Tid, Time};
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::SystemTime;

/// How long to go without reading a process's mappings again, however many addresses fall outside
/// them.
const MAPPINGS_INTERVAL_NS: u64 = 50_000_000;

/// Which processes the records are about, which decides what else can be found out about them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// They come from a file, so nothing on this machine speaks of their processes.
    ImportedFile,
    /// They are about a program that has the preload library, and its descendants.
    OwnProgram,
    /// They are about threads that were running before we came.
    AttachedThreads,
    /// They are about whatever runs on some CPUs or in a cgroup, so any process may turn up.
    WholeCpus,
}

impl Coverage {
    /// Returns whether the processes are running on this machine now, so that `/proc` has them.
    pub fn is_live(self) -> bool {
        self != Coverage::ImportedFile
    }

    /// Returns whether the processes were running before we came.
    pub fn is_attached(self) -> bool {
        matches!(self, Coverage::AttachedThreads | Coverage::WholeCpus)
    }
}

/// What is known of one process, since its last exec.
#[derive(Clone)]
pub struct FollowedProcess {
    /// Which file of code lies where.
    pub code: ProcessCode,
    /// The threads that have not been seen to exit.
    pub threads: FxHashSet<Tid>,
    /// The mappings that may turn out to be stacks. This stays empty unless we have attached.
    pub stack_finder: ThreadStackFinder,
    /// The addresses for which a mapping has been recorded.
    mapped: RangeSet<u64>,
    /// When its mappings were last read from `/proc`.
    listed_at: Option<Time>,
    /// What `/proc` listed then.
    listed: FxHashSet<ProcessMapping>,
    /// The number that the preload library changes whenever the process's code may have changed.
    code_generation: u64,
}

impl FollowedProcess {
    fn new(live_pid: Option<Pid>) -> FollowedProcess {
        FollowedProcess {
            code: ProcessCode::new(live_pid),
            threads: FxHashSet::default(),
            stack_finder: ThreadStackFinder::default(),
            mapped: RangeSet::new(),
            listed_at: None,
            listed: FxHashSet::default(),
            code_generation: 0,
        }
    }
}

/// Every process that is being followed.
pub struct ProcessTable {
    /// The kernel's name for the mappings of the preload library's log, if there is one.
    pub log_name: Option<String>,
    /// When the file was written, if the records come from one.
    pub written_at: Option<SystemTime>,
    coverage: Coverage,
    processes: FxHashMap<Pid, FollowedProcess>,
    files: ElfFiles,
}

impl ProcessTable {
    /// Starts with no processes.
    pub fn new(coverage: Coverage) -> ProcessTable {
        // An imported file is not about this machine.
        let page_size = if coverage.is_live() {
            sys::page_size()
        } else {
            PageSize::FOUR_KIB
        };
        ProcessTable {
            log_name: None,
            written_at: None,
            coverage,
            processes: FxHashMap::default(),
            files: ElfFiles::new(page_size),
        }
    }

    /// Returns whether a process is being followed.
    pub fn contains(&self, pid: Pid) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Returns a process, and starts following it if it is new.
    pub fn get(&mut self, pid: Pid) -> &mut FollowedProcess {
        let live_pid = self.live_pid(pid);
        self.processes
            .entry(pid)
            .or_insert_with(|| FollowedProcess::new(live_pid))
    }

    /// Forgets all that is known of a process.
    pub fn remove(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// Starts following a child, which has its parent's mappings but none of its threads.
    pub fn fork(&mut self, parent: Pid, child: Pid) {
        let mut process = self.get(parent).clone();
        process.threads = FxHashSet::default();
        process.code.live_pid = self.live_pid(child);
        self.processes.insert(child, process);
    }

    /// Forgets all that is known of a process if the preload library's count of changes to its
    /// code, by exec or `dlclose`, has moved.
    pub fn set_code_generation(&mut self, pid: Pid, generation: u64) {
        if self.get(pid).code_generation != generation {
            self.remove(pid);
            self.get(pid).code_generation = generation;
        }
    }

    /// Returns every process, in order.
    pub fn pids(&self) -> Vec<Pid> {
        let mut pids: Vec<Pid> = self.processes.keys().copied().collect();
        pids.sort_unstable();
        pids
    }

    /// Returns the known threads of every process.
    pub fn threads(&self) -> Vec<Tid> {
        let processes = self.processes.values();
        processes
            .flat_map(|process| process.threads.iter().copied())
            .collect()
    }

    /// Returns the processes that have no known thread.
    pub fn without_threads(&self) -> Vec<Pid> {
        self.processes
            .iter()
            .filter(|(_, process)| process.threads.is_empty())
            .map(|(&pid, _)| pid)
            .collect()
    }

    /// Notes a mapping, and adds a record of it and of the file of code that it loads, if any.
    ///
    /// `build_id` is that of the file which was mapped, or is empty if that is unknown.
    pub fn map(
        &mut self,
        time: Time,
        pid: Pid,
        mapping: &ProcessMapping,
        build_id: &[u8],
        records: &mut Vec<(Time, KernelRecord)>,
    ) {
        let live_pid = self.live_pid(pid);
        let process = self
            .processes
            .entry(pid)
            .or_insert_with(|| FollowedProcess::new(live_pid));

        process.mapped.insert(mapping.range.clone());
        if self.coverage.is_attached() {
            process.stack_finder.note_mapping(mapping);
        }
        let is_log = self.log_name.as_ref() == Some(&mapping.name);
        let (name, backing) = if is_log || is_our_library(&mapping.name) {
            (OWN_MEMORY.to_owned(), None)
        } else {
            (mapping.name.clone(), mapping.backing())
        };
        let record = KernelRecord::Mapping {
            pid,
            start: Address(mapping.range.start),
            length: mapping.range.end - mapping.range.start,
            name,
            backing,
        };
        records.push((time, record));

        let mut module = process.code.map(mapping, &mut self.files);
        if !self.coverage.is_live() {
            module.take_if(|loaded| !is_recorded_build(&loaded.module, build_id, self.written_at));
            if module.is_none() {
                process.code.unmap(mapping.range.clone());
                module = absent_code::of_mapping(mapping, build_id);
            }
        }
        records.extend(module.map(|loaded| (time, KernelRecord::Module(pid, loaded))));
    }

    /// Returns a module for an imported sample's instruction, unless that lies in a known mapping.
    pub fn stand_in_for(&mut self, pid: Pid, instruction: u64) -> Option<LoadedModule> {
        if self.coverage.is_live() || self.get(pid).mapped.contains(&instruction) {
            return None;
        }
        let module = absent_code::around(instruction);
        self.get(pid).mapped.insert(module.start.0..module.end.0);
        Some(module)
    }

    /// Reads a process's mappings from `/proc`, and records those that are new since the last time.
    pub fn read_mappings(&mut self, time: Time, pid: Pid, records: &mut Vec<(Time, KernelRecord)>) {
        let mappings = procfs::mappings(pid);
        let listed_before = std::mem::take(&mut self.get(pid).listed);
        for mapping in &mappings {
            if !listed_before.contains(mapping) {
                self.map(time, pid, mapping, &[], records);
            }
        }

        let process = self.get(pid);
        process.listed_at = Some(time);
        process.listed = mappings.into_iter().collect();
    }

    /// Returns whether an address is in no known mapping, and `/proc` may be asked about it.
    pub fn should_read_mappings(&mut self, time: Time, pid: Pid, address: u64) -> bool {
        let is_live = self.coverage.is_live();
        let process = self.get(pid);
        let is_recent = process
            .listed_at
            .is_some_and(|listed_at| time.since(listed_at) <= MAPPINGS_INTERVAL_NS);
        is_live && !is_recent && !process.mapped.contains(&address)
    }

    fn live_pid(&self, pid: Pid) -> Option<Pid> {
        self.coverage.is_live().then_some(pid)
    }
}
