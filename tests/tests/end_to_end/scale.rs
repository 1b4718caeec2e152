//! The recorder's memory and disk must follow what is alive, and not what there has ever been. What
//! these loads cost in time is for `bench/run` to say.

use crate::on_request::{CHURNED_BYTES, OnRequest};
use memprof_recorder::LiveRecording;
use memprof_tests::*;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::log::header::{HeaderField, REUSABLE_CHUNKS};
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use std::time::Duration;

const MEGABYTE: u64 = 1_000_000;

fn profile_load(scratch: &Scratch, flags: &[&str], load: &[&str]) -> JsonReport {
    let report = scratch.profile(flags, &[&[program("loads").as_str()], load].concat());
    report.assert_complete();
    report
}

fn open_recording(scratch: &Scratch) -> LiveRecording {
    LiveRecording::open(&Folder::open(&scratch.path("recording")).unwrap()).unwrap()
}

#[test]
fn forks_share_their_parents_blocks() {
    let scratch = Scratch::default();
    profile_load(&scratch, &[], &["prefork", "2000000", "0"]);
    let alone_bytes = scratch.recorders_peak_bytes();

    let report = profile_load(&scratch, &[], &["prefork", "2000000", "64"]);
    assert_below(scratch.recorders_peak_bytes(), alone_bytes * 3 / 2);
    assert_eq!(report.named("hold_small_blocks")["allocations"], 2_000_000);
    assert_above(report.samples_on("make_table"), 50);

    let report = profile_load(&scratch, &[], &["fork-and-exec", "2000000", "100"]);
    assert_below(scratch.recorders_peak_bytes(), alone_bytes * 3 / 2);
    assert_eq!(report.named("hold_small_blocks")["allocations"], 2_000_000);
}

#[test]
fn ended_threads_are_folded_away_and_their_totals_stay_right() {
    const THREADS: u64 = 10_000;
    const SITES: u64 = 200;
    let scratch = Scratch::default();
    let load = [
        "thread-after-thread",
        &THREADS.to_string(),
        &SITES.to_string(),
    ];
    let report = profile_load(&scratch, &[], &load);
    assert_below(scratch.recorders_peak_bytes(), 100 * MEGABYTE);

    let at_each_site =
        |report: &JsonReport| report.sum("allocations", |object| object["bytes"] == THREADS * 40);
    assert_eq!(at_each_site(&report), THREADS * SITES);
    assert_eq!(report.named("make_reply")["allocations"], THREADS);
    assert_eq!(report.named("make_reply")["unfreed_bytes"], 0);
    assert_eq!(
        at_each_site(&scratch.report(&["--thread", "handler"])),
        THREADS * SITES
    );
    scratch
        .report(&["--thread", "1"])
        .assert_warns_of("summed by name");
}

#[test]
fn the_recorder_keeps_nothing_for_each_sample() {
    let scratch = Scratch::default();
    let mut peaks = Vec::new();
    for milliseconds in ["300", "2000"] {
        profile_load(&scratch, &["-F", "20000"], &["spin", milliseconds, "1"]);
        peaks.push(scratch.recorders_peak_bytes());
    }
    // Its own start varies by some megabytes. The extra samples would be 10 MB.
    assert_below(peaks[1], peaks[0] + 7 * MEGABYTE);
}

/// The folder is bound over the kernel's, so that the recorder asks for each page's node as it does
/// on a large machine. The kernel's answer is always node 0.
#[test]
fn on_made_up_nodes_unmaps_void_no_other_pages_answers() {
    let scratch = Scratch::default();
    for (node, cpus, distances) in [(0, "0", "10 21"), (1, "1-4095", "21 10")] {
        let memory = format!("Node {node} MemTotal: 8000000 kB\nNode {node} MemFree: 4000000 kB\n");
        scratch.write(&format!("nodes/node{node}/cpulist"), cpus);
        scratch.write(&format!("nodes/node{node}/distance"), distances);
        scratch.write(&format!("nodes/node{node}/meminfo"), memory);
    }
    let script = format!(
        "mount --bind nodes /sys/devices/system/node && \
         exec {} record -o recording {} unmap-while-reading 400 20000",
        built("memprof"),
        program("loads")
    );
    scratch.run(&["unshare", "--map-root-user", "--mount", "sh", "-c", &script]);

    let report = scratch.report(&[]);
    assert_eq!(report.list("nodes").len(), 2);
    assert_eq!(report.named("unmap_while_reading")["allocations"], 20_000);
    let table = report.named("make_table");
    let located = count(&table["local"]) + count(&table["remote"]);
    assert_above(located, 200);
    assert_eq!(located, count(&table["samples"]));
}

#[test]
fn a_long_log_leaves_the_program_its_address_space() {
    let scratch = Scratch::default();
    let command = [
        "prlimit",
        "--as=500000000",
        &program("loads"),
        "large-block-late",
        "10000000",
        "400",
    ];
    let report = scratch.profile(&["--no-fold"], &command);
    report.assert_complete();
    assert_eq!(report.sized(CHURNED_BYTES)["allocations"], 10_000_000);
}

#[test]
fn a_backlogs_disk_space_comes_back_even_from_far_into_the_log() {
    const PAIRS: u64 = 5_000_000;
    let scratch = Scratch::default();
    let mut program = OnRequest::recorded(&scratch, &[]);
    let recording = open_recording(&scratch);
    scratch.signal_recorders("STOP");
    program.churn(PAIRS);
    // This stands for the 3 GiB that a larger backlog would have filled.
    recording
        .header()
        .set(HeaderField::NextChunk, REUSABLE_CHUNKS);
    program.churn(PAIRS);
    assert_above(recording.shared_log().disk_bytes(), 130 * MEGABYTE);

    scratch.signal_recorders("CONT");
    wait_until("the space is back", || {
        recording.shared_log().disk_bytes() < 20 * MEGABYTE
    });
    program.churn(PAIRS);
    program.finish();
    assert_eq!(
        scratch.report(&[]).sized(CHURNED_BYTES)["allocations"],
        3 * PAIRS
    );
}

#[test]
fn a_program_that_outruns_the_recorder_stops_logging_small_blocks() {
    const PAIRS: u64 = 5_000_000;
    let scratch = Scratch::default();
    let mut program = OnRequest::recorded(&scratch, &[]);
    let recording = open_recording(&scratch);
    scratch.signal_recorders("STOP");
    program.churn(PAIRS);
    // Space that is taken at the log's far end stands for a larger backlog.
    let log = File::options()
        .write(true)
        .open(recording.folder().file(LIFETIMES));
    fallocate(log.unwrap(), FallocateFlags::KEEP_SIZE, 64 << 30, 2 << 30).unwrap();
    std::thread::sleep(Duration::from_secs(5));
    scratch.signal_recorders("CONT");
    wait_until("the recorder has asked", || {
        recording.header().get(HeaderField::RaisedMinSize) == 4096
    });

    program.churn(PAIRS);
    assert_contains(&program.finish(), "blocks under 4096 bytes were dropped");
    let report = scratch.report(&[]);
    report.assert_incomplete();
    assert_below(
        count(&report.sized(CHURNED_BYTES)["allocations"]),
        PAIRS + 20_000,
    );
    assert_eq!(report.named("make_reply")["unfreed_bytes"], 0);
    assert_eq!(report.named("make_table")["allocations"], 1);
}

#[test]
fn a_pools_objects_end_with_its_memory() {
    for is_mapped in ["0", "1"] {
        let report = profile_load(&Scratch::default(), &[], &["abandon-pool", is_mapped]);
        assert_above(report.samples_on("make_table"), 50);
        let pool = report.named("abandoned");
        assert_eq!(pool["samples"], 0);
        assert_eq!(pool["unfreed_bytes"], 0);
    }
}
