//! A recording that is cut or corrupted opens as incomplete or is refused. It never panics, hangs or exhausts memory.

use crate::formats::{KINDS, unpack};
use memprof_profile::{LoadOptions, Profile};
use memprof_report::{Prediction, html, json};
use memprof_tests::*;
use memprof_trace::folder::Folder;
use memprof_trace::frames::{FrameReader, FrameWriter};
use memprof_trace::joined::JoinedRecord;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

fn open(folder: &Path) -> Result<Profile, String> {
    Folder::open(folder)
        .and_then(|folder| {
            Profile::load(
                &[folder],
                &LoadOptions {
                    saved_names_only: true,
                    ..LoadOptions::default()
                },
            )
        })
        .map_err(|error| error.to_string())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    files
}

/// Where a file has data: the log is mostly holes.
fn written_offsets(bytes: &[u8]) -> Vec<usize> {
    bytes
        .chunks(64)
        .enumerate()
        .filter(|(_, line)| line.iter().any(|&byte| byte != 0))
        .flat_map(|(index, line)| index * 64..index * 64 + line.len())
        .collect()
}

#[test]
fn a_file_cut_at_any_byte_is_incomplete_or_refused_by_name() {
    for kind in ["folded", "unfolded"] {
        let scratch = Scratch::default();
        let folder = unpack(&scratch, 1, kind);
        for path in files(&folder) {
            let (bytes, file) = (
                fs::read(&path).unwrap(),
                File::options().write(true).open(&path).unwrap(),
            );
            for length in written_offsets(&bytes)
                .into_iter()
                .chain([bytes.len() - 1])
                .rev()
            {
                file.set_len(length as u64).unwrap();
                match open(&folder) {
                    Ok(profile) => assert!(!profile.complete, "{path:?} cut at {length}"),
                    Err(message) => assert!(message.contains(path.to_str().unwrap()), "{message}"),
                }
            }
            fs::write(&path, bytes).unwrap();
        }
        assert!(open(&folder).unwrap().complete);
    }
}

/// Returns whether it opened.
fn render(folder: &Path) -> bool {
    let Ok(profile) = open(folder) else {
        return false;
    };
    let report = memprof_report::Report::new(&profile, &Default::default(), Prediction::Nodes(2));
    json::write(&report, &mut std::io::sink())
        .and(html::write(&report, &mut std::io::sink()))
        .is_ok()
}

fn peak_memory_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        << 10
}

#[test]
fn ten_thousand_mutated_recordings_do_no_harm() {
    let (mut random, mut opened) = (Random(1), 0);
    for kind in KINDS {
        let scratch = Scratch::default();
        let folder = unpack(&scratch, 1, kind);
        let read = |path: PathBuf| {
            fs::read(&path)
                .map(|bytes| {
                    (
                        File::options().write(true).open(path).unwrap(),
                        written_offsets(&bytes),
                        bytes,
                    )
                })
                .unwrap()
        };
        let files: Vec<_> = files(&folder).into_iter().map(read).collect();
        for _ in 0..if kind == "interrupted" { 200 } else { 4900 } {
            let (file, offsets, bytes) = &files[random.below(files.len())];
            let start = offsets[random.below(offsets.len())];
            let original = &bytes[start..bytes.len().min(start + 32)];
            let mut damaged = original.to_vec();
            random.damage(&mut damaged);
            file.write_all_at(&damaged, start as u64).unwrap();
            opened += usize::from(render(&folder));
            file.write_all_at(original, start as u64).unwrap();
        }
    }
    assert!(
        opened > 5000 && peak_memory_bytes() < 2 << 30,
        "{opened} opened, in {} bytes",
        peak_memory_bytes()
    );
}

#[test]
fn nonsense_behind_a_valid_checksum_does_no_harm() {
    let (scratch, mut random, mut opened) = (Scratch::default(), Random(2), 0);
    let folder = unpack(&scratch, 1, "folded");
    let mut reader = FrameReader::<Vec<JoinedRecord>>::open(&folder.join("joined"))
        .unwrap()
        .unwrap();
    let records: Vec<JoinedRecord> = std::iter::from_fn(|| reader.read().unwrap())
        .flatten()
        .collect();
    for _ in 0..2000 {
        let mut damaged = records.clone();
        for _ in 0..20 {
            let record = &mut damaged[random.below(records.len())];
            let mut bytes = postcard::to_stdvec(record).unwrap();
            random.damage(&mut bytes);
            *record = postcard::from_bytes(&bytes).unwrap_or(record.clone());
        }
        FrameWriter::overwrite(&folder.join("joined"))
            .unwrap()
            .append(&damaged)
            .unwrap();
        opened += usize::from(render(&folder));
    }
    assert_eq!(opened, 2000);
}

#[test]
fn a_newer_recording_is_refused_with_the_remedy() {
    let scratch = Scratch::default();
    File::options()
        .write(true)
        .open(unpack(&scratch, 1, "folded").join("lifetimes"))
        .unwrap()
        .write_all_at(&[200], 8)
        .unwrap();
    assert!(
        scratch
            .failure(scratch.memreport(&["folded"]), 1)
            .contains("format version 200, and this memprof reads up to")
    );
}
