//! This test runs the PEBS source on the real kernel, with a made-up PMU whose events are really
//! the kernel's software events.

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
        assert_eq!(object["levels"]["other"], object["samples"]);
        assert!(object["latency"].is_null(), "{object}");
        assert!(object["stalled"].is_null(), "{object}");
    }
    for access in ["store", "load"] {
        let filtered = scratch.report(&["--access", access]);
        assert_above(filtered.samples("attributed"), 0);
    }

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
