//! One executable or library of a recording, with what has yet to be looked up in it.

use crate::files::{self, FileProblem};
use crate::libraries::is_system_library;
use crate::packages;
use crate::source_text::SourceText;
use crate::symbol_list::ListedSymbol;
use crate::tables::ModuleTables;
use crate::typing::{ModuleSource, TypeStore};
use memprof_trace::Pid;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{ModuleSymbols, NameDetail};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::fs::File;

/// Finding a module's package takes some milliseconds, so it waits for this many samples in it.
const SAMPLES_BEFORE_PACKAGE: u64 = 50;
/// A variable that nothing was seen to touch gets its type only if it has this size.
const NOTABLE_STATIC_BYTES: u64 = 4096;

/// Addresses that are each to be looked up once.
#[derive(Default)]
pub struct WantedAddresses {
    seen: FxHashSet<u64>,
    new: Vec<u64>,
}

impl WantedAddresses {
    /// Adds an address, unless it has been added before.
    pub fn add(&mut self, address: u64) {
        if self.seen.insert(address) {
            self.new.push(address);
        }
    }

    /// Returns the new ones. They are sorted, so that those of one function come together.
    fn take(&mut self) -> Vec<u64> {
        self.new.sort_unstable();
        std::mem::take(&mut self.new)
    }
}

/// A question that is answered once for each module, if it is asked at all.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Question {
    #[default]
    Unasked,
    Asked,
    Answered,
}

impl Question {
    /// Asks it, unless that has been done.
    pub fn ask(&mut self) {
        if *self == Question::Unasked {
            *self = Question::Asked;
        }
    }

    /// Tells whether it is to be answered now.
    fn take(&mut self) -> bool {
        let is_asked = *self == Question::Asked;
        if is_asked {
            *self = Question::Answered;
        }
        is_asked
    }
}

/// What is to be looked up in a module.
#[derive(Default)]
pub struct Wants {
    pub code: WantedAddresses,
    /// The instructions whose accesses were sampled.
    pub accesses: WantedAddresses,
    /// The places in functions that were seen to have large stack frames.
    pub large_frames: WantedAddresses,
    pub data: FxHashSet<u64>,
    /// A program's writable variables are listed even if nothing touched them.
    pub untouched_statics: Question,
    pub own_allocator: Question,
    package: Question,
    samples: u64,
}

impl Wants {
    /// Counts a sample in the module's code.
    pub fn count_sample(&mut self) {
        self.samples += 1;
        if self.samples == SAMPLES_BEFORE_PACKAGE {
            self.package.ask();
        }
    }

    fn is_empty(&self) -> bool {
        let lists = [&self.code, &self.accesses, &self.large_frames];
        let questions = [self.untouched_statics, self.own_allocator, self.package];
        lists.iter().all(|list| list.new.is_empty())
            && self.data.is_empty()
            && !questions.contains(&Question::Asked)
    }
}

/// One executable or library.
pub struct WatchedModule {
    pub module: Module,
    pub wants: Wants,
    /// It is opened at first sight, because the program may delete or replace it.
    file: Result<File, FileProblem>,
    tables: Option<ModuleTables>,
    /// The first address of each variable that `resolve` has returned.
    named_statics: FxHashSet<u64>,
    /// For each variable whose type has been looked for, the number of units that were searched.
    /// Once it has been found, that is the highest number.
    searched_statics: FxHashMap<u64, usize>,
    /// Whether `resolve` has returned anything for it yet, if only the reason why it has no names.
    is_described: bool,
    has_given_sections: bool,
}

impl WatchedModule {
    /// Opens the module's file, perhaps through one of the processes that are running.
    pub fn new(module: &Module, live_pids: &[Pid]) -> WatchedModule {
        WatchedModule {
            module: module.clone(),
            wants: Wants::default(),
            file: files::open_module(module, live_pids),
            tables: None,
            named_statics: FxHashSet::default(),
            searched_statics: FxHashMap::default(),
            is_described: false,
            has_given_sections: false,
        }
    }

    /// Reads the module's tables if that has not been done. If it has, this checks that they still
    /// hold, since the open file may have been written over.
    pub fn prepare(&mut self) -> Result<&ModuleTables, FileProblem> {
        let file = self.file.as_ref().map_err(|problem| *problem)?;
        if let Err(problem) = files::check_build(file, &self.module.build_id) {
            self.tables = None;
            return Err(problem);
        }
        if self.tables.is_none() {
            self.tables = ModuleTables::read(file, &self.module)
                .inspect_err(|error| log::warn!("cannot read {:?}: {error}", self.module.path))
                .ok();
        }
        self.tables.as_ref().ok_or(FileProblem::Unreadable)
    }

    /// Returns the tables that [`Self::prepare`] has read.
    pub fn tables(&self) -> Option<&ModuleTables> {
        self.tables.as_ref()
    }

    /// Looks up what is wanted. Returns `None` if there is nothing new.
    pub fn resolve(
        &mut self,
        source_text: &mut SourceText,
        types: &mut TypeStore,
    ) -> Option<ModuleSymbols> {
        if self.wants.is_empty() {
            return None;
        }
        let nothing = ModuleSymbols {
            module: self.module.clone(),
            ..ModuleSymbols::default()
        };
        let mut names = nothing.clone();
        match self.prepare() {
            Ok(_) => self.look_up(&mut names, source_text, types),
            Err(problem) => {
                self.wants = Wants::default();
                // The kernel's own modules, such as `[vdso]`, have no file to miss.
                if self.module.path.contains('/') && !self.is_described {
                    log::debug!("{:?} has no names: {problem}", self.module.path);
                    names.problem = Some(problem.to_string());
                }
            }
        }
        let was_described = std::mem::replace(&mut self.is_described, true);
        (names != nothing || !was_described).then_some(names)
    }

    fn look_up(&mut self, names: &mut ModuleSymbols, text: &mut SourceText, types: &mut TypeStore) {
        let Some(tables) = &self.tables else { return };
        if !std::mem::replace(&mut self.has_given_sections, true) {
            names.sections = tables.sections().to_vec();
            names.detail = Some(tables.detail());
        }
        for address in self.wants.code.take() {
            names.code.insert(address, tables.frames(address, text));
        }

        let accesses = self.wants.accesses.take();
        let large_frames = self.wants.large_frames.take();
        if let Some(source) = described_source(tables) {
            for address in accesses {
                let access = source.typed_access(address, types);
                names
                    .accesses
                    .extend(access.map(|access| (address, access)));
            }
            for address in large_frames {
                let variables = source.frame_variables(address, types);
                names.frame_variables.insert(address, variables);
            }
        }

        let is_users = !is_system_library(self.module.file_name());
        if self.wants.own_allocator.take() && is_users {
            names.own_allocator = tables.own_allocator().map(str::to_owned);
        }
        if self.wants.package.take()
            && is_users
            && tables.detail() < NameDetail::Source
            && let Ok(file) = &self.file
        {
            names.debug_package = packages::debug_package(file, &self.module.path);
        }
        self.look_up_statics(names, types);
    }

    fn look_up_statics(&mut self, names: &mut ModuleSymbols, types: &mut TypeStore) {
        let Some(tables) = &self.tables else { return };
        let touched = self.wants.data.drain();
        let mut to_type: BTreeMap<u64, ListedSymbol> = touched
            .filter_map(|address| tables.variable_at(address))
            .map(|variable| (variable.start, variable))
            .collect();
        let mut to_name = to_type.clone();
        if self.wants.untouched_statics.take() {
            for variable in tables.writable_variables() {
                to_name.insert(variable.start, variable);
                if variable.addresses().end - variable.start >= NOTABLE_STATIC_BYTES {
                    to_type.insert(variable.start, variable);
                }
            }
        }

        // A busy variable is asked about in every round, and must not be saved in each.
        for (start, variable) in to_name {
            if self.named_statics.insert(start) {
                names.statics.push(tables.describe(variable));
            }
        }
        let Some(source) = described_source(tables) else {
            return;
        };
        let unit_count = source
            .debug_info
            .as_ref()
            .map_or(0, |info| info.used_unit_count());
        for (start, variable) in to_type {
            let searched = self.searched_statics.entry(start).or_default();
            if *searched < unit_count {
                let found = source.variables_in(variable, types);
                *searched = if found.is_empty() {
                    unit_count
                } else {
                    usize::MAX
                };
                names.variables.extend(found);
            }
        }
    }
}

fn described_source(tables: &ModuleTables) -> Option<&ModuleSource> {
    tables.has_debug_info().then(|| tables.source()).flatten()
}
