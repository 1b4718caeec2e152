//! `--pprof`: each object as one sample at its allocation stack, in pprof's `profile.proto`.

use crate::Report;
use flate2::write::GzEncoder;
use memprof_profile::ObjectKind;
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.profile.strings.push(crate::printable(text));
            self.profile.strings.len() as u64 - 1
        })
    }

    fn location(&mut self, function: &str, file: &str, line: u32) -> u64 {
        let (id, name, file) = (
            self.profile.locations.len() as u64 + 1,
            self.string(function),
            self.string(file),
        );
        self.profile.functions.push(Function { id, name, file });
        self.profile.locations.push(Location {
            id,
            lines: vec![Line {
                function: id,
                line: line.into(),
            }],
        });
        id
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (profile, mut builder, mut locations) =
        (report.profile, Builder::default(), FxHashMap::default());
    builder.string("");
    let types = [
        "accesses",
        "remote",
        "tiered",
        "alloc_objects",
        "alloc_space",
        "peak_space",
        "inuse_space",
        "faults",
    ];
    // There is no way to say "not measured" but to leave the column out.
    let columns = types.len() - usize::from(!report.has_faults());
    for name in &types[..columns] {
        let (name, unit) = (
            builder.string(name),
            builder.string(if name.ends_with("space") {
                "bytes"
            } else {
                "count"
            }),
        );
        builder.profile.sample_types.push(ValueType { name, unit });
    }
    for &index in &report.ranking {
        let (object, tally) = (&profile.objects[index], report.tally(index));
        let heap = object
            .allocated
            .filter(|_| object.kind == ObjectKind::Heap)
            .unwrap_or_default();
        let faults = object.faults().minor.saturating_add(object.faults().major);
        let values = [
            tally.samples,
            tally.places.remote,
            tally.places.tiered,
            heap.count,
            heap.bytes,
            heap.peak_bytes,
            heap.unfreed_bytes,
            faults,
        ];
        if values == [0; 8] {
            continue;
        }
        let mut stack = Vec::from_iter(
            (object.kind != ObjectKind::Heap)
                .then(|| builder.location(&format!("[{}]", object.name), "", 0)),
        );
        for id in profile.stacks.frame_ids(object.stack) {
            let frame = profile.stacks.frame(id);
            let add = || {
                builder.location(
                    &frame.function(),
                    frame.source.file.as_deref().unwrap_or(""),
                    frame.source.line.unwrap_or(0),
                )
            };
            stack.push(*locations.entry(id).or_insert_with(add));
        }
        builder.profile.samples.push(Sample {
            locations: stack,
            values: values[..columns].to_vec(),
        });
    }
    builder.profile.default_sample_type = builder.string(if report.total.samples > 0 {
        "accesses"
    } else {
        "alloc_space"
    });
    builder.profile.duration_ns = profile.duration.0;
    let mut compressed = GzEncoder::new(out, flate2::Compression::default());
    compressed.write_all(&builder.profile.encode_to_vec())?;
    compressed.finish().map(drop)
}
