//! Plans and comparisons, checked against what the kernel tells the program itself.

use super::{Setting, share};
use memprof_tests::*;
use serde_json::Value;
use std::fs;

struct Pages(Value);

impl Pages {
    fn read(scratch: &Scratch) -> Pages {
        Pages(
            serde_json::from_str(&fs::read_to_string(scratch.path("pages.json")).unwrap()).unwrap(),
        )
    }

    fn share(&self, name: &str, node: usize) -> f64 {
        count(&self.0[name]["nodes"][node]) as f64
            / (0..3)
                .map(|node| count(&self.0[name]["nodes"][node]))
                .sum::<u64>() as f64
    }

    #[track_caller]
    fn assert_on(&self, expected: &[(&str, usize)]) {
        expected.iter().for_each(|&(name, node)| {
            assert!(
                self.share(name, node) > 0.97,
                "{name} is not on node {node}: {}",
                self.0
            )
        });
    }

    #[track_caller]
    fn assert_untouched(&self, name: &str) {
        assert!(
            self.share(name, 0) == 1.0 && self.0[name]["policy"] == 0,
            "{name}: {}",
            self.0
        );
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_plan_fixes_the_findings_and_nothing_else() {
    let (scratch, planned) = (Scratch::default(), program("planned"));
    let output = succeed(&mut scratch.memprof(&["record", "-o", "before", &planned]));
    let before = scratch.report(&[]);
    succeed(&mut scratch.memreport(&["--plan"]));
    let plan = fs::read_to_string(scratch.path("memprof-plan.toml")).unwrap();
    assert!(
        plan.contains("[[pin]]") && plan.contains("source"),
        "{plan}"
    );
    assert_eq!(
        succeed(&mut scratch.recording(&["--plan", "memprof-plan.toml"], &[&planned])),
        output
    );

    let after = scratch.report(&["--diff", "before", "recording"]);
    for (name, pattern) in [
        ("make_handed", "remote-after-allocation"),
        ("make_halves", "partitioned"),
        ("make_promoted", "slow-tier"),
    ] {
        let [then, now] = [&before, &after].map(|report| 1.0 - share(report.named(name), "local"));
        println!("{pattern}: {then:.3} not local, then {now:.3}");
        assert!(
            before.named(name)["pattern"] == pattern && then > 0.4 && now < 0.1,
            "{name}: {}\n{plan}",
            before.named(name)
        );
    }
    assert!(
        after["diff"]["objects"].as_array().unwrap()[..3]
            .iter()
            .all(|change| change["significant"] == true),
        "{}",
        after["diff"]
    );

    let recorded = Pages::read(&scratch);
    assert_eq!(
        succeed(&mut scratch.memprof(&["run", "--plan", "memprof-plan.toml", &planned])),
        output
    );
    for pages in [recorded, Pages::read(&scratch)] {
        pages.assert_on(&[
            ("handed", 1),
            ("promoted", 0),
            ("first_half", 0),
            ("second_half", 1),
        ]);
        pages.assert_untouched("bystander");
        println!("interleaved: {:.3} on node 1", pages.share("table", 1));
        assert!((pages.share("table", 1) - 0.5).abs() < 0.07, "{}", pages.0);
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_policy_follows_its_block_and_stays_off_the_others() {
    let scratch = Scratch::default();
    let plan = r#"version = 1
        place = [
            {sites = "make_handed", action = "bind", nodes = 2},
            {sites = "make_halves", action = "split", nodes = [1, 2]},
            {sites = "make_hot", action = "weighted-interleave", nodes = [1, 2], weights = [3, 1]},
            {sites = "make_cold", action = "local"},
        ]"#;
    fs::write(scratch.path("plan.toml"), plan).unwrap();
    succeed(&mut scratch.memprof(&["run", "--plan", "plan.toml", &program("planned"), "lives"]));
    let pages = Pages::read(&scratch);
    pages.assert_on(&[
        ("placed", 2),
        ("reallocated", 2),
        ("local", 0),
        ("remapped_start", 1),
        ("remapped_end", 2),
    ]);
    ["before", "after", "next_user", "left_behind"]
        .into_iter()
        .for_each(|name| pages.assert_untouched(name));
    assert!(
        (pages.share("striped", 1) - 0.75).abs() < 0.02,
        "{}",
        pages.0
    );

    fs::write(
        scratch.path("plan.toml"),
        "version = 1\n[[pin]]\nthreads = 0\nnodes = 2",
    )
    .unwrap();
    assert!(
        scratch
            .failure(
                scratch.memprof(&["run", "--plan", "plan.toml", "true"]),
                125
            )
            .contains("line 4: this machine has no node 2 with CPUs")
    );
}

#[test]
#[ignore = "needs the guest"]
fn only_the_hot_object_keeps_dram() {
    let (scratch, planned) = (Scratch::default(), program("planned"));
    succeed(&mut scratch.recording(&[], &[&planned, "tiers"]));
    assert!(
        scratch
            .failure(
                scratch.memreport(&["--plan", "--fast-capacity", "16MiB"]),
                0
            )
            .contains("are predicted to stay")
    );
    succeed(&mut scratch.memprof(&["run", "--plan", "memprof-plan.toml", &planned, "tiers"]));
    Pages::read(&scratch).assert_on(&[("hot", 0), ("cold", 2)]);
}

#[test]
#[ignore = "needs the guest"]
fn compare_shows_each_placements_shares() {
    let (scratch, _balancing) = (Scratch::default(), Setting::new("numa_balancing", "1"));
    fs::write(
        scratch.path("slow.toml"),
        "version = 1\nplace = [{sites = 'make_block', action = 'bind', nodes = 2}, {variable = 'table', action = 'bind', nodes = 2}]",
    )
    .unwrap();
    let compare = |arguments: &[&str]| {
        scratch.memprof(&[&["compare", "--runs", "1", "--warmup", "0"], arguments].concat())
    };
    let printed = succeed(&mut compare(&[
        "--json",
        "--html",
        "--plan",
        "slow.toml",
        &program("busy"),
        "0.3",
    ]));
    let result: Value = serde_json::from_str(&printed).unwrap();
    let placement = |name: &str| {
        result["placements"]
            .as_array()
            .unwrap()
            .iter()
            .find(|placement| placement["name"] == name)
            .unwrap()
    };
    for (name, place, expected) in [
        ("node-0", "local", 1.0),
        ("node-1", "local", 1.0),
        ("interleave", "remote", 0.5),
        ("remote", "remote", 1.0),
        ("tier-2", "tiered", 1.0),
        ("slow.toml", "tiered", 1.0),
        // Their thread is free to wander between the sockets.
        ("default", "tiered", 0.0),
        ("balancing-on", "tiered", 0.0),
        ("balancing-off", "tiered", 0.0),
    ] {
        let found = placement(name)["shares"][place]
            .as_f64()
            .unwrap_or(f64::NAN);
        println!("{name}: {found:.2} {place}");
        assert!((found - expected).abs() < 0.15, "{}", placement(name));
    }
    assert!(
        placement("remote")["verdict"]
            .as_str()
            .unwrap()
            .contains("too few runs")
            && scratch.path("memprof-compare.html").exists()
    );

    let failing = ["--only", "remote", "sh", "-c", "echo oops >&2; exit 3"];
    assert!(
        scratch
            .failure(compare(&failing), 1)
            .contains("saying `oops`; if that is success, pass --expect-exit 3")
    );
    succeed(&mut compare(
        &[&["--expect-exit", "3"], &failing[..]].concat(),
    ));
}

#[test]
#[ignore = "needs the guest"]
fn bandwidth_covers_every_pair_beside_the_firmware() {
    let printed = succeed(&mut Scratch::default().memprof(&[
        "bandwidth",
        "--json",
        "--size",
        "8MiB",
        "--duration",
        "10ms",
    ]));
    let pairs = serde_json::from_str::<Value>(&printed).unwrap()["pairs"]
        .as_array()
        .unwrap()
        .clone();
    let declared: Vec<_> = pairs
        .iter()
        .map(|pair| pair["firmware"]["read_latency_ns"].as_u64())
        .collect();
    assert_eq!(declared, [Some(90), None, Some(250), None, Some(90), None]);
    assert!(
        pairs
            .iter()
            .all(|pair| pair["bandwidth"][1]["threads"] == 2)
    );
}
