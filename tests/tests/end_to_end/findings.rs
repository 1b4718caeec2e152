//! What findings say on machines that we do not have. The runs are synthetic.

use crate::cases::actions;
use memprof_synthetic::{
    FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario, SyntheticMachine,
    write_recording,
};
use memprof_tests::*;
use memprof_trace::NodeId;
use serde_json::{Value, json};

fn object(name: &str, heat: u32, used: ObjectUse, first_toucher: FirstToucher) -> ObjectSpec {
    ObjectSpec {
        name: name.into(),
        bytes: 64 << 20,
        heat,
        used,
        first_toucher,
        filled_with: None,
        write_share: 0.3,
    }
}

/// Returns an object that the threads of one node use, and that lies on another.
fn used_from_afar(name: &str, heat: u32, user: u16, home: u16) -> ObjectSpec {
    let used = ObjectUse::ByNode(NodeId(user));
    object(name, heat, used, FirstToucher::BoundTo(NodeId(home)))
}

/// Eight threads on four nodes. Nodes 0 and 1 are one socket, 2 and 3 another, and 4 is slow.
fn scenario(samples: u64, objects: Vec<ObjectSpec>) -> Scenario {
    let phase = |name: &str, work, samples| PhaseSpec {
        name: name.into(),
        work,
        samples,
    };
    Scenario {
        seed: 1,
        machine: SyntheticMachine {
            cpu_nodes: 4,
            nodes_in_a_socket: 2,
            cpus_in_a_node: 2,
            slow_nodes: 1,
            node_bytes: 64 << 30,
        },
        workers: 8,
        pinning: Pinning::InOrder,
        period_ns: 1_000_000,
        idle_threads: 0,
        objects,
        phases: vec![
            phase("fill", PhaseWork::SerialFill, samples / 100),
            phase("solve", PhaseWork::Parallel { stolen_share: 0.0 }, samples),
        ],
        waiting_share: 0.0,
        has_hardware_samples: false,
        records_faults: true,
    }
}

fn generated(scenario: &Scenario) -> Scratch {
    let scratch = Scratch::default();
    write_recording(scenario, &scratch.path("recording")).unwrap();
    scratch
}

fn report_of(scenario: &Scenario) -> JsonReport {
    generated(scenario).report(&["recording"])
}

#[track_caller]
fn finding_of<'a>(report: &'a JsonReport, pattern: &str) -> &'a Value {
    let mut findings = report.list("findings").iter();
    let found = findings.find(|finding| finding["pattern"] == pattern);
    found.unwrap_or_else(|| panic!("no {pattern} in {}", report["findings"]))
}

#[test]
fn an_object_on_another_socket_outranks_a_busier_one_next_door() {
    let objects = vec![
        used_from_afar("next_door", 300, 0, 1),
        used_from_afar("other_socket", 100, 0, 2),
    ];
    let report = report_of(&scenario(8000, objects));
    let far = report.named("make_other_socket");
    assert_above(
        report.samples_on("make_next_door"),
        2 * count(&far["samples"]),
    );

    assert_eq!(report.objects()[0]["id"], far["id"]);
    let first = &report["findings"][0];
    assert_eq!(first["objects"], json!([far["id"]]));
    let what_if = &first["what_if"];
    assert_above(number(&what_if["non_local_before"]), 0.95);
    assert_below(number(&what_if["non_local_after"]), 0.05);
    assert_below(
        (number(&what_if["share_of_all_non_local"]) - 0.25).abs(),
        0.05,
    );
}

#[test]
fn a_node_where_no_thread_runs_can_be_overloaded() {
    let bound = FirstToucher::BoundTo(NodeId(3));
    let mut scenario = scenario(
        4000,
        vec![object("table", 1, ObjectUse::SharedWrites, bound)],
    );
    // These two run on nodes 0 and 2.
    scenario.workers = 2;
    let report = report_of(&scenario);
    assert_contains(&finding_of(&report, "overloaded-node")["text"], "Node 3");
}

#[test]
fn too_few_samples_get_no_advice_and_a_length_that_is_enough() {
    let field = || {
        vec![object(
            "field",
            1,
            ObjectUse::Partitioned,
            FirstToucher::MainThread,
        )]
    };
    const FEW: u64 = 25;

    let scratch = generated(&scenario(FEW, field()));
    let short = scratch.report(&["recording"]);
    assert_eq!(short["findings"], json!([]));
    assert_eq!(
        short["undecided"]["objects"],
        json!([short.named("make_field")["id"]])
    );
    assert_lacks(&scratch.run_memreport(&["recording"]), "Nothing to fix");

    let times_longer = count(&short["undecided"]["times_longer"]);
    let long = report_of(&scenario(FEW * times_longer, field()));
    assert_eq!(long.named("make_field")["pattern"], "partitioned");
}

#[test]
fn cold_goes_by_accesses_for_each_byte_and_never_conflicts_with_other_advice() {
    let own_parts = |name, heat, bytes| ObjectSpec {
        bytes,
        ..object(name, heat, ObjectUse::Partitioned, FirstToucher::ItsUser)
    };
    let objects = vec![
        // Nearly all of this one's pages have no sample.
        own_parts("vast_and_busy", 1000, 2 << 30),
        own_parts("idle", 1, 1 << 30),
        ObjectSpec {
            bytes: 1 << 30,
            ..used_from_afar("quiet_but_far", 120, 0, 2)
        },
    ];
    let report = report_of(&scenario(20_000, objects));
    assert_eq!(
        finding_of(&report, "cold")["objects"],
        json!([report.named("make_idle")["id"]])
    );
    assert_eq!(
        actions(report.named("make_quiet_but_far")),
        ["bind", "migrate"]
    );
    assert!(actions(report.named("make_vast_and_busy")).is_empty());
}

#[test]
fn a_table_that_is_seldom_written_is_not_to_be_replicated() {
    let table = ObjectSpec {
        write_share: 0.01,
        ..object(
            "table",
            1,
            ObjectUse::SharedWrites,
            FirstToucher::MainThread,
        )
    };
    let report = report_of(&scenario(4000, vec![table]));
    assert_eq!(actions(report.named("make_table")), ["interleave"]);
}
