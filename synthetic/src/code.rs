//! The made-up executable of a synthetic run: its functions, their addresses and their names.
//!
//! Each function is one source line. `main` calls `make_NAME` for each object, and then a function
//! for each phase, which calls `use_NAME` for each access.

use crate::scenario::Scenario;
use memprof_trace::Address;
use memprof_trace::sample::{LoadedModule, Module};
use memprof_trace::symbols::{ModuleSymbols, SourceFrame};

const PATH: &str = "/synthetic/synthetic";
const SOURCE_FILE: &str = "synthetic.c";
const LOAD_ADDRESS: u64 = 0x5555_0000_0000;
/// Functions are this large, so that none is taken for a thin wrapper of malloc.
const FUNCTION_BYTES: u64 = 1024;

/// One function of the program, with the position of its object or phase in the scenario.
#[derive(Clone, Copy)]
pub enum SyntheticFunction {
    Main,
    Make(usize),
    Use(usize),
    Phase(usize),
}

impl SyntheticFunction {
    fn line(self) -> u32 {
        // The three kinds take turns after `main`, so no two functions share a line.
        let line = match self {
            SyntheticFunction::Main => 1,
            SyntheticFunction::Make(object) => 2 + 3 * object,
            SyntheticFunction::Use(object) => 3 + 3 * object,
            SyntheticFunction::Phase(phase) => 4 + 3 * phase,
        };
        line as u32
    }

    fn offset(self) -> u64 {
        u64::from(self.line()) * FUNCTION_BYTES
    }

    /// Returns the address of its one instruction.
    pub fn instruction(self) -> u64 {
        LOAD_ADDRESS + self.offset()
    }

    /// Returns the address that its calls return to, which is just past that instruction.
    pub fn return_address(self) -> u64 {
        self.instruction() + 1
    }

    fn name(self, scenario: &Scenario) -> String {
        match self {
            SyntheticFunction::Main => "main".into(),
            SyntheticFunction::Make(object) => format!("make_{}", scenario.objects[object].name),
            SyntheticFunction::Use(object) => format!("use_{}", scenario.objects[object].name),
            SyntheticFunction::Phase(phase) => scenario.phases[phase].name.clone(),
        }
    }

    /// Returns the name that a report gives its line.
    pub fn label(self, scenario: &Scenario) -> String {
        format!("{} ({SOURCE_FILE}:{})", self.name(scenario), self.line())
    }
}

fn functions(scenario: &Scenario) -> Vec<SyntheticFunction> {
    let mut functions = vec![SyntheticFunction::Main];
    functions.extend((0..scenario.objects.len()).map(SyntheticFunction::Make));
    functions.extend((0..scenario.objects.len()).map(SyntheticFunction::Use));
    functions.extend((0..scenario.phases.len()).map(SyntheticFunction::Phase));
    functions
}

fn module() -> Module {
    Module {
        path: PATH.into(),
        build_id: b"synthetic".to_vec(),
    }
}

/// Returns the executable at its place in the process.
pub fn executable(scenario: &Scenario) -> LoadedModule {
    let starts = functions(scenario)
        .into_iter()
        .map(SyntheticFunction::instruction);
    LoadedModule {
        module: module(),
        start: Address(LOAD_ADDRESS),
        end: Address(starts.max().unwrap_or(LOAD_ADDRESS) + FUNCTION_BYTES),
        bias: LOAD_ADDRESS,
    }
}

/// Returns the names that a recorder would have saved for the executable.
pub fn symbols(scenario: &Scenario) -> ModuleSymbols {
    let mut names = ModuleSymbols {
        module: module(),
        ..ModuleSymbols::default()
    };
    for function in functions(scenario) {
        let frame = SourceFrame {
            function: Some(function.name(scenario)),
            file: Some(SOURCE_FILE.into()),
            line: Some(function.line()),
            code_bytes: Some(FUNCTION_BYTES),
            ..SourceFrame::default()
        };
        names.code.insert(function.offset(), vec![frame]);
    }
    names
}
