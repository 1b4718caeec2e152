//! Turns one recording's origins and addresses into the profile's objects and stacks.

use super::code::stable_hash;
use super::raw::Raw;
use super::{Allocated, Code, Frame, FrameId, Object, ObjectIndex, ObjectKind};
use memprof_trace::joined::{CodeLocation, OriginKind};
use memprof_trace::symbols::{Extent, ModuleSymbols, SourceFrame};
use memprof_trace::{ModuleId, OriginId, StackId};
use rustc_hash::FxHashMap;

impl Allocated {
    pub(super) fn add(&mut self, other: Allocated) {
        let totals = [
            &mut self.count,
            &mut self.bytes,
            &mut self.unfreed_bytes,
            &mut self.peak_bytes,
        ]
        .into_iter()
        .chain(&mut self.lifetimes);
        let parts = [
            other.count,
            other.bytes,
            other.unfreed_bytes,
            other.peak_bytes,
        ]
        .into_iter()
        .chain(other.lifetimes);
        totals
            .zip(parts)
            .for_each(|(total, part)| *total = total.wrapping_add(part));
    }
}

/// The objects of every recording so far.
#[derive(Default)]
pub struct Objects {
    pub list: Vec<Object>,
    /// By kind, stack, label, and what tells apart two statics of one name.
    index: FxHashMap<(ObjectKind, StackId, String, u64), ObjectIndex>,
}

impl Objects {
    fn intern(
        &mut self,
        kind: ObjectKind,
        stack: StackId,
        name: String,
        distinction: u64,
    ) -> ObjectIndex {
        *self
            .index
            .entry((kind, stack, name, distinction))
            .or_insert_with_key(|(_, _, name, _)| {
                let id = stable_hash(distinction, format!("{} {name}", kind.name()).as_bytes());
                self.list.push(Object {
                    id,
                    name: name.clone(),
                    kind,
                    stack,
                    ..Object::default()
                });
                self.list.len() - 1
            })
    }
}

/// One recording's numbers, translated.
pub struct Translation<'a> {
    raw: &'a Raw,
    stacks: Vec<StackId>,
    origins: Vec<Option<ObjectIndex>>,
    extents: FxHashMap<(ModuleId, ObjectKind, Option<usize>), ObjectIndex>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Outermost first.
fn frames_at(location: CodeLocation, symbols: &[ModuleSymbols]) -> Vec<Frame> {
    let unnamed = |module: &str| {
        vec![Frame {
            module: module.to_owned(),
            ..Frame::default()
        }]
    };
    let (names, address) = match location {
        CodeLocation::Anonymous => return unnamed("[generated code]"),
        CodeLocation::Truncated => return unnamed(super::code::TRUNCATED),
        CodeLocation::Module(module, address) => (symbols.get(module.index()), address),
    };
    let module = names.map_or("[unknown]", |names| file_name(&names.module.path));
    let frame = |source: &SourceFrame| Frame {
        source: SourceFrame {
            symbol: None,
            ..source.clone()
        },
        module: module.to_owned(),
        address: source.line.is_none().then_some(address),
    };
    match names.and_then(|names| names.code.get(&address)) {
        Some(sources) if !sources.is_empty() => sources.iter().rev().map(frame).collect(),
        _ => vec![frame(&SourceFrame::default())],
    }
}

impl<'a> Translation<'a> {
    pub fn new(raw: &'a Raw, code: &mut Code) -> Translation<'a> {
        let (mut stacks, mut frames) = (
            vec![StackId::default()],
            FxHashMap::<CodeLocation, Vec<FrameId>>::default(),
        );
        for &(caller, location) in &raw.stacks {
            let frames = frames.entry(location).or_insert_with(|| {
                frames_at(location, &raw.symbols)
                    .into_iter()
                    .map(|frame| code.add_frame(frame))
                    .collect()
            });
            let caller = stacks.get(caller.index()).copied().unwrap_or_default();
            stacks.push(
                frames
                    .iter()
                    .fold(caller, |caller, &frame| code.deepen(caller, frame)),
            );
        }
        Translation {
            raw,
            stacks,
            origins: vec![None; raw.origins.len()],
            extents: FxHashMap::default(),
        }
    }

    pub fn stack(&self, stack: StackId) -> StackId {
        self.stacks.get(stack.index()).copied().unwrap_or_default()
    }

    /// The object at an offset in an origin. For a module, also the part of it that the object is.
    pub fn object(
        &mut self,
        id: OriginId,
        offset: u64,
        objects: &mut Objects,
        code: &Code,
    ) -> Option<(ObjectIndex, Option<&'a Extent>)> {
        if let Some(known) = *self.origins.get(id.index())? {
            return Some((known, None));
        }
        let origin = &self.raw.origins[id.index()];
        let mut stack = self.stack(origin.stack);
        // These are the allocator, and a stack starts at its caller.
        let is_operator = |frame| {
            code.frame(frame)
                .source
                .function
                .as_ref()
                .is_some_and(|name| name.starts_with("operator new"))
        };
        while let Some((_, caller)) = code.split(stack).filter(|&(frame, _)| is_operator(frame)) {
            stack = caller;
        }
        let unless_seen = |name| {
            if stack == StackId::default() {
                name
            } else {
                ""
            }
        };
        let (kind, name) = match (origin.kind, origin.label.as_str()) {
            (OriginKind::Module(module), _) => return self.part_of_module(module, offset, objects),
            (OriginKind::Heap, _) => (ObjectKind::Heap, unless_seen("blocks with no stack")),
            (OriginKind::Anonymous, "") => (ObjectKind::Mmap, unless_seen("anonymous mappings")),
            (OriginKind::Anonymous, label) => (ObjectKind::Mmap, label),
            (OriginKind::File, path) => (ObjectKind::File, file_name(path)),
            (OriginKind::ThreadLocals, _) => (
                ObjectKind::Static,
                "thread-local variables of the main thread",
            ),
            (OriginKind::Stack, "") => (ObjectKind::Stack, unless_seen("stack of the main thread")),
            (OriginKind::Stack, memprof_trace::sample::THREAD_STACK) => {
                (ObjectKind::Stack, "stacks of other threads")
            }
            (OriginKind::Stack, _) => (ObjectKind::Stack, "stacks of ended threads"),
            (OriginKind::Pool, label) => (ObjectKind::Pool, label),
            (OriginKind::SmallBlocks, _) => (ObjectKind::SmallBlocks, "blocks below --min-size"),
            (OriginKind::Allocator, _) => (
                ObjectKind::Allocator,
                "allocator metadata, free space and unseen mappings",
            ),
        };
        Some((
            *self.origins[id.index()].insert(objects.intern(kind, stack, name.to_owned(), 0)),
            None,
        ))
    }

    pub fn part_of_module(
        &mut self,
        module: ModuleId,
        address: u64,
        objects: &mut Objects,
    ) -> Option<(ObjectIndex, Option<&'a Extent>)> {
        let names = self.raw.symbols.get(module.index())?;
        let (kind, extents) = match Extent::find(&names.statics, address) {
            Some(_) => (ObjectKind::Static, &names.statics),
            None => (ObjectKind::Binary, &names.sections),
        };
        let (index, file) = (
            Extent::find(extents, address),
            file_name(&names.module.path),
        );
        let extent = index.map(|index| &extents[index]);
        let object = *self
            .extents
            .entry((module, kind, index))
            .or_insert_with(|| {
                let name = match (kind, extent) {
                    (ObjectKind::Static, Some(variable)) => variable.name.clone(),
                    (_, Some(section)) => format!("{} of {file}", section.name),
                    (_, None) => file.to_owned(),
                };
                let object = objects.intern(
                    kind,
                    StackId::default(),
                    name,
                    stable_hash(extent.map_or(0, |extent| extent.start), file.as_bytes()),
                );
                objects.list[object].symbol = extent.and_then(|extent| extent.symbol.clone());
                objects.list[object].allocated = extent.map(|extent| Allocated {
                    count: 1,
                    bytes: extent.size,
                    ..Allocated::default()
                });
                object
            });
        Some((object, extent))
    }
}
