//! These tests check that the stores that a CPU samples are never added up with its loads. The
//! samples are synthetic, in the proportions of a real Skylake's.

use crate::perf_data::{
    self, FAR_START, FROM_L1, FROM_REMOTE_DRAM, MISC_USER, RECORD_SAMPLE, TASK,
};
use memprof_sampler::decode::field::PERIOD;
use memprof_tests::*;

const LOADS: u64 = 3000;
const STORES: u64 = 1800;
const LOAD_PERIOD: u64 = 50;
const STORE_PERIOD: u64 = 100_000;
const LOAD_CYCLES: u64 = 400;

/// From Haswell to Ice Lake, this is all that is said of a store that missed the L1 cache.
const STORE_PAST_L1: u64 = 0x1e05080184;
/// Later CPUs say what served a store, and how long it took.
const STORE_TO_LOCAL_DRAM: u64 = 0x11a68201044;

/// A third of the loads are remote, and the rest hit the L1 cache.
fn import_with_stores(store_source: u64, store_cycles: u64) -> Scratch {
    let mut file = perf_data::start_of_file(perf_data::IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE | PERIOD);
    for index in 0..LOADS + STORES {
        let [period, cycles, source] = match index {
            LOADS.. => [STORE_PERIOD, store_cycles, store_source],
            _ if index % 3 == 0 => [LOAD_PERIOD, LOAD_CYCLES, FROM_REMOTE_DRAM],
            _ => [LOAD_PERIOD, 40, FROM_L1],
        };
        let time = 1 + index * 7919 % (LOADS + STORES) * 200_000;
        let address = FAR_START + index * 50_000;
        let cpu = 0;
        let body = perf_data::words(&[0x1000, TASK, time, address, cpu, period, cycles, source]);
        file.extend(perf_data::record(RECORD_SAMPLE, MISC_USER, &body));
    }
    let scratch = Scratch::default();
    scratch.write("perf.data", file);
    scratch.run_memprof(&["import", "-o", "recording"]);
    scratch
}

#[test]
fn shares_latency_and_cost_are_of_the_loads_alone() {
    let scratch = import_with_stores(STORE_TO_LOCAL_DRAM, 900);
    let report = scratch.report(&[]);
    assert_eq!(report["samples"]["measured"], "loads");

    let far = report.named("far");
    assert_eq!(far["local"], 0);
    assert_eq!(far["remote"], LOADS / 3);
    assert_eq!(far["levels"]["local_dram"], 0);
    assert_eq!(far["latency"]["max"], LOAD_CYCLES);
    assert_eq!(far["cost"], LOADS / 3 * LOAD_PERIOD * LOAD_CYCLES);
    assert_eq!(far["pattern"], "remote-after-allocation");
    assert!(far["write_share"].is_null(), "{far}");
    assert_eq!(far["stores"]["levels"]["local_dram"], STORES);
    assert_eq!(far["stores"]["latency"]["p50"], 900);

    let story = scratch.run_memreport(&["--object", "far"]);
    assert_contains(&story, "3,000 loads: 33% remote and 67% cached");
    assert_contains(&story, "latency of stores in cycles: median 900");

    let of_stores = scratch.report(&["--access", "store"]);
    assert_eq!(of_stores["samples"]["measured"], "stores");
    assert_eq!(of_stores.named("far")["local"], STORES);
}

#[test]
fn a_store_that_only_missed_the_first_cache_is_no_access_to_memory() {
    let scratch = import_with_stores(STORE_PAST_L1, 0);
    let profile = scratch.load("recording");
    assert_eq!(profile.total.periods_in_memory, LOADS / 3 * LOAD_PERIOD);
}
