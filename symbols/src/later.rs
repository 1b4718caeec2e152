//! Finds the debug information that has turned up since a recording was made.
//!
//! The user may have installed a package meanwhile, or may have named servers that have it.

use crate::bytes::MappedElf;
use crate::debuginfod::{self, Artifact, DownloadError};
use crate::files::{self, Supplement};
use crate::libraries::is_system_library;
use crate::names::RecordingNames;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{ModuleSymbols, NameDetail};
use object::Object;

/// The modules that can be named better now.
#[derive(Default)]
pub struct BetterNames {
    /// Their saved names have been dropped.
    pub modules: Vec<Module>,
    /// A sentence for each download that failed.
    pub warnings: Vec<String>,
}

impl RecordingNames {
    /// Drops the saved names of the modules whose debug information is at hand only now.
    pub fn drop_improvable(&mut self) -> BetterNames {
        let mut better = BetterNames::default();
        for known in self.modules().iter().filter(|known| is_wanting(known)) {
            let module = &known.module;
            if let Err(error) = download(module) {
                let path = &module.path;
                let text = format!("the debug information of {path} was not downloaded: {error}");
                better.warnings.push(text);
            }
            if debug_file(module).is_some() {
                better.modules.push(module.clone());
            }
        }
        for module in &better.modules {
            self.forget(module);
        }
        better
    }
}

/// No object is named for a system library, so its lines are not worth a download.
fn is_wanting(known: &ModuleSymbols) -> bool {
    let lacks_source = known
        .detail
        .is_some_and(|detail| detail < NameDetail::Source);
    let is_in_use = !known.code.is_empty() || !known.statics.is_empty();
    ((lacks_source && is_in_use) || known.problem.is_some())
        && !known.module.build_id.is_empty()
        && !is_system_library(known.module.file_name())
}

/// Returns the file that has a module's debug information now.
fn debug_file(module: &Module) -> Option<MappedElf> {
    let binary = MappedElf::new(&files::open_module(module, &[]).ok()?).ok()?;
    let elf = binary.parse().ok()?;
    if elf.has_debug_symbols() {
        return Some(binary);
    }
    MappedElf::new(&files::open_debug_file(&elf, module)?).ok()
}

fn download(module: &Module) -> Result<(), DownloadError> {
    let build_id = &module.build_id;
    if debuginfod::cached_path(build_id, Artifact::DebugInformation).is_none()
        || debug_file(module).is_some()
    {
        return Ok(());
    }
    // Variables are found by following the code, which a file of debug information lacks.
    let is_binary_missing = files::open_module(module, &[]).is_err();
    debuginfod::download(build_id, Artifact::DebugInformation)?;
    let Some(file) = debug_file(module) else {
        return Ok(());
    };
    if let Some(supplement) = file.parse().ok().and_then(|elf| Supplement::of(&elf)) {
        debuginfod::download(&supplement.build_id, Artifact::DebugInformation)?;
    }
    if is_binary_missing {
        debuginfod::download(build_id, Artifact::Executable)?;
    }
    Ok(())
}
