//! Writes `memreport --pprof`: a gzipped `profile.proto`, in which each object is one sample at the
//! stack that allocated it.

mod messages;
mod tables;

use crate::Report;
use flate2::Compression;
use flate2::write::GzEncoder;
use memprof_profile::{Allocated, Object, ObjectKind, StackTable};
use messages::{PprofProfile, PprofSample, PprofValueType};
use prost::Message;
use std::io::{self, Write};
use tables::PprofTables;

/// One of the values that each sample has.
struct PprofColumn {
    name: &'static str,
    unit: &'static str,
    value: fn(&Object) -> u64,
}

const ACCESSES: PprofColumn = PprofColumn {
    name: "accesses",
    unit: "count",
    value: |object| object.tally().samples,
};
const REMOTE: PprofColumn = PprofColumn {
    name: "remote",
    unit: "count",
    value: |object| object.tally().places.remote,
};
const TIERED: PprofColumn = PprofColumn {
    name: "tiered",
    unit: "count",
    value: |object| object.tally().places.tiered,
};
const BLOCKS: PprofColumn = PprofColumn {
    name: "alloc_objects",
    unit: "count",
    value: |object| heap_blocks(object).count,
};
const BYTES: PprofColumn = PprofColumn {
    name: "alloc_space",
    unit: "bytes",
    value: |object| heap_blocks(object).bytes,
};
const PEAK: PprofColumn = PprofColumn {
    name: "peak_space",
    unit: "bytes",
    value: |object| heap_blocks(object).peak_bytes,
};
const UNFREED: PprofColumn = PprofColumn {
    name: "inuse_space",
    unit: "bytes",
    value: |object| heap_blocks(object).unfreed_bytes,
};
const FAULTS: PprofColumn = PprofColumn {
    name: "faults",
    unit: "count",
    value: |object| object.faults().all(),
};

/// Writes the report's objects as a file that pprof opens.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let profile = report.profile;
    let mut out = GzEncoder::new(out, Compression::default());
    let mut tables = PprofTables::new();

    let mut columns = vec![ACCESSES, REMOTE, TIERED, BLOCKS, BYTES, PEAK, UNFREED];
    // There is no way to say "not measured" but to leave the column out.
    if report.has_faults() {
        columns.push(FAULTS);
    }
    let mut head = PprofProfile::default();
    for column in &columns {
        head.sample_types.push(PprofValueType {
            name: tables.string(column.name),
            unit: tables.string(column.unit),
        });
    }
    out.write_all(&head.encode_to_vec())?;

    // Each sample is written as a part of its own, because there can be a million.
    for &index in &report.ranking {
        let object = &profile.objects[index];
        let values: Vec<u64> = columns
            .iter()
            .map(|column| (column.value)(object))
            .collect();
        if values.iter().all(|&value| value == 0) {
            continue;
        }
        let locations = locations(&mut tables, &profile.stacks, object);
        let part = PprofProfile {
            samples: vec![PprofSample { locations, values }],
            ..PprofProfile::default()
        };
        out.write_all(&part.encode_to_vec())?;
    }

    let shown_first = if profile.total.samples > 0 {
        ACCESSES
    } else {
        BYTES
    };
    let tail = PprofProfile {
        default_sample_type: tables.string(shown_first.name),
        duration_ns: profile.duration.0,
        ..tables.into_message()
    };
    out.write_all(&tail.encode_to_vec())?;
    out.try_finish()
}

/// Returns the ids of an object's frames, innermost first.
fn locations(tables: &mut PprofTables, stacks: &StackTable, object: &Object) -> Vec<u64> {
    let mut locations = Vec::new();
    // A heap object is named for its stack. Any other gets a frame for its name.
    if object.kind != ObjectKind::Heap {
        locations.push(tables.add_location(&format!("[{}]", object.name), None, None));
    }
    for frame in stacks.frame_ids(object.stack) {
        locations.push(tables.frame_location(stacks, frame));
    }
    locations
}

/// Returns the totals of an object's blocks, or zeros if it is not on the heap.
fn heap_blocks(object: &Object) -> Allocated {
    match object.allocated {
        Some(allocated) if object.kind == ObjectKind::Heap => allocated,
        _ => Allocated::default(),
    }
}
