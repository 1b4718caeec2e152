//! Notes the addresses that joined records mention, and looks them up in the program's binaries.
//!
//! *Joined records* are a recording's samples, matched to the memory that they fell on, with the
//! modules, stacks and origins that they refer to. An *origin* is a source of memory, such as one
//! allocating call stack or all the variables of one module. An *instance* is one block or mapping
//! from an origin. Modules and origins are numbered in the order in which their records come.

use crate::files::{self, FileProblem};
use crate::source_text::SourceText;
use crate::tables::ModuleTables;
use memprof_trace::joined::{CodeLocation, JoinedRecord, ObjectKey, OriginKind, SampleSubject};
use memprof_trace::sample::Module;
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{ModuleId, OriginId, Pid};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;

/// Finds the names that one recording needs. It must see every joined record, in order.
#[derive(Default)]
pub struct Symbolizer {
    /// The processes through which a file may be reached if it is not at its path.
    pub live_pids: Vec<Pid>,
    /// The executables and libraries, by id.
    modules: Vec<WatchedModule>,
    origin_count: u32,
    /// The origins that stand for a module's variables.
    module_of_origin: FxHashMap<OriginId, ModuleId>,
    source_text: SourceText,
}

/// One executable or library, and the addresses in it that have yet to be looked up.
struct WatchedModule {
    module: Module,
    /// It is opened at first sight, because the program may delete or replace it.
    file: Result<File, FileProblem>,
    tables: Option<ModuleTables>,
    seen_code: FxHashSet<u64>,
    new_code: Vec<u64>,
    new_data: FxHashSet<u64>,
    untouched_statics: UntouchedStatics,
    /// The first address of each variable that `resolve` has returned.
    named_statics: FxHashSet<u64>,
    /// Whether `resolve` has returned anything for it yet, if only the reason why it has no names.
    is_described: bool,
    /// Whether `resolve` has returned its sections yet.
    has_given_sections: bool,
}

/// Whether a module's writable variables are listed even if nothing was seen to touch them.
#[derive(Clone, Copy, PartialEq)]
enum UntouchedStatics {
    /// They are not, because it is a library.
    Unwanted,
    /// They are to be, because it is a program.
    Wanted,
    /// They have been.
    Listed,
}

impl Symbolizer {
    /// Notes the addresses in the next record.
    pub fn observe(&mut self, record: &JoinedRecord) {
        match record {
            JoinedRecord::Module(module) => self.add_module(module),
            JoinedRecord::Process { pid, .. } => self.live_pids.push(*pid),
            JoinedRecord::ProcessEnd(end) => {
                if let Some(executable) = end.executable {
                    self.want_untouched_statics(executable);
                }
            }
            JoinedRecord::Origin(origin) => {
                if let OriginKind::Module(module) = origin.kind {
                    let id = OriginId(self.origin_count);
                    self.module_of_origin.insert(id, module);
                }
                self.origin_count += 1;
            }
            JoinedRecord::Stack {
                location: CodeLocation::Module(module, address),
                ..
            } => self.want_code(*module, *address),
            JoinedRecord::Sample(sample) => {
                let SampleSubject::Data {
                    data,
                    instance,
                    holder,
                    ..
                } = sample.subject
                else {
                    return;
                };
                for instance in instance.into_iter().chain(holder) {
                    // A module's instance starts at its load bias, so the difference is the address
                    // in the file's own tables.
                    self.want_data(ObjectKey {
                        origin: instance.origin,
                        module_offset: data.address.0.wrapping_sub(instance.start.0),
                    });
                }
            }
            JoinedRecord::Interval(interval) => {
                for object in interval.faults.iter().filter_map(|fault| fault.site.object) {
                    self.want_data(object);
                }
            }
            JoinedRecord::PageMove { object, .. }
            | JoinedRecord::Balancing {
                skipped_object: Some(object),
                ..
            } => self.want_data(*object),
            _ => {}
        }
    }

    /// Looks up everything that has been noted since the last call.
    pub fn resolve(&mut self) -> Vec<ModuleSymbols> {
        let modules = self.modules.iter_mut();
        modules
            .filter_map(|module| module.resolve(&mut self.source_text))
            .collect()
    }

    fn add_module(&mut self, module: &Module) {
        self.modules.push(WatchedModule {
            module: module.clone(),
            file: files::open_module(module, &self.live_pids),
            tables: None,
            seen_code: FxHashSet::default(),
            new_code: Vec::new(),
            new_data: FxHashSet::default(),
            untouched_statics: UntouchedStatics::Unwanted,
            named_statics: FxHashSet::default(),
            is_described: false,
            has_given_sections: false,
        });
    }

    fn want_code(&mut self, module: ModuleId, address: u64) {
        if let Some(module) = self.modules.get_mut(module.index())
            && module.seen_code.insert(address)
        {
            module.new_code.push(address);
        }
    }

    /// Does nothing unless the object is part of a module.
    fn want_data(&mut self, object: ObjectKey) {
        if let Some(id) = self.module_of_origin.get(&object.origin)
            && let Some(module) = self.modules.get_mut(id.index())
        {
            module.new_data.insert(object.module_offset);
        }
    }

    fn want_untouched_statics(&mut self, module: ModuleId) {
        if let Some(module) = self.modules.get_mut(module.index())
            && module.untouched_statics == UntouchedStatics::Unwanted
        {
            module.untouched_statics = UntouchedStatics::Wanted;
        }
    }
}

impl WatchedModule {
    /// Returns `None` if there is nothing new.
    fn resolve(&mut self, source_text: &mut SourceText) -> Option<ModuleSymbols> {
        let code = std::mem::take(&mut self.new_code);
        let data = std::mem::take(&mut self.new_data);
        let wants_untouched = self.untouched_statics == UntouchedStatics::Wanted;
        if wants_untouched {
            self.untouched_statics = UntouchedStatics::Listed;
        } else if code.is_empty() && data.is_empty() {
            return None;
        }

        let mut names = ModuleSymbols {
            module: self.module.clone(),
            ..ModuleSymbols::default()
        };
        match read_tables(&self.file, &self.module, &mut self.tables) {
            Ok(tables) => {
                for address in code {
                    let frames = tables.frames(address, source_text);
                    names.code.insert(address, frames);
                }
                // A busy variable is asked about in every round, and must not be saved in each.
                names.statics = tables.statics(&data, wants_untouched, &self.named_statics);
                if !std::mem::replace(&mut self.has_given_sections, true) {
                    names.sections = tables.sections().to_vec();
                }
            }
            // The kernel's own modules, such as `[vdso]`, have no file to miss.
            Err(_) if !names.module.path.contains('/') => {}
            Err(problem) => {
                log::debug!("{:?} has no names: {problem}", names.module.path);
                names.problem = Some(problem.to_string());
            }
        }

        for variable in &names.statics {
            self.named_statics.insert(variable.start);
        }
        let was_described = std::mem::replace(&mut self.is_described, true);
        let has_names =
            !names.code.is_empty() || !names.statics.is_empty() || !names.sections.is_empty();
        (has_names || !was_described).then_some(names)
    }
}

/// Returns the tables of a module's file. They are read only once, into `cached`.
fn read_tables<'a>(
    file: &Result<File, FileProblem>,
    module: &Module,
    cached: &'a mut Option<ModuleTables>,
) -> Result<&'a mut ModuleTables, FileProblem> {
    let file = file.as_ref().map_err(|problem| *problem)?;
    // The open file may have been written over since it was last used.
    files::check_build(file, module)?;
    Ok(cached.get_or_insert_with(|| ModuleTables::read(file, module)))
}
