//! These tests run the hardware sources on the real kernel, with made-up PMUs whose events are
//! really the kernel's software events.

use super::pmus::{MemoryEvents, Pmus};
use memprof_sampler::sys::process::user_id;
use memprof_tests::*;
use serde_json::Value;

/// `PERF_TYPE_SOFTWARE`.
const SOFTWARE_PMU_TYPE: u32 = 1;

fn stand_in_pmus() -> Pmus {
    let pmus = Pmus::default();
    // Loads are page faults, stores are minor faults, and their leader is the dummy event.
    let events = MemoryEvents {
        loads: "event=2,ldlat=3",
        stores: "event=5",
        auxiliary: Some("event=9"),
    };
    pmus.add_intel_core("cpu", SOFTWARE_PMU_TYPE, events);

    // Reads from DRAM are nanoseconds of the CPU's clock.
    pmus.add("uncore_imc_0", SOFTWARE_PMU_TYPE);
    pmus.set("uncore_imc_0", "cpumask", "0");
    pmus.set("uncore_imc_0", "format/event", "config:0-7");
    pmus.set("uncore_imc_0", "events/cas_count_read", "event=0");
    pmus
}

fn dram_counters(report: &JsonReport) -> Vec<&Value> {
    let Some(counters) = report["counters"].as_array() else {
        return Vec::new();
    };
    counters
        .iter()
        .filter(|counter| text(&counter["name"]).starts_with("dram"))
        .collect()
}

#[test]
fn the_hardware_path_runs_from_planning_to_report_on_the_real_kernel() {
    let scratch = Scratch::default();
    let pmus = stand_in_pmus();
    let mut record = scratch.recording(&["-F", "20000"], &[&program("busy"), "0.3"]);
    succeed(record.env("MEMPROF_PMU_DIR", pmus.folder()));

    let report = scratch.report(&[]);
    report.assert_complete();
    assert_eq!(report["source"], "pebs");
    assert_eq!(report["cost_unit"], "latency-cycles");
    for name in ["make_block", "table"] {
        let object = report.named(name);
        assert_above(count(&object["samples"]), 0);
        let stores = count(&object["stores"]["samples"]);
        assert_eq!(
            count(&object["levels"]["other"]) + stores,
            count(&object["samples"])
        );
        assert!(object["latency"].is_null(), "{object}");
        assert!(object["stalled"].is_null(), "{object}");
    }
    for access in ["store", "load"] {
        let filtered = scratch.report(&["--access", access]);
        assert_above(filtered.samples("attributed"), 0);
    }
    // The page's node is known here, but not whether a store reached it.
    assert_eq!(
        scratch
            .report(&["--access", "store"])
            .sum("local", |_| true),
        0
    );
    assert!(!report.warns_of("of the time"), "{}", report["warnings"]);

    // Only root may count for a whole socket.
    let counters = dram_counters(&report);
    if user_id() != 0 {
        assert!(counters.is_empty(), "{counters:?}");
        assert_contains(&report["method"], "Counters are absent");
        return;
    }
    assert_eq!(counters.len(), 1, "{counters:?}");
    // Each nanosecond counts as a read of one 64-byte line.
    let bytes_per_second = number(&counters[0]["per_second"][0][1]);
    assert_below((bytes_per_second / 64e9 - 1.0).abs(), 0.1);
}

#[test]
fn a_source_that_opens_and_is_useless_is_passed_over_with_the_reason() {
    // The clock's samples have no address, and the dummy event takes none.
    for (loads, reason) in [
        ("event=0", "no data addresses"),
        ("event=9", "takes no samples"),
    ] {
        let pmus = stand_in_pmus();
        pmus.set("cpu", "events/mem-loads", loads);
        let scratch = Scratch::default();
        let mut record = scratch.recording(&[], &[&program("busy"), "0.05"]);
        succeed(record.env("MEMPROF_PMU_DIR", pmus.folder()));

        let report = scratch.report(&[]);
        assert_eq!(report["source"], "timer");
        assert_contains(&report["method"], reason);
        let mut doctor = scratch.memprof(&["doctor"]);
        assert_contains(
            &succeed(doctor.env("MEMPROF_PMU_DIR", pmus.folder())),
            reason,
        );
    }
}

#[test]
fn cpus_that_cannot_sample_are_warned_of() {
    let pmus = stand_in_pmus();
    pmus.set("cpu", "cpus", "0");
    let mut doctor = Scratch::default().memprof(&["doctor"]);
    doctor
        .current_dir("/")
        .env("MEMPROF_PMU_DIR", pmus.folder());
    assert_contains(&succeed(&mut doctor), "of the CPUs cannot sample loads");
}

#[test]
fn only_the_first_rank_of_a_host_counts_for_its_sockets() {
    let pmus = stand_in_pmus();
    let scratch = Scratch::default();
    let mut record = scratch.recording(&[], &[&program("busy"), "0.05"]);
    record.env("MEMPROF_PMU_DIR", pmus.folder());
    succeed(record.env("PMI_RANK", "5").env("MPI_LOCALRANKID", "1"));
    assert_lacks(&scratch.recorders_log(), "dram_read_bytes");
}

#[test]
fn the_self_test_finds_a_stand_in_out_and_saves_what_can_be_replayed() {
    let pmus = stand_in_pmus();
    let scratch = Scratch::default();
    let mut doctor = scratch.memprof(&["doctor", "--self-test", "--save", "saved.json"]);
    let output = doctor
        .env("MEMPROF_PMU_DIR", pmus.folder())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(status::FAILURE));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_contains(&printed, "FAIL  random reads served by memory");
    if user_id() == 0 {
        assert_contains(&printed, "FAIL  the memory controllers counted");
    }

    let saved = scratch.read("saved.json");
    assert_lacks(&saved, scratch.path("").to_str().unwrap());
    let saved = parse_json(&saved);
    assert_eq!(saved["pmus"]["cpu/events/mem-stores"], "event=5");
    let of_timer = list(&saved["sources"]["timer"]["Ok"]["trials"][0]["samples"]);
    assert_above(of_timer.len(), 50);

    let replayed = scratch
        .memprof(&["doctor", "--replay", "saved.json"])
        .output()
        .unwrap();
    let printed = String::from_utf8(replayed.stdout).unwrap();
    assert_contains(
        &printed,
        "pass  pebs: the events that opened there are still chosen",
    );
    assert_contains(
        &printed,
        "FAIL  pebs: loads from local memory have their addresses: 0",
    );
}
