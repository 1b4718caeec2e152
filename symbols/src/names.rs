//! All the names that are known for one recording.
//!
//! The recorder looks addresses up in rounds while the program runs. Each round saves a *part* for
//! each *module*, an executable or a library, in which it found new functions or variables.

use memprof_trace::Result;
use memprof_trace::folder::{Folder, SYMBOLS};
use memprof_trace::frames::FrameReader;
use memprof_trace::sample::Module;
use memprof_trace::symbols::ModuleSymbols;
use rustc_hash::FxHashMap;

/// The names in each executable and library, gathered from the parts in which they were found.
#[derive(Default)]
pub struct RecordingNames {
    modules: Vec<ModuleSymbols>,
    positions: FxHashMap<Module, usize>,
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
        let position = self.position(part.module);
        let known = &mut self.modules[position];
        for (address, frames) in part.code {
            known.code.entry(address).or_insert(frames);
        }
        known.statics.extend(part.statics);
        known.statics.sort_by_key(|variable| variable.start);
        known.statics.dedup_by_key(|variable| variable.start);
        // A part without sections is from a file that could not be used, and a later one may do
        // better.
        if known.sections.is_empty() {
            known.sections = part.sections;
            known.problem = part.problem;
        }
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
