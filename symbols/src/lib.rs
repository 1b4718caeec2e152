//! Finds names for the addresses that a join mentions.

mod demangle;
mod files;
mod source_text;
mod symbol_list;
mod tables;

use memprof_trace::folder::{Folder, SYMBOLS};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::{CodeLocation, JoinedRecord, OriginKind, SampleSubject};
use memprof_trace::sample::Module;
use memprof_trace::symbols::{Extent, ModuleSymbols};
use memprof_trace::{ModuleId, OriginId, Pid, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use source_text::SourceText;
use std::fs::File;
use tables::Tables;

#[derive(Default)]
pub struct Symbolizer {
    /// Processes through which a file may be reached if it is not at its path.
    pub live_pids: Vec<Pid>,
    /// The recording has all its names, so no file need be opened.
    pub is_idle: bool,
    modules: Vec<Entry>,
    origins: u32,
    module_of_origin: FxHashMap<OriginId, ModuleId>,
    source_text: SourceText,
}

struct Entry {
    module: Module,
    /// Opened at first sight, because the program may delete or replace it.
    file: std::result::Result<File, String>,
    tables: Option<Tables>,
    seen_code: FxHashSet<u64>,
    new_code: Vec<u64>,
    new_data: FxHashSet<u64>,
    /// It is a program and not a library, so even its untouched statics are listed.
    wants_all_statics: bool,
    has_listed_all_statics: bool,
}

impl Symbolizer {
    pub fn observe(&mut self, record: &JoinedRecord) {
        match record {
            _ if self.is_idle => {}
            JoinedRecord::Module(module) => self.modules.push(Entry {
                file: files::open_module(module, &self.live_pids),
                module: module.clone(),
                tables: None,
                seen_code: FxHashSet::default(),
                new_code: Vec::new(),
                new_data: FxHashSet::default(),
                wants_all_statics: false,
                has_listed_all_statics: false,
            }),
            JoinedRecord::Process { pid, .. } => self.live_pids.push(*pid),
            JoinedRecord::Balancing(.., Some((origin, offset)))
            | JoinedRecord::PageMove(.., (origin, offset)) => {
                self.want_data(Some(*origin), *offset)
            }
            JoinedRecord::Stack {
                location: CodeLocation::Module(module, address),
                ..
            } => {
                if let Some(entry) = self.modules.get_mut(module.index()) {
                    entry
                        .new_code
                        .extend(entry.seen_code.insert(*address).then_some(address));
                }
            }
            JoinedRecord::Origin(origin) => {
                if let OriginKind::Module(module) = origin.kind {
                    self.module_of_origin.insert(OriginId(self.origins), module);
                }
                self.origins += 1;
            }
            JoinedRecord::Sample(sample) => {
                if let SampleSubject::Data {
                    data,
                    instance: Some(instance),
                    ..
                } = sample.subject
                {
                    self.want_data(
                        Some(instance.origin),
                        data.address.0.wrapping_sub(instance.start.0),
                    );
                }
            }
            JoinedRecord::Interval(interval) => interval
                .faults
                .iter()
                .for_each(|(site, _)| self.want_data(site.origin, site.module_offset)),
            JoinedRecord::ProcessEnd(end) => {
                if let Some(entry) = end
                    .executable
                    .and_then(|module| self.modules.get_mut(module.index()))
                {
                    entry.wants_all_statics = true;
                }
            }
            _ => {}
        }
    }

    fn want_data(&mut self, origin: Option<OriginId>, address: u64) {
        if let Some(entry) = origin.and_then(|origin| {
            self.modules
                .get_mut(self.module_of_origin.get(&origin)?.index())
        }) {
            entry.new_data.insert(address);
        }
    }

    /// The names of everything that has been observed since the last call.
    pub fn resolve(&mut self) -> Vec<ModuleSymbols> {
        self.modules
            .iter_mut()
            .filter_map(|entry| entry.resolve(&mut self.source_text))
            .collect()
    }
}

impl Entry {
    fn resolve(&mut self, source_text: &mut SourceText) -> Option<ModuleSymbols> {
        let all_statics =
            self.wants_all_statics && !std::mem::replace(&mut self.has_listed_all_statics, true);
        let (code, data) = (
            std::mem::take(&mut self.new_code),
            std::mem::take(&mut self.new_data),
        );
        if code.is_empty() && data.is_empty() && !all_statics {
            return None;
        }
        let mut names = ModuleSymbols {
            module: self.module.clone(),
            ..ModuleSymbols::default()
        };
        let file = self
            .file
            .as_ref()
            .map_err(String::clone)
            .and_then(|file| files::check(file, &self.module).map(|()| file));
        let tables = match file {
            Ok(file) => self
                .tables
                .get_or_insert_with(|| Tables::read(file, &self.module)),
            // The kernel's own modules have no file.
            Err(problem) => {
                return Some(ModuleSymbols {
                    problem: self.module.path.contains('/').then_some(problem),
                    ..names
                });
            }
        };
        names.code = code
            .into_iter()
            .map(|address| (address, tables.frames(address, source_text)))
            .collect();
        (names.statics, names.sections) =
            (tables.statics(&data, all_statics), tables.sections.clone());
        Some(names)
    }
}

/// The variables of a running process's module that have this name, mangled or not.
pub fn find_variables(module: &Module, pid: Pid, name: &str) -> Vec<Extent> {
    files::open_module(module, &[pid]).map_or(Vec::new(), |file| {
        Tables::read(&file, module).variables_named(name)
    })
}

/// The names that the recorder saved, and whether it got to the end.
pub fn read_saved(folder: &Folder) -> Result<(Vec<ModuleSymbols>, bool)> {
    let Some(mut reader) = FrameReader::open(&folder.file(SYMBOLS))? else {
        return Ok((Vec::new(), false));
    };
    let saved = std::iter::from_fn(|| reader.read().transpose()).collect::<Result<_>>()?;
    Ok((saved, reader.is_finished()))
}

/// All that `parts` know of one module. Earlier parts win.
pub fn combine<'a>(
    module: &Module,
    parts: impl Iterator<Item = &'a ModuleSymbols>,
) -> ModuleSymbols {
    let mut whole = ModuleSymbols {
        module: module.clone(),
        ..ModuleSymbols::default()
    };
    for part in parts.filter(|part| part.module == *module) {
        part.code.iter().for_each(|(&address, frames)| {
            _ = whole.code.entry(address).or_insert_with(|| frames.clone())
        });
        whole.statics.extend_from_slice(&part.statics);
        if whole.sections.is_empty() {
            (whole.sections, whole.problem) = (part.sections.clone(), part.problem.clone());
        }
    }
    whole.statics.sort_by_key(|extent| extent.start);
    whole.statics.dedup_by_key(|extent| extent.start);
    whole
}
