//! Turns one recording's numbers for modules, stacks and origins into the profile's own.
//!
//! A recording's stacks are addresses, and the profile's are source lines, so several of the first
//! may become one of the second. The same goes for origins (sources of blocks, such as one
//! allocating stack) and objects, except that a module is one origin and many objects.

use super::module_parts::ModulePart;
use super::origins;
use crate::draft::Draft;
use crate::model::{Declared, ObjectIndex, ObjectKind, TypedAccessIndex};
use memprof_symbols::{
    Frame, FrameId, RecordedStacks, RecordingNames, StackTable, is_in_python_package,
};
use memprof_trace::joined::{CodeLocation, ObjectKey, Origin, OriginKind};
use memprof_trace::sample::Module;
use memprof_trace::symbols::{ModuleSymbols, NameDetail, SourceFrame};
use memprof_trace::types::TypedAccess;
use memprof_trace::{ModuleId, OriginId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

/// An object of the profile.
pub struct FoundObject {
    pub index: ObjectIndex,
    /// If it is a variable or a section, its addresses in its module's own tables.
    pub extent: Option<Range<u64>>,
}

/// Each of these has the recording's own id for the origin's stack.
enum KnownOrigin {
    /// Nothing that passes the filter has come from it yet, so it is no object so far.
    Unused(Box<Origin>),
    Object(StackId, u32),
    Module(StackId, ModuleId),
}

/// Identifies a variable, a section, or whatever else is in a module.
#[derive(PartialEq, Eq, Hash)]
struct PartKey {
    module: ModuleId,
    kind: ObjectKind,
    addresses: Option<Range<u64>>,
}

impl PartKey {
    fn of(module: ModuleId, part: &ModulePart) -> PartKey {
        PartKey {
            module,
            kind: part.kind,
            addresses: part.addresses(),
        }
    }
}

/// One address of code.
struct KnownLocation {
    /// Its frames, outermost first. There are several where calls are inlined.
    frames: Box<[FrameId]>,
    /// What the instruction there reaches into, once that has been found.
    typed_access: TypedAccessIndex,
    /// Its module has debug information, so there may be such a thing to find.
    may_be_typed: bool,
}

/// One recording's numbers, translated. Each list is indexed by the recording's ids.
pub struct Translation<'a> {
    pub names: &'a mut RecordingNames,
    /// The position of each module in `names`.
    modules: Vec<usize>,
    /// The modules that have code in some stack.
    modules_in_stacks: FxHashSet<ModuleId>,
    stacks: Vec<StackId>,
    origins: Vec<KnownOrigin>,
    pub recorded: RecordedStacks,
    /// They are indexed by their ids in `recorded`.
    locations: Vec<KnownLocation>,
    module_parts: FxHashMap<PartKey, ObjectIndex>,
}

impl<'a> Translation<'a> {
    /// Starts on a recording whose addresses have these names.
    pub fn new(names: &'a mut RecordingNames) -> Translation<'a> {
        Translation {
            names,
            modules: Vec::new(),
            modules_in_stacks: FxHashSet::default(),
            // Id 0 is the empty stack on both sides.
            stacks: vec![StackId::default()],
            origins: Vec::new(),
            recorded: RecordedStacks::default(),
            locations: Vec::new(),
            module_parts: FxHashMap::default(),
        }
    }

    /// Takes in the recording's next module.
    pub fn add_module(&mut self, module: Module) {
        self.modules.push(self.names.position(module));
    }

    /// Takes in the recording's next stack, and adds it to `table`.
    pub fn add_stack(&mut self, caller: StackId, location: CodeLocation, table: &mut StackTable) {
        let mut stack = self.stack(caller);
        let id = self.recorded.add(caller, location) as usize;
        if id == self.locations.len() {
            if let CodeLocation::Module(module, _) = location {
                self.modules_in_stacks.insert(module);
            }
            let frames = self.frames_at(location).into_iter();
            let detail = self.code_at(location).and_then(|(known, _)| known.detail);
            self.locations.push(KnownLocation {
                frames: frames.map(|frame| table.add_frame(frame)).collect(),
                typed_access: TypedAccessIndex::default(),
                may_be_typed: detail == Some(NameDetail::Source),
            });
        }
        for &frame in &self.locations[id].frames {
            stack = table.add_stack(stack, frame);
        }
        self.stacks.push(stack);
    }

    /// Takes in the recording's next origin.
    pub fn add_origin(&mut self, origin: Origin) {
        self.origins.push(match origin.kind {
            OriginKind::Module(module) => KnownOrigin::Module(origin.stack, module),
            _ => KnownOrigin::Unused(Box::new(origin)),
        });
    }

    /// Returns what is known of each of the recording's modules, in order.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleSymbols> {
        self.modules
            .iter()
            .map(|&position| &self.names.modules()[position])
    }

    /// Returns what is known of the modules that a report may have to name something in.
    pub fn modules_in_use(&self) -> Vec<&ModuleSymbols> {
        let mut ids = BTreeSet::from_iter(self.modules_in_stacks.iter().copied());
        ids.extend(self.module_parts.keys().map(|part| part.module));
        ids.into_iter().filter_map(|id| self.module(id)).collect()
    }

    /// Returns what is known of one of the recording's modules.
    pub fn module(&self, id: ModuleId) -> Option<&ModuleSymbols> {
        Some(&self.names.modules()[*self.modules.get(id.index())?])
    }

    /// Returns the profile's id for one of the recording's stacks. An unknown one is empty.
    #[inline]
    pub fn stack(&self, stack: StackId) -> StackId {
        self.stacks.get(stack.index()).copied().unwrap_or_default()
    }

    /// Returns the module that a location is in, and its address there.
    pub fn code_at(&self, location: CodeLocation) -> Option<(&ModuleSymbols, u64)> {
        match location {
            CodeLocation::Module(module, address) => Some((self.module(module)?, address)),
            _ => None,
        }
    }

    /// Returns what the innermost instruction of one of the recording's stacks reaches into. That
    /// is added to `list` the first time.
    #[inline]
    pub fn typed_access(
        &mut self,
        stack: StackId,
        list: &mut Vec<TypedAccess>,
    ) -> TypedAccessIndex {
        let Some(id) = self.recorded.innermost(stack) else {
            return TypedAccessIndex::default();
        };
        let known = &self.locations[id as usize];
        if known.may_be_typed
            && let Some((module, address)) = self.code_at(self.recorded.location(id))
            && let Some(access) = module.accesses.get(&address)
        {
            list.push(access.clone());
            let known = &mut self.locations[id as usize];
            known.typed_access = TypedAccessIndex::at(list.len() - 1);
            known.may_be_typed = false;
        }
        self.locations[id as usize].typed_access
    }

    /// Returns the recording's own id for the stack of one of its origins.
    pub fn recorded_stack(&self, origin: OriginId) -> Option<StackId> {
        Some(match self.origins.get(origin.index())? {
            KnownOrigin::Unused(origin) => origin.stack,
            KnownOrigin::Object(stack, _) | KnownOrigin::Module(stack, _) => *stack,
        })
    }

    /// Returns the object that a key identifies, which is added to `draft` if it is new.
    #[inline]
    pub fn object(&mut self, key: ObjectKey, draft: &mut Draft) -> Option<FoundObject> {
        let index = match self.origins.get(key.origin.index())? {
            KnownOrigin::Module(_, module) => {
                return self.module_part(*module, key.module_offset, draft);
            }
            KnownOrigin::Object(_, index) => *index as ObjectIndex,
            KnownOrigin::Unused(origin) => {
                let index = self.add_object(origin, draft);
                self.origins[key.origin.index()] = KnownOrigin::Object(origin.stack, index as u32);
                index
            }
        };
        Some(FoundObject {
            index,
            extent: None,
        })
    }

    /// Adds the object of an origin that is not a module.
    #[cold]
    fn add_object(&self, origin: &Origin, draft: &mut Draft) -> ObjectIndex {
        let locations = self.recorded.locations(origin.stack);
        let mut calls = locations
            .map_while(|location| self.code_at(location))
            .peekable();
        let maker = calls.peek().map(|&(known, _)| known);

        let is_allocated = !matches!(origin.kind, OriginKind::Stack | OriginKind::Pool);
        let calls = calls.map(|(known, address)| (&known.module, address));
        let holding = is_allocated.then(|| self.names.holding(calls)).flatten();
        let declared = holding.map(|holding| Declared {
            holding: Some(holding.clone()),
            ..Declared::default()
        });
        origins::add_object(origin, self.stack(origin.stack), maker, declared, draft)
    }

    /// Adds each variable of a module whose name is known to `draft`.
    pub fn add_every_static(&mut self, module: ModuleId, draft: &mut Draft) {
        let Some(known) = self.module(module) else {
            return;
        };
        let symbols = known.statics.iter().map(|symbol| symbol.start);
        let starts: Vec<u64> = symbols.chain(known.variables.keys().copied()).collect();
        for start in starts {
            self.module_part(module, start, draft);
        }
    }

    /// Returns the variable at an address of a module's own tables, or else the section there.
    fn module_part(
        &mut self,
        module: ModuleId,
        address: u64,
        draft: &mut Draft,
    ) -> Option<FoundObject> {
        let known = &self.names.modules()[*self.modules.get(module.index())?];
        let part = ModulePart::at(known, address);
        let entry = self.module_parts.entry(PartKey::of(module, &part));
        Some(FoundObject {
            index: *entry.or_insert_with(|| part.add_to(draft)),
            extent: part.addresses(),
        })
    }

    /// Returns the object at an address of a module's own tables, if the profile has one there, and
    /// the address at which the answer may next change.
    pub fn listed_part(&self, origin: OriginId, address: u64) -> (Option<ObjectIndex>, u64) {
        let Some(&KnownOrigin::Module(_, module)) = self.origins.get(origin.index()) else {
            return (None, u64::MAX);
        };
        let Some(known) = self.module(module) else {
            return (None, u64::MAX);
        };

        let part = ModulePart::at(known, address);
        let key = PartKey::of(module, &part);
        // Until a module's sections are named, one object stands for all of it, code included.
        let object = self
            .module_parts
            .get(&key)
            .filter(|_| key.addresses.is_some());
        (object.copied(), part.next_boundary(address))
    }

    /// Returns the frames at one address, outermost first.
    pub fn frames_at(&self, location: CodeLocation) -> Vec<Frame> {
        let in_no_file = || {
            self.names
                .frame_in_no_file(location)
                .cloned()
                .unwrap_or_default()
        };
        let (module, address) = match location {
            CodeLocation::Anonymous | CodeLocation::Generated(..) => {
                return vec![Frame::generated(in_no_file())];
            }
            CodeLocation::Interpreted(_) => return vec![Frame::python(in_no_file())],
            CodeLocation::Truncated => return vec![Frame::truncated()],
            CodeLocation::Module(module, address) => (self.module(module), address),
        };
        let module_name = module.map_or("[unknown]", |known| known.module.file_name());
        let frame = |source: &SourceFrame| Frame {
            // The symbol is left out, so that two copies of one function read the same.
            source: SourceFrame {
                symbol: None,
                ..source.clone()
            },
            module: module_name.to_owned(),
            address: source.line.is_none().then_some(address),
            is_in_package: module.is_some_and(|known| is_in_python_package(&known.module.path)),
        };
        match module.and_then(|known| known.code.get(&address)) {
            Some(sources) if !sources.is_empty() => sources.iter().rev().map(frame).collect(),
            _ => vec![frame(&SourceFrame::default())],
        }
    }
}
