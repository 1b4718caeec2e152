//! Turns one recording's numbers for modules, stacks and origins into the profile's own.
//!
//! A recording's stacks are addresses, and the profile's are source lines, so several of the first
//! may become one of the second. The same goes for origins (sources of blocks, such as one
//! allocating stack) and objects, except that a module is one origin and many objects.

use crate::draft::Draft;
use crate::model::{Allocated, ObjectIndex, ObjectKind, ObjectSource};
use memprof_symbols::{Frame, FrameId, RecordingNames, StackTable, stable_hash};
use memprof_trace::backing::without_deleted;
use memprof_trace::joined::{CodeLocation, ObjectKey, Origin, OriginKind};
use memprof_trace::sample::{Module, THREAD_STACK, file_name};
use memprof_trace::symbols::{Extent, ModuleSymbols, SourceFrame};
use memprof_trace::{ModuleId, OriginId, StackId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// An object of the profile.
pub struct FoundObject {
    pub index: ObjectIndex,
    /// If it is a variable or a section, its addresses in its module's own tables.
    pub extent: Option<Range<u64>>,
}

struct KnownOrigin {
    /// The recording's own id for its stack.
    recorded_stack: StackId,
    target: OriginTarget,
}

enum OriginTarget {
    /// Nothing that passes the filter has come from it yet, so it is no object so far.
    Unused(Box<Origin>),
    Object(u32),
    Module(ModuleId),
}

/// Identifies a variable, a section, or whatever else is in a module.
#[derive(PartialEq, Eq, Hash)]
struct ModulePart {
    module: ModuleId,
    kind: ObjectKind,
    start: Option<u64>,
}

/// One recording's numbers, translated. Each list is indexed by the recording's ids.
pub struct Translation<'a> {
    pub names: &'a mut RecordingNames,
    /// The position of each module in `names`.
    modules: Vec<usize>,
    stacks: Vec<StackId>,
    origins: Vec<KnownOrigin>,
    /// The frames at each address of code, outermost first. There are several where calls are
    /// inlined.
    frames: FxHashMap<CodeLocation, Vec<FrameId>>,
    module_parts: FxHashMap<ModulePart, ObjectIndex>,
}

impl<'a> Translation<'a> {
    /// Starts on a recording whose addresses have these names.
    pub fn new(names: &'a mut RecordingNames) -> Translation<'a> {
        Translation {
            names,
            modules: Vec::new(),
            // Id 0 is the empty stack on both sides.
            stacks: vec![StackId::default()],
            origins: Vec::new(),
            frames: FxHashMap::default(),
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
        if !self.frames.contains_key(&location) {
            let frames = self.frames_at(location).into_iter();
            let ids = frames.map(|frame| table.add_frame(frame)).collect();
            self.frames.insert(location, ids);
        }
        for &frame in &self.frames[&location] {
            stack = table.add_stack(stack, frame);
        }
        self.stacks.push(stack);
    }

    /// Takes in the recording's next origin.
    pub fn add_origin(&mut self, origin: Origin) {
        let recorded_stack = origin.stack;
        let target = match origin.kind {
            OriginKind::Module(module) => OriginTarget::Module(module),
            _ => OriginTarget::Unused(Box::new(origin)),
        };
        self.origins.push(KnownOrigin {
            recorded_stack,
            target,
        });
    }

    /// Returns what is known of each of the recording's modules, in order.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleSymbols> {
        self.modules
            .iter()
            .map(|&position| &self.names.modules()[position])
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

    /// Returns the recording's own id for the stack of one of its origins.
    pub fn recorded_stack(&self, origin: OriginId) -> Option<StackId> {
        Some(self.origins.get(origin.index())?.recorded_stack)
    }

    /// Returns the object that a key identifies, which is added to `draft` if it is new.
    #[inline]
    pub fn object(&mut self, key: ObjectKey, draft: &mut Draft) -> Option<FoundObject> {
        let index = match &self.origins.get(key.origin.index())?.target {
            OriginTarget::Module(module) => {
                return self.module_part(*module, key.module_offset, draft);
            }
            OriginTarget::Object(index) => *index as ObjectIndex,
            OriginTarget::Unused(origin) => {
                let index = add_object(origin, self.stack(origin.stack), draft);
                self.origins[key.origin.index()].target = OriginTarget::Object(index as u32);
                index
            }
        };
        Some(FoundObject {
            index,
            extent: None,
        })
    }

    /// Adds each variable of a module whose name is known to `draft`.
    pub fn add_every_static(&mut self, module: ModuleId, draft: &mut Draft) {
        let Some(known) = self.module(module) else {
            return;
        };
        let starts: Vec<u64> = known
            .statics
            .iter()
            .map(|variable| variable.start)
            .collect();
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
        let (kind, extent) = part_at(known, address);
        let part = ModulePart {
            module,
            kind,
            start: extent.map(|extent| extent.start),
        };
        let entry = self.module_parts.entry(part);
        let index = *entry.or_insert_with(|| add_module_part(&known.module, kind, extent, draft));
        let extent = extent.map(|extent| extent.start..extent.start.saturating_add(extent.size));
        Some(FoundObject { index, extent })
    }

    /// Returns the object at an address of a module's own tables, if the profile has one there, and
    /// the address at which the answer may next change.
    pub fn listed_part(&self, origin: OriginId, address: u64) -> (Option<ObjectIndex>, u64) {
        let target = self.origins.get(origin.index()).map(|known| &known.target);
        let Some(&OriginTarget::Module(module)) = target else {
            return (None, u64::MAX);
        };
        let Some(known) = self.module(module) else {
            return (None, u64::MAX);
        };

        let (kind, extent) = part_at(known, address);
        let next_start = |extents: &[Extent]| {
            let next = extents.partition_point(|extent| extent.start <= address);
            extents.get(next).map_or(u64::MAX, |extent| extent.start)
        };
        let own_end = extent.map_or(next_start(&known.sections), |extent| {
            extent.start.saturating_add(extent.size)
        });
        let part = ModulePart {
            module,
            kind,
            start: extent.map(|extent| extent.start),
        };
        // Until a module's sections are named, one object stands for all of it, code included.
        let object = self.module_parts.get(&part).filter(|_| extent.is_some());
        (object.copied(), own_end.min(next_start(&known.statics)))
    }

    /// Returns the frames at one address, outermost first.
    fn frames_at(&self, location: CodeLocation) -> Vec<Frame> {
        let (module, address) = match location {
            CodeLocation::Anonymous => return vec![Frame::generated()],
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
        };
        match module.and_then(|known| known.code.get(&address)) {
            Some(sources) if !sources.is_empty() => sources.iter().rev().map(frame).collect(),
            _ => vec![frame(&SourceFrame::default())],
        }
    }
}

/// Returns the variable at an address of a module's own tables, or else any section there.
fn part_at(module: &ModuleSymbols, address: u64) -> (ObjectKind, Option<&Extent>) {
    match Extent::find(&module.statics, address) {
        Some(variable) => (ObjectKind::Static, Some(variable)),
        None => (ObjectKind::Binary, Extent::find(&module.sections, address)),
    }
}

/// Adds the object of an origin that is not a module. `stack` is the origin's, translated.
#[cold]
fn add_object(origin: &Origin, stack: StackId, draft: &mut Draft) -> ObjectIndex {
    let stack = without_operator_new(stack, &draft.profile.stacks);
    // An object that has a stack will be named for a line of it, and needs no label.
    let unless_stack = |label| {
        if stack == StackId::default() {
            label
        } else {
            ""
        }
    };
    let (kind, label) = match (origin.kind, origin.label.as_str()) {
        (OriginKind::Heap, _) => (ObjectKind::Heap, unless_stack("blocks with no stack")),
        (OriginKind::Anonymous | OriginKind::SharedAnonymous, "") => {
            (ObjectKind::Mmap, unless_stack("anonymous mappings"))
        }
        (OriginKind::Anonymous | OriginKind::SharedAnonymous | OriginKind::SystemV, label) => {
            (ObjectKind::Mmap, label)
        }
        (OriginKind::File, path) => (ObjectKind::File, file_name(path)),
        (OriginKind::Module(_), label) => (ObjectKind::Binary, label),
        (OriginKind::ThreadLocals, _) => (
            ObjectKind::Static,
            "thread-local variables of the main thread",
        ),
        (OriginKind::Stack, "") => (ObjectKind::Stack, unless_stack("stack of the main thread")),
        (OriginKind::Stack, THREAD_STACK) => (ObjectKind::Stack, "stacks of other threads"),
        // The only other label that the join gives a stack is "ended".
        (OriginKind::Stack, _) => (ObjectKind::Stack, "stacks of ended threads"),
        (OriginKind::Pool | OriginKind::NamedRange, label) => (ObjectKind::Pool, label),
        (OriginKind::SmallBlocks, _) => (ObjectKind::SmallBlocks, "blocks below --min-size"),
        (OriginKind::Allocator, _) => (
            ObjectKind::Allocator,
            "allocator metadata, free space and unseen mappings",
        ),
    };
    let index = draft.object(kind, stack, label, 0);
    if let Some(source) = source_of(origin) {
        draft.profile.objects[index]
            .details_mut()
            .add_source(source);
    }
    index
}

fn source_of(origin: &Origin) -> Option<ObjectSource> {
    match origin.kind {
        OriginKind::SharedAnonymous => Some(ObjectSource::SharedAnonymous),
        OriginKind::SystemV => Some(ObjectSource::SystemV),
        OriginKind::File => Some(ObjectSource::File(
            without_deleted(&origin.label).to_owned(),
        )),
        OriginKind::NamedRange => Some(ObjectSource::NamedRange(origin.label.clone())),
        _ => None,
    }
}

/// C++'s `operator new` is part of the allocator, and a stack starts at the allocator's caller.
fn without_operator_new(mut stack: StackId, table: &StackTable) -> StackId {
    while let Some((frame, caller)) = table.split(stack)
        && let Some(function) = &table.frame(frame).source.function
        && function.starts_with("operator new")
    {
        stack = caller;
    }
    stack
}

/// Adds a variable, a section, or with no `extent` whatever else is in a module.
#[cold]
fn add_module_part(
    module: &Module,
    kind: ObjectKind,
    extent: Option<&Extent>,
    draft: &mut Draft,
) -> ObjectIndex {
    let file = module.file_name();
    let name = match extent {
        Some(variable) if kind == ObjectKind::Static => variable.name.clone(),
        Some(section) => format!("{} of {file}", section.name),
        None => file.to_owned(),
    };
    let start = extent.map_or(0, |extent| extent.start);
    let distinction = stable_hash(start, file.as_bytes());
    let index = draft.object(kind, StackId::default(), &name, distinction);

    let object = &mut draft.profile.objects[index];
    object.is_in_module = true;
    if let Some(extent) = extent {
        object.allocated = Some(Allocated {
            count: 1,
            bytes: extent.size,
            live_bytes: extent.size,
            ..Allocated::default()
        });
        object.details_mut().symbol = extent.symbol.clone();
    }
    index
}
