//! The rare events of format 1's log, frozen. Its allocations and frees are encoded as today's are.
//!
//! A rare event is any other event. Format 1 stores variants and fields by position alone, so their
//! order and types must not change.

use super::convert::stored_enum;
use super::joined::UsageV1;
use crate::log::event::{MapKind, RareEvent};
use crate::{Address, Pid, Tid};
use serde::Deserialize;

#[derive(Deserialize)]
enum RareEventV1<'a> {
    Writer(u32, Tid),
    Stack(u16, u16, &'a [u8]),
    Start(Pid, &'a [u8]),
    OwnAllocator,
    Forking(u32),
    Forked(Pid, u32),
    Exec,
    Exit(UsageV1),
    Module(&'a [u8], &'a [u8], Address, Address, u64),
    ModuleUnloaded(Address),
    ThreadStart(Address, Address, Address, Option<u16>),
    ThreadName(Tid, &'a [u8]),
    ThreadEnd,
    Undo,
    Map(Address, u64, MapKindV1, &'a [u8], Option<u16>),
    Unmap(Address, u64),
    PoolAllocate(Address, u64, &'a [u8], u16),
    PoolFree(Address),
    Phase(&'a [u8]),
    Warning(&'a [u8], bool),
}

stored_enum!(MapKindV1 => MapKind {
    Anonymous,
    File,
    Arena,
    Remapped,
    ThreadLocals,
    Named,
});

/// Decodes the body of a rare event.
pub fn decode(body: &[u8]) -> Option<RareEvent<'_>> {
    let event = match postcard::from_bytes(body).ok()? {
        RareEventV1::Writer(image, tid) => RareEvent::Writer { image, tid },
        RareEventV1::Stack(slot, kept, frames) => RareEvent::Stack { slot, kept, frames },
        RareEventV1::Start(pid, command) => RareEvent::Start { pid, command },
        RareEventV1::OwnAllocator => RareEvent::OwnAllocator,
        RareEventV1::Forking(child) => RareEvent::Forking { child },
        RareEventV1::Forked(pid, parent) => RareEvent::Forked { pid, parent },
        RareEventV1::Exec => RareEvent::Exec,
        RareEventV1::Exit(usage) => RareEvent::Exit(usage.into()),
        RareEventV1::Module(path, build_id, start, end, bias) => RareEvent::Module {
            path,
            build_id,
            start,
            end,
            bias,
        },
        RareEventV1::ModuleUnloaded(start) => RareEvent::ModuleUnloaded { start },
        RareEventV1::ThreadStart(stack_low, stack_high, thread_pointer, created_at) => {
            RareEvent::ThreadStart {
                stack_low,
                stack_high,
                thread_pointer,
                created_at,
            }
        }
        RareEventV1::ThreadName(tid, name) => RareEvent::ThreadName { tid, name },
        RareEventV1::ThreadEnd => RareEvent::ThreadEnd,
        RareEventV1::Undo => RareEvent::Undo,
        RareEventV1::Map(start, length, kind, label, stack) => RareEvent::Map {
            backing: None,
            start,
            length,
            kind: kind.into(),
            label,
            stack,
        },
        RareEventV1::Unmap(start, length) => RareEvent::Unmap { start, length },
        RareEventV1::PoolAllocate(address, size, pool, stack) => RareEvent::PoolAllocate {
            address,
            size,
            pool,
            stack,
        },
        RareEventV1::PoolFree(address) => RareEvent::PoolFree { address },
        RareEventV1::Phase(name) => RareEvent::Phase { name },
        RareEventV1::Warning(text, loses_data) => RareEvent::Warning { text, loses_data },
    };
    Some(event)
}
