//! Checksums would stop nearly every input at the door, so the input goes inside a valid frame or chunk.
#![no_main]

use memprof_profile::{LoadOptions, Profile};
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, SAMPLES};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::codec::{EventCodec, RARE_ROOM};
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::{HEADER_WORDS, HeaderField, LogHeader, NewLog, Stage};
use memprof_trace::log::{CHUNK_BYTES, CHUNK_HEADER_BYTES, FIRST_CHUNK, chunk_label};
use memprof_trace::sample::Batch;
use memprof_trace::{Pid, Ticks, Tid};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;

fn write_log(path: &Path, stage: Stage, events: &[u8]) {
    let words = [const { AtomicU64::new(0) }; HEADER_WORDS];
    let header = LogHeader(&words);
    header.initialise(&NewLog {
        bytes: 0,
        uses_tsc: false,
        now: Default::default(),
        min_size: 0,
        pid_namespace: 0,
        machine: memprof_trace::machine::Machine::default(),
    });
    header.set(HeaderField::NextChunk, FIRST_CHUNK + 1);
    header.set_stage(stage);
    let mut body = Vec::new();
    for event in [
        RareEvent::Writer {
            image: 1,
            tid: Tid(1),
        },
        RareEvent::Start {
            pid: Pid(1),
            command: b"app",
        },
    ] {
        let mut room = [0; RARE_ROOM];
        let length = EventCodec::default()
            .encode_rare(&mut room, Ticks(0), &event)
            .unwrap();
        body.extend(&room[..length]);
    }
    body.extend(events);
    let chunk_header =
        [chunk_label(1, 0), (CHUNK_HEADER_BYTES + body.len()) as u64].map(u64::to_le_bytes);
    let (file, chunk) = (
        std::fs::File::create(path).unwrap(),
        FIRST_CHUNK * CHUNK_BYTES as u64,
    );
    file.write_all_at(
        words
            .map(|word| word.into_inner().to_le_bytes())
            .as_flattened(),
        0,
    )
    .unwrap();
    file.write_all_at(&[chunk_header.as_flattened(), &body].concat(), chunk)
        .unwrap();
    file.set_len(chunk + CHUNK_BYTES as u64).unwrap();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (Some((choice, bytes)), folder) = (bytes.split_first(), tempfile::tempdir().unwrap())
    else {
        return;
    };
    let file = |name| folder.path().join(name);
    if choice % 2 == 0 {
        let Ok(records) = postcard::from_bytes::<Vec<JoinedRecord>>(bytes) else {
            return;
        };
        write_log(&file(LIFETIMES), Stage::Folded, &[]);
        FrameWriter::create(&file(JOINED))
            .unwrap()
            .append(&records)
            .unwrap();
    } else {
        let (batch, events) =
            postcard::take_from_bytes::<Batch>(bytes).unwrap_or((Batch::default(), bytes));
        write_log(&file(LIFETIMES), Stage::Finished, events);
        FrameWriter::create(&file(SAMPLES))
            .unwrap()
            .append(&batch)
            .unwrap();
    }
    _ = Profile::load(
        &[Folder::open(folder.path()).unwrap()],
        &LoadOptions {
            saved_names_only: true,
            ..LoadOptions::default()
        },
    );
});
