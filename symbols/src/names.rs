//! All the names that are known for one recording.
//!
//! The recorder looks addresses up in rounds while the program runs. Each round saves a *part* for
//! each *module*, an executable or a library, in which it found new functions or variables.

use crate::frame::{GENERATED_MODULE, PYTHON_MODULE};
use crate::generated::generated_key;
use crate::typing::{CALLS_FOLLOWED, CallKey};
use memprof_trace::Result;
use memprof_trace::folder::{Folder, SYMBOLS};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::CodeLocation;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{ModuleSymbols, SourceFrame};
use memprof_trace::types::{DataType, Holding, TypeId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The names in each executable and library, gathered from the parts in which they were found.
#[derive(Default)]
pub struct RecordingNames {
    modules: Vec<ModuleSymbols>,
    positions: FxHashMap<Module, usize>,
    types: FxHashMap<TypeId, DataType>,
    holdings: FxHashMap<u64, Arc<Holding>>,
    is_complete: bool,
}

impl RecordingNames {
    /// Reads the names that the recorder saved. There are none if no recorder ran.
    pub fn read_saved(folder: &Folder) -> Result<RecordingNames> {
        let mut names = RecordingNames::default();
        let Some(mut reader) = FrameReader::open(&folder.file(SYMBOLS))? else {
            return Ok(names);
        };
        while let Some(part) = reader.read()? {
            names.learn(part);
        }
        names.is_complete = reader.is_finished();
        Ok(names)
    }

    /// Tells whether the recorder saved every name that the recording needs.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Adds more names of one module. Where two parts differ, the earlier one wins.
    pub fn learn(&mut self, part: ModuleSymbols) {
        self.types.extend(part.types);
        for (key, holding) in part.holdings {
            self.holdings.entry(key).or_insert(Arc::new(holding));
        }

        let position = self.position(part.module);
        let known = &mut self.modules[position];
        for (address, frames) in part.code {
            known.code.entry(address).or_insert(frames);
        }
        known.statics.extend(part.statics);
        known.statics.sort_by_key(|variable| variable.start);
        known.statics.dedup_by_key(|variable| variable.start);
        known.accesses.extend(part.accesses);
        known.variables.extend(part.variables);
        known.frame_variables.extend(part.frame_variables);
        known.own_allocator = known.own_allocator.take().or(part.own_allocator);
        known.debug_package = known.debug_package.take().or(part.debug_package);
        // A part without sections is from a file that could not be used, and a later one may do
        // better.
        if known.sections.is_empty() {
            known.sections = part.sections;
            known.problem = part.problem;
            known.detail = part.detail;
        }
    }

    /// Drops the names of one module, so that better ones can be learnt.
    pub(crate) fn forget(&mut self, module: &Module) {
        let position = self.position(module.clone());
        self.modules[position] = ModuleSymbols {
            module: module.clone(),
            ..ModuleSymbols::default()
        };
    }

    /// Returns all the types that the names refer to.
    pub fn types(&self) -> &FxHashMap<TypeId, DataType> {
        &self.types
    }

    /// Returns what becomes of the blocks that some calls allocate, which are given innermost
    /// first, each as an address in a module.
    pub fn holding<'a>(
        &self,
        calls: impl Iterator<Item = (&'a Module, u64)>,
    ) -> Option<&Arc<Holding>> {
        if self.holdings.is_empty() {
            return None;
        }
        let mut key = CallKey::default();
        let mut longest = None;
        for (module, address) in calls.take(CALLS_FOLLOWED) {
            key = key.and_caller(module, address);
            longest = self.holdings.get(&key.0).or(longest);
        }
        longest
    }

    /// Returns the frame of generated or interpreted code, if it has a name.
    pub fn frame_in_no_file(&self, location: CodeLocation) -> Option<&SourceFrame> {
        let (name, key) = match location {
            CodeLocation::Generated(process, address) => {
                (GENERATED_MODULE, generated_key(process, address))
            }
            CodeLocation::Interpreted(key) => (PYTHON_MODULE, key),
            _ => return None,
        };
        let module = Module {
            path: name.to_owned(),
            build_id: Vec::new(),
        };
        self.modules[*self.positions.get(&module)?]
            .code
            .get(&key)?
            .first()
    }

    /// Returns all the names as parts, from which they can be learnt again.
    pub fn into_parts(self) -> Vec<ModuleSymbols> {
        let mut parts = self.modules;
        if let Some(first) = parts.first_mut() {
            first.types = self.types.into_iter().collect();
            let holdings = self.holdings.into_iter();
            first.holdings = holdings
                .map(|(key, holding)| (key, Arc::unwrap_or_clone(holding)))
                .collect();
        }
        parts
    }

    /// Returns a module's position in [`Self::modules`], which never changes. If nothing is known
    /// of it yet, it gets an empty entry there.
    pub fn position(&mut self, module: Module) -> usize {
        *self.positions.entry(module).or_insert_with_key(|module| {
            self.modules.push(ModuleSymbols {
                module: module.clone(),
                ..ModuleSymbols::default()
            });
            self.modules.len() - 1
        })
    }

    /// Returns what is known of each module.
    pub fn modules(&self) -> &[ModuleSymbols] {
        &self.modules
    }
}
