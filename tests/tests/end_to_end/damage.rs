//! A recording that is cut or corrupted opens as incomplete, or is refused. Reading it never
//! panics, hangs or exhausts memory.

use crate::formats::{SMALL_RECORDINGS, unpack, unpack_rich};
use memprof_profile::{Filter, LoadOptions, Profile};
use memprof_report::{HugePageSetting, ImaginedMachine, Prediction, Report, html, json};
use memprof_tests::*;
use memprof_trace::FORMAT_VERSION;
use memprof_trace::folder::{Folder, RECORDER_LOG};
use memprof_trace::frames::{FrameReader, FrameValue, FrameWriter};
use memprof_trace::joined::{JoinedBatch, JoinedRecord};
use memprof_trace::snapshot::Snapshot;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Each of a recording's files states its version here.
const VERSION_OFFSET: u64 = 8;

/// One of a recording's files, open for damaging.
struct Victim {
    path: PathBuf,
    file: File,
    original: Vec<u8>,
    /// The offsets at which it has data. The log is mostly holes.
    written: Vec<usize>,
}

impl Victim {
    fn open(path: PathBuf) -> Victim {
        const LINE_BYTES: usize = 64;
        let original = fs::read(&path).unwrap();
        let mut written = Vec::new();
        for (index, line) in original.chunks(LINE_BYTES).enumerate() {
            if line.iter().any(|&byte| byte != 0) {
                written.extend(index * LINE_BYTES..index * LINE_BYTES + line.len());
            }
        }
        Victim {
            file: File::options().write(true).open(&path).unwrap(),
            path,
            original,
            written,
        }
    }

    /// Returns the files that a reader uses, in a fixed order.
    fn all_in(recording: &Path) -> Vec<Victim> {
        let entries = fs::read_dir(recording).unwrap();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| !path.ends_with(RECORDER_LOG));
        paths.sort();
        paths.into_iter().map(Victim::open).collect()
    }
}

fn open(recording: &Path) -> Result<Profile, String> {
    let options = LoadOptions {
        saved_names_only: true,
        ..LoadOptions::default()
    };
    Folder::open(recording)
        .and_then(|folder| Profile::load(&[folder], &options))
        .map_err(|error| error.to_string())
}

/// Analyses a recording and writes two reports of it. Returns whether it opened.
fn render(recording: &Path) -> bool {
    let Ok(profile) = open(recording) else {
        return false;
    };
    let machine = ImaginedMachine {
        nodes: 2,
        huge_pages: HugePageSetting::Always,
    };
    let report = Report::new(&profile, &Filter::default(), Prediction::For(machine));
    json::write(&report, &mut std::io::sink()).unwrap();
    html::write(&report, html::SourceText::Saved, &mut std::io::sink()).unwrap();
    true
}

/// Makes a folded and an unfolded recording in today's format that are small enough to cut at
/// every byte.
fn small_new_recordings() -> Scratch {
    let scratch = Scratch::default();
    let busy = program("busy");
    for (name, flags) in [("folded", &[][..]), ("unfolded", &["--no-fold"])] {
        let record = ["record", "--quiet", "--faults", "off", "-o", name];
        succeed(scratch.memprof(&record).args(flags).args([&busy, "0.02"]));
    }
    scratch
}

fn cut_at_every_byte(recording: &Path) {
    for victim in Victim::all_in(recording) {
        let path = &victim.path;
        let lengths = victim.written.iter().copied();
        for length in lengths.chain([victim.original.len() - 1]).rev() {
            victim.file.set_len(length as u64).unwrap();
            match open(recording) {
                Ok(profile) => assert!(!profile.complete, "{path:?} cut at {length}"),
                Err(message) => assert!(message.contains(path.to_str().unwrap()), "{message}"),
            }
        }
        fs::write(path, &victim.original).unwrap();
    }
    assert!(open(recording).unwrap().complete);
}

#[test]
fn a_file_cut_at_any_byte_is_incomplete_or_refused_by_name() {
    for scratch in [unpack("version-1"), small_new_recordings()] {
        cut_at_every_byte(&scratch.path("folded"));
        cut_at_every_byte(&scratch.path("unfolded"));
    }
}

/// Damages a few bytes of the recording, one place at a time. Returns how often it still opened.
fn mutate(recording: &Path, rounds: usize, random: &mut Random) -> usize {
    const REACH: usize = 32;
    let victims = Victim::all_in(recording);
    let mut opened = 0;
    for _ in 0..rounds {
        let victim = &victims[random.below(victims.len())];
        let start = victim.written[random.below(victim.written.len())];
        let original = &victim.original[start..victim.original.len().min(start + REACH)];
        let mut damaged = original.to_vec();
        random.damage(&mut damaged);

        victim.file.write_all_at(&damaged, start as u64).unwrap();
        opened += usize::from(render(recording));
        victim.file.write_all_at(original, start as u64).unwrap();
    }
    opened
}

fn peak_memory_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    let kibibytes: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kibibytes << 10
}

#[test]
fn ten_thousand_mutated_recordings_do_no_harm() {
    let scratch = unpack("version-1");
    let mut random = Random(1);
    let mut opened = 0;
    for name in SMALL_RECORDINGS {
        // The interrupted one has a long log, and is slow to open.
        let rounds = if name == "interrupted" { 200 } else { 4900 };
        opened += mutate(&scratch.path(name), rounds, &mut random);
    }
    assert!(opened > 5000, "{opened} opened");
    assert!(peak_memory_bytes() < 2 << 30, "{}", peak_memory_bytes());
}

#[test]
fn mutated_recordings_of_todays_format_do_no_harm() {
    let scratch = unpack_rich(FORMAT_VERSION);
    let mut random = Random(3);
    let mut opened = 0;
    for name in ["multi-node", "signal", "unfolded", "lifetimes-only"] {
        opened += mutate(&scratch.path(name), 250, &mut random);
    }
    assert!(opened > 500, "{opened} opened");
    assert!(peak_memory_bytes() < 2 << 30, "{}", peak_memory_bytes());
}

/// Damages a value's stored form, and takes the result if it still decodes.
fn garble<T>(value: &mut T, random: &mut Random)
where
    T: minicbor::Encode<()> + for<'a> minicbor::Decode<'a, ()>,
{
    let mut bytes = minicbor::to_vec(&*value).unwrap();
    random.damage(&mut bytes);
    if let Ok(garbled) = minicbor::decode(&bytes) {
        *value = garbled;
    }
}

#[test]
fn nonsense_behind_a_valid_checksum_does_no_harm() {
    let scratch = unpack("version-1");
    let recording = scratch.path("folded");
    let path = recording.join("joined");
    let mut reader = FrameReader::<JoinedBatch>::open(&path).unwrap().unwrap();
    let batches = std::iter::from_fn(|| reader.read().unwrap());
    let original: Vec<JoinedRecord> = batches.flat_map(|batch| batch.records).collect();

    let mut random = Random(2);
    for _ in 0..2000 {
        let mut records = original.clone();
        // Most damage breaks the encoding, so it takes this many tries to change about twenty.
        for _ in 0..100 {
            garble(&mut records[random.below(original.len())], &mut random);
        }
        assert!(records != original);
        let mut writer = FrameWriter::create(&path).unwrap();
        writer.append(&JoinedBatch { records }).unwrap();
        assert!(render(&recording));
    }
}

/// Damages the contents of a frame of format 1, and takes the result if it still decodes.
fn garble_version_1(frame: &mut Vec<u8>, random: &mut Random) {
    let mut garbled = frame.clone();
    random.damage(&mut garbled);
    if JoinedBatch::from_version_1(&garbled).is_some() {
        *frame = garbled;
    }
}

#[test]
fn nonsense_in_format_1_behind_a_valid_checksum_does_no_harm() {
    let scratch = unpack("version-1");
    let recording = scratch.path("folded");
    let path = recording.join("joined");
    let mut reader = FrameReader::<JoinedBatch>::open(&path).unwrap().unwrap();
    let original: Vec<Vec<u8>> = std::iter::from_fn(|| reader.read_encoded().unwrap()).collect();

    let mut random = Random(5);
    for _ in 0..2000 {
        let mut frames = original.clone();
        for _ in 0..40 {
            garble_version_1(&mut frames[random.below(original.len())], &mut random);
        }
        assert!(frames != original);

        let mut writer = FrameWriter::<JoinedBatch>::create(&path).unwrap();
        for frame in &frames {
            writer.append_encoded(frame).unwrap();
        }
        writer.file().write_all_at(&[1], VERSION_OFFSET).unwrap();
        assert!(render(&recording));
    }
}

#[test]
fn nonsense_in_a_checkpoint_does_no_harm() {
    let scratch = unpack_rich(FORMAT_VERSION);
    let recording = scratch.path("interrupted-multi-node");
    let paths = ["checkpoint.0", "checkpoint.1"].map(|name| recording.join(name));
    let snapshots = paths
        .iter()
        .filter_map(|path| Snapshot::read(path).unwrap());
    let original = snapshots
        .max_by_key(|snapshot| snapshot.clock.time)
        .unwrap();

    let mut random = Random(4);
    for _ in 0..100 {
        let mut snapshot = original.clone();
        for _ in 0..200 {
            garble(&mut snapshot.live, &mut random);
        }
        assert_ne!(snapshot, original);
        for path in &paths {
            snapshot.write(path).unwrap();
        }
        assert!(render(&recording));
    }
    assert!(peak_memory_bytes() < 2 << 30, "{}", peak_memory_bytes());
}

#[test]
fn a_newer_recording_is_refused_with_the_remedy() {
    let scratch = unpack("version-1");
    let log = Victim::open(scratch.path("folded/lifetimes"));
    log.file.write_all_at(&[200], VERSION_OFFSET).unwrap();
    let complaint = stderr_of(scratch.memreport(&["folded"]), 1);
    assert!(complaint.contains("format version 200, and this memprof reads up to"));
}
