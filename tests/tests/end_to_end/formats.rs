//! Recordings of every format version still open, whole, and so do those with later additions.
//!
//! Each archive in `tests/recordings` holds recordings, and beside each the JSON report that the
//! release which made it gave. `tests/recordings/make` writes the archive of a new version.

use ciborium::cbor;
use memprof_tests::*;
use memprof_trace::FORMAT_VERSION;
use memprof_trace::folder::LIFETIMES;
use memprof_trace::frames::{FrameReader, FrameValue, FrameWriter};
use memprof_trace::joined::JoinedBatch;
use memprof_trace::log::header::{HeaderCopy, HeaderField};
use memprof_trace::sample::Batch;
use memprof_trace::symbols::ModuleSymbols;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The recordings in `version-1.tar.xz`, which are of one thread on one node.
pub const SMALL_RECORDINGS: [&str; 3] = ["folded", "unfolded", "interrupted"];

/// The recordings in each `version-N-rich.tar.xz`, in which every stored field matters.
const RICH_RECORDINGS: [&str; 13] = [
    "attached",
    "folded",
    "imported",
    "imported-hardware",
    "interrupted",
    "interrupted-multi-node",
    "lifetimes-only",
    "multi-node",
    "multi-node-unfolded",
    "rank0",
    "rank1",
    "signal",
    "unfolded",
];

/// These fields are conclusions or wording, which a later release may improve. All others are
/// facts.
const CONCLUSIONS: [&str; 9] = [
    "advice",
    "cache_resident",
    "cost",
    "differences",
    "false_sharing",
    "findings",
    "method",
    "pattern",
    "predicted",
];

/// Unpacks the archive `tests/recordings/NAME.tar.xz` into a new scratch folder.
pub fn unpack(name: &str) -> Scratch {
    let scratch = Scratch::default();
    let archive = root().join(format!("tests/recordings/{name}.tar.xz"));
    succeed(scratch.command(&["tar", "-xf"]).arg(archive));
    scratch
}

/// Unpacks the rich recordings of one format version.
pub fn unpack_rich(version: u32) -> Scratch {
    unpack(&format!("version-{version}-rich"))
}

fn expected_report(scratch: &Scratch, name: &str) -> JsonReport {
    let path = scratch.path(&format!("{name}.expected"));
    JsonReport::parse(&std::fs::read_to_string(path).unwrap())
}

/// Asserts that `now` has every fact of `then`, unchanged. It may have more fields.
fn assert_same_facts(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, value) in fields {
                if !CONCLUSIONS.contains(&name.as_str()) {
                    assert_same_facts(&now[name], value, &format!("{place}.{name}"));
                }
            }
        }
        Value::Array(items) => {
            // That some time went unsampled is a conclusion, which the first release did not draw.
            let is_fact = |item: &&Value| {
                !item
                    .as_str()
                    .is_some_and(|text| text.contains("was not sampled"))
            };
            let now = Vec::from_iter(list(now).iter().filter(is_fact));
            let items = Vec::from_iter(items.iter().filter(is_fact));
            assert_eq!(now.len(), items.len(), "{place}");
            for (position, item) in items.iter().enumerate() {
                assert_same_facts(now[position], item, &format!("{place}[{position}]"));
            }
        }
        // The reasons that a warning gives in brackets are conclusions.
        Value::String(warning) if place.contains(".warnings[") => {
            let outside_brackets =
                |text: &str| text.split(['(', ')']).step_by(2).collect::<String>();
            assert_eq!(
                outside_brackets(text(now)),
                outside_brackets(warning),
                "{place}"
            );
        }
        // Objects that had one name are told apart by what follows it.
        Value::String(name) if place.contains(".objects[") && place.ends_with(".name") => {
            let added = text(now).strip_prefix(name).expect(place);
            let is_suffix = added.starts_with(" via ") || added.starts_with(" #");
            assert!(added.is_empty() || is_suffix, "{place}: {now}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// The ranking of the objects is a conclusion too, and equal counts of skips come in any order.
fn in_fixed_order(mut report: JsonReport) -> Value {
    let objects = report.0["objects"].as_array_mut().unwrap();
    assert!(!objects.is_empty());
    objects.sort_by_key(|object| object["id"].to_string());
    let skips = report.0["balancing"]["skipped"].as_array_mut().unwrap();
    skips.sort_by_key(Value::to_string);
    report.0
}

/// Puts right what the first release got wrong in its report of the recording called `name`.
fn correct_first_release(report: &mut Value, name: &str) {
    /// The recording has this many stores, which hit the L1 cache. They were counted as loads.
    const STORES: u64 = 13;
    let take_stores = |samples: &mut Value| *samples = (count(samples) - STORES).into();

    match name {
        // An import was said to have run without the library.
        "imported" => report["warnings"] = Value::Array(Vec::new()),
        "interrupted" | "interrupted-multi-node" => report["faults"]["exact"] = false.into(),
        "imported-hardware" => {
            // Records that perf had lost were blamed on our recorder.
            report["warnings"][0] = "11 records were lost because perf fell behind; record again \
                                     with fewer samples (-c or -F) or larger buffers (-m)"
                .into();
            take_stores(&mut report["samples"]["levels"]["l1"]);
            for object in report["objects"].as_array_mut().unwrap() {
                object["write_share"] = Value::Null;
                if object["name"] == "near" {
                    take_stores(&mut object["cached"]);
                    take_stores(&mut object["levels"]["l1"]);
                    object["unknown"] = (count(&object["unknown"]) + STORES).into();
                }
            }
        }
        _ => {}
    }
}

fn assert_reads_as_it_did(scratch: &Scratch, recordings: &[&str], expected: &str) {
    let now = in_fixed_order(scratch.report(recordings));
    let mut then = in_fixed_order(expected_report(scratch, expected));
    let header = HeaderCopy::open(&scratch.path(recordings[0]).join(LIFETIMES)).unwrap();
    if header.view().get(HeaderField::Version) == 1 {
        correct_first_release(&mut then, expected);
    }
    assert_same_facts(&now, &then, expected);
}

#[test]
fn every_count_of_every_version_is_what_its_own_release_gave() {
    for version in 1..=FORMAT_VERSION {
        let scratch = unpack_rich(version);
        for name in RICH_RECORDINGS {
            assert_reads_as_it_did(&scratch, &[name], name);
        }
        assert_reads_as_it_did(&scratch, &["rank0", "rank1"], "ranks");
    }
}

#[test]
fn the_first_releases_own_fixtures_open() {
    let scratch = unpack("version-1");
    for name in SMALL_RECORDINGS {
        let now = scratch.report(&[name]);
        let then = expected_report(&scratch, name);
        let is_whole = name != "interrupted";
        assert_eq!(now["samples"]["total"], then["samples"]["total"]);
        assert_eq!(now["complete"], is_whole);

        let mut fields = vec![
            "kind",
            "allocations",
            "bytes",
            "unfreed_bytes",
            "samples",
            "minor_faults",
        ];
        // The interrupted recorder had saved no names, and ids are made from names.
        if is_whole {
            fields.push("id");
        }
        let is_compared =
            |object: &&Value| object["kind"] == "heap" || (is_whole && object["samples"] != 0);
        let compared: Vec<&Value> = then.objects().iter().filter(is_compared).collect();
        assert!(!compared.is_empty());
        for old in compared {
            let is_it = |new: &Value| fields.iter().all(|field| new[field] == old[field]);
            let new = now.objects().iter().find(|new| is_it(new));
            let new = new.unwrap_or_else(|| panic!("{name}: {old}"));
            if is_whole {
                assert_same_facts(&new["stack"], &old["stack"], name);
            }
        }
    }
}

/// Any CBOR value, with no regard to what it means.
type Cbor = ciborium::Value;

fn items(value: &mut Cbor) -> &mut Vec<Cbor> {
    value.as_array_mut().unwrap()
}

/// Adds a field to a struct or variant, after leaving room for those that today's release omitted.
fn add_unknown_field(fields: &mut Cbor) {
    const UNUSED_NUMBER: usize = 40;
    items(fields).resize(UNUSED_NUMBER, Cbor::Null);
    items(fields).push(cbor!({"type" => ["Body", 7]}).unwrap());
}

fn unknown_record() -> Cbor {
    cbor!([99, ["resident bytes", [1, 2, 3]]]).unwrap()
}

/// Rewrites each frame of a file with `edit`.
fn edit_frames<T: FrameValue>(path: PathBuf, edit: impl Fn(&mut Cbor)) {
    let mut reader = FrameReader::<T>::open(&path).unwrap().unwrap();
    let frames: Vec<Vec<u8>> = std::iter::from_fn(|| reader.read_encoded().unwrap()).collect();
    assert!(!frames.is_empty());

    let mut writer = FrameWriter::<T>::create(&path).unwrap();
    for frame in frames {
        // A later release writes all of today's fields, which the stored recording may lack.
        let frame = minicbor::to_vec(minicbor::decode::<T>(&frame).unwrap()).unwrap();
        let mut value: Cbor = ciborium::from_reader(frame.as_slice()).unwrap();
        edit(&mut value);
        add_unknown_field(&mut value);
        let mut edited = Vec::new();
        ciborium::into_writer(&value, &mut edited).unwrap();
        writer.append_encoded(&edited).unwrap();
    }
    writer.finish().unwrap();
}

/// A record is its variant's number and then its fields. This adds a field to the record, and if it
/// is of the variant `nested_in`, also to the struct or the packed row that is its first field.
fn extend_record(record: &mut Cbor, nested_in: u32) {
    let [variant, fields] = items(record).as_mut_slice() else {
        panic!("a record is not a pair");
    };
    if *variant == Cbor::from(nested_in) {
        match &mut items(fields)[0] {
            Cbor::Bytes(row) => row.extend([1, 2, 3, 4]),
            nested => add_unknown_field(nested),
        }
    }
    add_unknown_field(fields);
}

fn add_to_symbols(recording: &Path) {
    edit_frames::<ModuleSymbols>(recording.join("symbols"), |names| {
        let module = &mut items(names)[0];
        add_unknown_field(module);
    });
}

#[test]
fn a_folded_recording_with_unknown_fields_and_records_opens_whole() {
    const SAMPLE: u32 = 9;
    let scratch = unpack_rich(FORMAT_VERSION);
    let recording = scratch.path("multi-node");
    add_to_symbols(&recording);
    edit_frames::<JoinedBatch>(recording.join("joined"), |batch| {
        let records = items(&mut items(batch)[0]);
        for record in records.iter_mut() {
            extend_record(record, SAMPLE);
        }
        records.insert(records.len() / 2, unknown_record());
    });
    assert_reads_as_it_did(&scratch, &["multi-node"], "multi-node");
}

#[test]
fn an_unfolded_recording_with_unknown_fields_and_records_opens_whole() {
    const ACCESS: u32 = 1;
    let scratch = unpack_rich(FORMAT_VERSION);
    let recording = scratch.path("unfolded");
    add_to_symbols(&recording);
    edit_frames::<Batch>(recording.join("samples"), |batch| {
        let timed_records = items(&mut items(batch)[1]);
        for timed in timed_records.iter_mut() {
            extend_record(&mut items(timed)[1], ACCESS);
        }
        timed_records.insert(0, Cbor::Array(vec![0.into(), unknown_record()]));
    });
    assert_reads_as_it_did(&scratch, &["unfolded"], "unfolded");
}

#[test]
fn a_new_recording_says_which_machine_it_is_from() {
    use memprof_trace::log::header::HeaderCopy;
    use memprof_trace::machine::{Architecture, BootId};

    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &["true"]));
    succeed(&mut scratch.bare(&["MEMPROF_OUTPUT=preloaded", "true"]));
    let page_bytes = succeed(&mut scratch.command(&["getconf", "PAGESIZE"]));
    let boot_id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap();

    for recording in ["recording", "preloaded"] {
        assert_eq!(scratch.report(&[recording])["complete"], true);
        let header = HeaderCopy::open(&scratch.path(recording).join("lifetimes")).unwrap();
        let machine = header.view().machine();
        assert_eq!(machine.page_size.bytes().to_string(), page_bytes.trim());
        assert_eq!(machine.architecture, Architecture::X86_64);
        assert_eq!(machine.boot_id, Some(BootId::parse(&boot_id).unwrap()));
    }
}
