//! The balancer's tracepoints, whose numbers and layouts are in tracefs.

use super::{EventSpec, Rate, Role};
use crate::decode::field::RAW;
use crate::decode::tracepoint::Format;
use memprof_trace::balancing::Tracepoint;
use std::io::ErrorKind;
use std::path::Path;

const TRACEPOINTS: u32 = 2;
const FOLDERS: [&str; 2] = [
    "sys/kernel/tracing/events",
    "sys/kernel/debug/tracing/events",
];

pub fn tracepoint(root: &Path, tracepoint: Tracepoint) -> Result<(EventSpec, Format), String> {
    let is_there = |folder: &&str| !root.join(folder).try_exists().is_ok_and(|exists| !exists);
    let folder = FOLDERS
        .into_iter()
        .find(is_there)
        .ok_or("tracefs is not mounted; run `sudo mount -t tracefs tracefs /sys/kernel/tracing`")?;
    let text = std::fs::read_to_string(
        root.join(folder)
            .join(tracepoint.group())
            .join(tracepoint.name())
            .join("format"),
    );
    let format = match text {
        Ok(text) => {
            Format::parse(&text).ok_or("its format file makes no sense; please report this")?
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err("this kernel has no such tracepoint".into());
        }
        Err(_) => return Err("no permission to read tracefs; run as root".into()),
    };
    let spec = EventSpec::new(
        tracepoint.name(),
        Role::Tracepoint(tracepoint),
        TRACEPOINTS,
        [format.id, 0, 0],
    );
    Ok((
        EventSpec {
            user_only: false,
            ..spec
        }
        .sampling(Rate::Every(1), RAW),
        format,
    ))
}
