//! One module's code together with what its debug information says of it.

use super::function::Function;
use super::holders::FrameOutcome;
use super::recipients::Arrival;
use crate::dwarf::{DebugInfo, Entry, Type, TypeReader};
use crate::machine_code::MachineCode;
use crate::symbol_list::{SymbolList, symbol_at};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

/// What becomes of a block at each call, by how it arrives there.
type Outcomes = FxHashMap<(u64, Arrival), Option<Rc<FrameOutcome>>>;

/// Traced functions take about 30 bytes for each byte of code. Beyond this much code they are
/// dropped, and traced again if need be.
const KEPT_CODE_BYTES: u64 = 1 << 20;

/// All that is known of one module. Without debug information its code can still be followed.
pub struct ModuleSource {
    pub code: MachineCode,
    pub symbols: Rc<SymbolList>,
    pub debug_info: Option<DebugInfo>,
    types: TypeReader,
    /// By the address at which each is entered. One that cannot be traced is `None`.
    functions: RefCell<FxHashMap<u64, Option<Rc<Function>>>>,
    traced_bytes: Cell<u64>,
    /// What each call's function does with a block that reaches it in some way.
    pub(super) outcomes: RefCell<Outcomes>,
}

impl ModuleSource {
    /// Traces nothing yet.
    pub fn new(
        code: MachineCode,
        symbols: Rc<SymbolList>,
        debug_info: Option<DebugInfo>,
    ) -> ModuleSource {
        ModuleSource {
            code,
            symbols,
            debug_info,
            types: TypeReader::default(),
            functions: RefCell::default(),
            traced_bytes: Cell::new(0),
            outcomes: RefCell::default(),
        }
    }

    /// Returns the type that an entry is.
    pub(super) fn read_type(&self, entry: &Entry) -> Option<Rc<Type>> {
        self.types.read(entry, self.debug_info.as_ref()?)
    }

    /// Returns the type of a variable, or of a function's result.
    pub(super) fn type_of(&self, entry: &Entry) -> Option<Rc<Type>> {
        self.read_type(&entry.type_entry()?)
    }

    /// Returns the entry of the function that has code at `address`.
    pub(super) fn function_entry(&self, address: u64) -> Option<Entry> {
        let unit = self.debug_info.as_ref()?.unit_at(address)?;
        unit.function_at(address)
    }

    /// Returns the function that has code at `address`, traced.
    pub(super) fn function_at(&self, address: u64) -> Option<Rc<Function>> {
        let entry = self.function_entry(address);
        let code: Vec<Range<u64>> = match &entry {
            Some(entry) => entry.code_ranges(),
            None => vec![symbol_at(&self.symbols.functions, address)?.addresses()],
        };
        // A function's rarely used parts may lie before it, but are listed after it.
        let start = code.first()?.start;
        if let Some(known) = self.functions.borrow().get(&start) {
            return known.clone();
        }

        let mut functions = self.functions.borrow_mut();
        if self.traced_bytes.get() > KEPT_CODE_BYTES {
            functions.clear();
            self.traced_bytes.set(0);
        }
        for part in &code {
            let bytes = part.end - part.start;
            self.traced_bytes.update(|sum| sum.saturating_add(bytes));
        }
        let function = Function::trace(entry, start, code, &self.code).map(Rc::new);
        functions.insert(start, function.clone());
        function
    }
}
