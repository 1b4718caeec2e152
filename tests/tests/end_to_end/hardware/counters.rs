//! These tests check which counters of memory traffic are chosen for each generation of server.

use super::pmus::Pmus;
use memprof_sampler::decode::CpuModel;
use memprof_sampler::event_specs::counters::{self, CounterHints, CounterPart};
use std::collections::BTreeMap;

const FIRST_AGENT_TYPE: u32 = 100;
const AGENTS: u32 = 56;
const WIDE_MASK: &str = "config:8-15,32-63";

const SAPPHIRE_RAPIDS: u32 = 0x8f;
const EMERALD_RAPIDS: u32 = 0xcf;
const GRANITE_RAPIDS: u32 = 0xad;

/// Adds a PMU that counts for a whole socket.
fn add_uncore(pmus: &Pmus, pmu: &str, umask_format: &str) {
    pmus.add(pmu, 20);
    pmus.set(pmu, "cpumask", "0,56");
    pmus.set(pmu, "format/event", "config:0-7");
    pmus.set(pmu, "format/umask", umask_format);
}

/// Returns a server with caching agents, and the uncore PMUs that are named.
fn server(generation: &str, uncore: &[&str]) -> Pmus {
    let pmus = Pmus::default();
    pmus.add("cpu", 4);
    pmus.set("cpu", "caps/pmu_name", generation);
    for agent in 0..AGENTS {
        let name = format!("uncore_cha_{agent}");
        add_uncore(&pmus, &name, WIDE_MASK);
        pmus.add(&name, FIRST_AGENT_TYPE + agent);
    }
    for pmu in uncore {
        add_uncore(&pmus, pmu, "config:8-15");
    }
    pmus
}

fn with_cxl_memory(model: u32) -> CounterHints {
    CounterHints {
        cpu: Some(CpuModel { family: 6, model }),
        has_slow_memory: true,
    }
}

fn parts(pmus: &Pmus, hints: CounterHints, counter: &str) -> Vec<CounterPart> {
    let mut parts = counters::available(&pmus.folder(), hints);
    parts.retain(|part| part.spec.name.starts_with(counter));
    parts
}

/// Returns the `config` of each event that is added up to give this counter.
fn configs(pmus: &Pmus, hints: CounterHints, counter: &str) -> Vec<u64> {
    let parts = parts(pmus, hints, counter);
    parts.iter().map(|part| part.spec.config[0]).collect()
}

#[test]
fn dram_counters_are_encoded_from_their_format_files() {
    let pmus = server("icelake", &["uncore_imc_0", "amd_umc_0"]);
    pmus.set(
        "uncore_imc_0",
        "events/cas_count_read",
        "event=0x04,umask=0x0f",
    );
    pmus.set("amd_umc_0", "format/rdwrmask", "config:8-9");

    let hints = with_cxl_memory(0x6a);
    assert_eq!(configs(&pmus, hints, "dram_read_bytes"), [0x10a, 0x0f04]);
    assert_eq!(configs(&pmus, hints, "dram_write_bytes"), [0x20a]);
    assert!(configs(&pmus, hints, "cxl").is_empty());
}

#[test]
fn granite_rapids_counts_both_subchannels_whatever_the_kernel_names() {
    let uncore = [
        "uncore_imc_0",
        "uncore_b2cmi_0",
        "uncore_cxlcm_0",
        "uncore_cxldp_0",
    ];
    let pmus = server("sapphire_rapids", &uncore);
    pmus.set(
        "uncore_imc_0",
        "events/cas_count_read",
        "event=0x05,umask=0xcf",
    );

    let hints = with_cxl_memory(GRANITE_RAPIDS);
    assert_eq!(configs(&pmus, hints, "dram_read_bytes"), [0xcf05, 0xcf06]);
    assert_eq!(configs(&pmus, hints, "dram_write_bytes"), [0xf005, 0xf006]);
    assert_eq!(configs(&pmus, hints, "cxl_read_bytes"), [0x1041]);
    assert_eq!(configs(&pmus, hints, "cxl_write_bytes"), [0x2002]);
}

#[test]
fn before_that_the_agents_count_cxl_reads_and_none_has_to_take_turns() {
    let pmus = server("sapphire_rapids", &["uncore_cxlcm_0", "uncore_cxldp_0"]);
    for (model, kinds, demand_reads) in [
        (SAPPHIRE_RAPIDS, 8, 0x10c8_1782_0000_0135),
        (EMERALD_RAPIDS, 11, 0x20c8_1682_0000_0135),
    ] {
        let hints = with_cxl_memory(model);
        let [writes] = &parts(&pmus, hints, "cxl_write_bytes")[..] else {
            panic!("there is one link");
        };
        assert_eq!((writes.spec.config[0], writes.scale), (0x1002, 32));

        let mut agents_by_kind: BTreeMap<u64, f64> = BTreeMap::new();
        for part in parts(&pmus, hints, "cxl_read_bytes") {
            *agents_by_kind.entry(part.spec.config[0]).or_default() += part.units;
        }
        assert_eq!(agents_by_kind.len(), kinds);
        assert!(agents_by_kind.contains_key(&demand_reads));
        assert!(
            agents_by_kind
                .values()
                .all(|agents| agents.round() == f64::from(AGENTS))
        );

        let all = parts(&pmus, hints, "cxl");
        for agent in FIRST_AGENT_TYPE..FIRST_AGENT_TYPE + AGENTS {
            let own = all.iter().filter(|part| part.spec.pmu_type == agent);
            let events: Vec<u8> = own.map(|part| part.spec.config[0] as u8).collect();
            assert!(events.len() <= 4, "{events:x?}");
            assert_eq!(events.iter().filter(|&&event| event == 0x36).count(), 1);
        }
    }
}

#[test]
fn a_kernel_with_no_pmu_for_the_links_counts_reads_if_there_is_slow_memory() {
    let pmus = server("sapphire_rapids", &[]);
    let hints = with_cxl_memory(SAPPHIRE_RAPIDS);
    assert!(!configs(&pmus, hints, "cxl_read_bytes").is_empty());
    assert!(configs(&pmus, hints, "cxl_write_bytes").is_empty());
    assert!(configs(&pmus, CounterHints::default(), "cxl").is_empty());

    for agent in 0..AGENTS {
        pmus.set(
            &format!("uncore_cha_{agent}"),
            "format/umask",
            "config:8-15,32-55",
        );
    }
    assert!(
        configs(&pmus, hints, "cxl").is_empty(),
        "the format is too narrow for the masks"
    );
}
