//! Fuzzes the reading of a recording. Checksums would stop nearly every input at the door, so the
//! input goes inside a valid frame, or a valid chunk of the log.
#![no_main]

use memprof_profile::{LoadOptions, Profile};
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, SAMPLES};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::JoinedBatch;
use memprof_trace::log::codec::{EventCodec, RARE_ROOM};
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::{HEADER_WORDS, HeaderField, LogHeader, NewLog, Stage};
use memprof_trace::log::{CHUNK_BYTES, CHUNK_HEADER_BYTES, FIRST_CHUNK, chunk_label};
use memprof_trace::machine::Machine;
use memprof_trace::sample::Batch;
use memprof_trace::{ClockPoint, Pid, Ticks, Tid};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, input)) = input.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    if choice % 2 == 0 {
        write_folded(folder.path(), input);
    } else {
        write_unfolded(folder.path(), input);
    }
    let options = LoadOptions {
        saved_names_only: true,
        ..LoadOptions::default()
    };
    // Refusing the recording is as good as opening it. Only a panic or a hang is a fault.
    _ = Profile::load(&[Folder::open(folder.path()).unwrap()], &options);
});

fn write_folded(folder: &Path, input: &[u8]) {
    write_log(folder, Stage::Folded, &[]);
    let mut writer = FrameWriter::<JoinedBatch>::create(&folder.join(JOINED)).unwrap();
    writer.append_encoded(input).unwrap();
}

/// Takes the input as a batch of the kernel's records, if it starts with one, and then log events.
fn write_unfolded(folder: &Path, input: &[u8]) {
    let mut decoder = minicbor::Decoder::new(input);
    let (batch, events) = match decoder.decode() {
        Ok(batch) => (batch, &input[decoder.position()..]),
        Err(_) => (Batch::default(), input),
    };
    write_log(folder, Stage::Finished, events);
    let mut writer = FrameWriter::create(&folder.join(SAMPLES)).unwrap();
    writer.append(&batch).unwrap();
}

/// Writes a log of one chunk, in which a process starts and then logs `events`.
fn write_log(folder: &Path, stage: Stage, events: &[u8]) {
    let body = [&process_start(), events].concat();
    let used_bytes = (CHUNK_HEADER_BYTES + body.len()) as u64;
    let chunk_header = [chunk_label(1, 0), used_bytes].map(u64::to_le_bytes);
    let chunk = [chunk_header.as_flattened(), &body].concat();
    let chunk_offset = FIRST_CHUNK * CHUNK_BYTES as u64;

    let file = File::create(folder.join(LIFETIMES)).unwrap();
    file.write_all_at(header(stage).as_flattened(), 0).unwrap();
    file.write_all_at(&chunk, chunk_offset).unwrap();
    file.set_len(chunk_offset + CHUNK_BYTES as u64).unwrap();
}

fn header(stage: Stage) -> [[u8; 8]; HEADER_WORDS] {
    let words = [const { AtomicU64::new(0) }; HEADER_WORDS];
    let header = LogHeader(&words);
    header.initialise(&NewLog {
        bytes: 0,
        uses_tsc: false,
        now: ClockPoint::default(),
        min_size: 0,
        pid_namespace: 0,
        machine: Machine::default(),
    });
    header.set(HeaderField::NextChunk, FIRST_CHUNK + 1);
    header.set_stage(stage);
    words.map(|word| word.into_inner().to_le_bytes())
}

fn process_start() -> Vec<u8> {
    let writer = RareEvent::Writer {
        image: 1,
        tid: Tid(1),
    };
    let start = RareEvent::Start {
        pid: Pid(1),
        command: b"app",
    };
    let mut bytes = Vec::new();
    for event in [writer, start] {
        let mut room = [0; RARE_ROOM];
        let length = EventCodec::default().encode_rare(&mut room, Ticks(0), &event);
        bytes.extend(&room[..length.unwrap()]);
    }
    bytes
}
