//! These tests replay files of `memprof doctor --self-test --save`.

use crate::perf_data::{self, FAR_START, FROM_REMOTE_DRAM, MISC_USER, RECORD_SAMPLE};
use memprof_sampler::decode::field::{ADDR, DATA_SRC, WEIGHT};
use memprof_tests::*;
use serde_json::{Value, json};

const FROM_LOCAL_DRAM: u64 = 0x11a68201042;
const STORE_IN_L1: u64 = 0x1e05080144;

fn trial(accesses: &str, cycles: u64, source: u64) -> Value {
    let body = perf_data::words(&[FAR_START, cycles, source]);
    let record = perf_data::record(RECORD_SAMPLE, MISC_USER, &body);
    let sample = json!({
        "is_of_stores": accesses == "stores",
        "sample_type": ADDR | WEIGHT | DATA_SRC,
        "sample_regs_user": 0,
        "record": record.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
    });
    json!({
        "accesses": accesses,
        "addresses": {"start": FAR_START, "end": FAR_START + 8},
        "samples": vec![sample; 20],
    })
}

/// Returns a synthetic file from a two-socket Skylake, whose remote loads take so many cycles.
fn saved(remote_cycles: u64) -> Value {
    json!({
        "evidence": 1,
        "kernel": [6, 1],
        "cpu": [6, 85],
        "pmus": {
            "cpu/type": "4",
            "cpu/format/event": "config:0-7",
            "cpu/format/umask": "config:8-15",
            "cpu/events/mem-loads": "event=0xcd,umask=0x1",
        },
        "sources": {"pebs": {"Ok": {
            "events": [[4, [0x1cd, 0, 0]]],
            "trials": [
                trial("local_loads", 250, FROM_LOCAL_DRAM),
                trial("remote_loads", remote_cycles, FROM_REMOTE_DRAM),
                trial("stores", 0, STORE_IN_L1),
            ],
        }}},
    })
}

#[test]
fn a_synthetic_file_passes_unless_its_remote_loads_are_no_slower() {
    let scratch = Scratch::default();
    scratch.write("good.json", saved(400).to_string());
    let printed = scratch.run_memprof(&["doctor", "--replay", "good.json"]);
    assert_eq!(printed.matches("  pass  ").count(), 8, "{printed}");

    scratch.write("bad.json", saved(200).to_string());
    let replay = scratch.memprof(&["doctor", "--replay", "bad.json"]);
    assert_fails(replay, status::FAILURE, "the self-test failed");
}

#[test]
fn a_file_cannot_have_anything_written_outside_the_temporary_folder() {
    let scratch = Scratch::default();
    let mut file = saved(400);
    file["pmus"][scratch.path("outside").to_str().unwrap()] = "text".into();
    scratch.write("odd.json", file.to_string());
    let replay = scratch.memprof(&["doctor", "--replay", "odd.json"]);
    assert_fails(replay, status::FAILURE, "the file is damaged");
    assert!(!scratch.has("outside"));
}
