//! Describes the events for the kernel's tracepoints of NUMA balancing and page migration, whose
//! numbers and layouts are in tracefs.

use super::spec::{EventSpec, Role, SampleRate};
use crate::decode::field::RAW;
use crate::decode::tracepoint::TracepointFormat;
use memprof_trace::balancing::Tracepoint;
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The places where tracefs may be mounted.
const EVENT_FOLDERS: [&str; 2] = [
    "sys/kernel/tracing/events",
    "sys/kernel/debug/tracing/events",
];

/// The event for a tracepoint, and the means to read its samples.
pub struct TracepointEvent {
    /// The event, which takes a sample at each firing.
    pub spec: EventSpec,
    /// The layout of the raw bytes in those samples.
    pub format: TracepointFormat,
}

/// Returns the event for a tracepoint, or why there is none. `root` is the tree that holds `sys/`.
pub fn tracepoint(root: &Path, tracepoint: Tracepoint) -> Result<TracepointEvent, String> {
    let format = read_format(root, tracepoint)?;

    let role = Role::Tracepoint(tracepoint);
    let config = [format.id, 0, 0];
    let spec = EventSpec::new(tracepoint.name(), role, PERF_TYPE_TRACEPOINT, config)
        .including_kernel()
        .sampling(SampleRate::Every(1))
        .with_fields(RAW);
    Ok(TracepointEvent { spec, format })
}

fn read_format(root: &Path, tracepoint: Tracepoint) -> Result<TracepointFormat, &'static str> {
    let path = event_folder(root)
        .ok_or("tracefs is not mounted; run `sudo mount -t tracefs tracefs /sys/kernel/tracing`")?
        .join(tracepoint.group())
        .join(tracepoint.name())
        .join("format");

    match std::fs::read_to_string(&path) {
        Ok(text) => TracepointFormat::parse(&text)
            .ok_or("its format file makes no sense; please report this"),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err("this kernel has no such tracepoint")
        }
        Err(error) => {
            log::info!("cannot read {}: {error}", path.display());
            Err("no permission to read tracefs; run as root")
        }
    }
}

fn event_folder(root: &Path) -> Option<PathBuf> {
    // A folder that we may not look into is taken to be there, so that the remedy is the right one.
    EVENT_FOLDERS
        .into_iter()
        .map(|folder| root.join(folder))
        .find(|folder| folder.try_exists().unwrap_or(true))
}
