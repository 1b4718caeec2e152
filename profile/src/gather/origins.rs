//! Makes an object of an *origin*, which is a source of blocks such as one allocating call stack.

use crate::draft::Draft;
use crate::model::{Declared, ObjectIndex, ObjectKind, ObjectSource, Profile, UnseenHeap};
use memprof_symbols::{Frame, StackTable};
use memprof_trace::StackId;
use memprof_trace::backing::without_deleted;
use memprof_trace::joined::{Origin, OriginKind};
use memprof_trace::sample::{THREAD_STACK, file_name};
use memprof_trace::symbols::{ModuleSymbols, NameDetail};

/// Adds the object of an origin that is not a module. `stack` is the origin's, translated, and
/// `maker` is the module of its innermost frame.
pub fn add_object(
    origin: &Origin,
    stack: StackId,
    maker: Option<&ModuleSymbols>,
    mut declared: Option<Declared>,
    draft: &mut Draft,
) -> ObjectIndex {
    let (stack, frames_dropped) = without_operator_new(stack, &draft.profile.stacks);
    let arena = maker
        .filter(|_| origin.kind == OriginKind::Anonymous)
        .and_then(|maker| allocator_behind(stack, maker, &mut draft.profile));
    if let Some(declared) = &mut declared {
        declared.frames_dropped = frames_dropped;
    }

    let (kind, label) = kind_and_label(origin, stack);
    // An allocator's own variables say nothing of what is in its memory.
    let declared = declared.filter(|_| arena.is_none());
    let index = draft.held_object(kind, stack, label, declared);
    let object = &mut draft.profile.objects[index];
    if let Some(source) = source_of(origin) {
        object.details_mut().add_source(source);
    }
    if let Some(allocator) = arena {
        object.details_mut().unseen_heap = Some(UnseenHeap::Arena(allocator));
    }
    index
}

/// Returns the allocator inside `maker` that made a mapping, if one did, and warns of it.
fn allocator_behind(
    stack: StackId,
    maker: &ModuleSymbols,
    profile: &mut Profile,
) -> Option<String> {
    let allocator = maker.own_allocator.clone()?;
    // In a stripped file there is no telling the allocator's mappings from the program's.
    let is_stripped = maker.detail == Some(NameDetail::Exports);
    if !is_stripped && !profile.stacks.frames(stack).any(Frame::is_allocator) {
        return None;
    }
    profile.warn(format!(
        "{} has its own {allocator}, whose blocks are not seen, so the heap totals are partial; \
         that memory is named by the code that first touched it",
        maker.module.file_name()
    ));
    Some(allocator)
}

fn kind_and_label(origin: &Origin, stack: StackId) -> (ObjectKind, &str) {
    // An object that has a stack will be named for a line of it, and needs no label.
    let unless_stack = |label| {
        if stack == StackId::default() {
            label
        } else {
            ""
        }
    };
    match (origin.kind, origin.label.as_str()) {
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
    }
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
/// Returns the rest of the stack, and how many frames have gone.
fn without_operator_new(mut stack: StackId, table: &StackTable) -> (StackId, u32) {
    let mut dropped = 0;
    while let Some((frame, caller)) = table.split(stack)
        && let Some(function) = &table.frame(frame).source.function
        && function.starts_with("operator new")
    {
        stack = caller;
        dropped += 1;
    }
    (stack, dropped)
}
