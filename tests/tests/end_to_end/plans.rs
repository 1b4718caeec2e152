//! Plans, diffs and measurements, as far as one node can show them. `guest/plans.rs` has the rest.

use memprof_tests::*;
use serde_json::Value;
use std::fs;
use std::process::Command;

fn run(scratch: &Scratch, plan: impl AsRef<[u8]>, program: &[&str]) -> Command {
    fs::write(scratch.path("plan.toml"), plan).unwrap();
    scratch.memprof(&[&["run", "--plan", "plan.toml", "--"], program].concat())
}

fn rule(lines: &str) -> String {
    format!("version = 1\n[[place]]\n{lines}\n")
}

#[test]
fn plans_of_every_version_apply() {
    for version in 1..=memprof_plan::PLAN_VERSION {
        let (scratch, plan) = (
            Scratch::default(),
            fs::read(root().join(format!("tests/recordings/plan-{version}.toml"))).unwrap(),
        );
        let said = scratch.failure(run(&scratch, plan, &[&program("planned"), "lives"]), 0);
        assert_eq!(
            (
                said.matches(": placed ").count(),
                said.matches("pinned 1 thread").count(),
                said.lines().count()
            ),
            (7, 1, 8),
            "{said}"
        );
    }
}

#[test]
fn a_wrong_plan_is_refused_with_its_line_before_the_program_starts() {
    let scratch = Scratch::default();
    for (plan, line, words) in [
        (rule("sites = [\"f\"\naction = \"local\""), 4, "expected"),
        (
            rule("sites = \"f\"\naction = \"local\"\nnodez = 1"),
            5,
            "unknown key `nodez`",
        ),
        (
            rule("sites = \"f\"\naction = \"bind\"\nnodes = [0, 77]"),
            5,
            "no node 77 with memory; choose from 0",
        ),
        (
            rule("sites = \"f\"\naction = \"replicate\""),
            4,
            "use one of bind",
        ),
        (rule("sites = \"f\"\naction = \"bind\""), 4, "needs nodes"),
        (
            rule("sites = \"std::vector<int>\"\naction = \"local\""),
            3,
            "stay mangled",
        ),
        (
            rule("sites = \"f\"\nmin_size = 64\naction = \"local\""),
            4,
            "too small to place",
        ),
        (
            rule("sites = \"f\"\naction = \"split\"\nnodes = [0, 0]\nweights = [1]"),
            6,
            "one weight",
        ),
        (
            rule("action = \"local\""),
            2,
            "either `sites` or `variable`",
        ),
        ("version = 9\nfuture = true".into(), 1, "upgrade memprof"),
        (String::new(), 1, "no version"),
    ] {
        let running = run(&scratch, &plan, &["touch", "started"]);
        for command in [
            running,
            scratch.recording(&["--plan", "plan.toml"], &["touch", "started"]),
        ] {
            let complaint = scratch.failure(command, 125);
            assert!(
                complaint.contains(&format!("plan.toml, line {line}: "))
                    && complaint.contains(words),
                "{complaint}"
            );
        }
    }
    assert!(!scratch.path("started").exists() && !scratch.path("recording").exists());
    assert!(
        scratch
            .failure(scratch.bare(&["MEMPROF_PLAN=plan.toml", "true"]), 0)
            .contains("no plan is applied")
    );
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::default();
    let clean = rule("sites = [\"make_hot\"]\nmin_size = \"4MiB\"\naction = \"bind\"\nnodes = [0]");
    let outcome =
        |plan: &[u8]| scratch.failure(run(&scratch, plan, &[&program("planned"), "lives"]), 0);
    let expected = outcome(clean.as_bytes());
    assert!(
        expected.contains("line 2: placed 16.0 MiB in 1 block"),
        "{expected}"
    );
    for variant in [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        clean
            .replace("4MiB", "4 mib")
            .replace("bind", "Bind")
            .replace("[0]", "\"0\"")
            .into_bytes(),
    ] {
        assert_eq!(outcome(&variant), expected);
    }
}

#[test]
fn rules_that_fall_short_are_reported_and_the_program_runs_on() {
    let (scratch, planned) = (Scratch::default(), program("planned"));
    let plan = rule(
        "sites = \"absent\"\naction = \"local\"\n[[place]]\nvariable = \"handed\"\naction = \"local\"\n[[place]]\nsites = \"make_hot\"\naction = \"local\"",
    );
    let said = scratch.failure(
        run(
            &scratch,
            plan,
            &[
                "sh",
                "-c",
                &format!("{} mbind 1 {planned} lives && exit 7", program("refusing")),
            ],
        ),
        7,
    );
    for words in [
        "line 2: matched nothing",
        "line 5: too small to place",
        "line 8: the kernel refused 1 block",
    ] {
        assert!(said.contains(words), "{said}");
    }
    assert!(
        scratch
            .profile(&["--plan", "plan.toml"], &[&planned, "lives"])
            .warns_of("line 2: matched nothing")
    );
    assert!(!scratch.path("recording/plan").exists());
    assert!(
        scratch
            .failure(run(&scratch, "version = 1", &["./absent"]), 127)
            .contains("cannot run")
    );
}

#[test]
fn hazards_run_unharmed_under_a_plan() {
    let scratch = Scratch::default();
    let plan = rule(
        "sites = [\"main\", \"start_thread\"]\naction = \"split\"\nnodes = [0, 0]\n[[pin]]\nthreads = \"0-9\"\nnodes = 0",
    );
    for name in [
        "entry_points",
        "address_reuse",
        "fork_with_threads",
        "short_threads",
        "spawning",
        "exceptions",
        "signal_in_hook",
        "linked_jemalloc",
        "loader_lock",
    ] {
        let path = program(&format!("hazards/{name}"));
        let [placed, alone] = [run(&scratch, &plan, &[&path]), scratch.command(&[&path])]
            .map(|mut command| command.env("HAZARD_BRIEF", "1").output().unwrap());
        assert_eq!(
            (placed.status, placed.stdout),
            (alone.status, alone.stdout),
            "{name}"
        );
    }
}

#[test]
fn a_plan_yields_to_the_program_and_loses_none_of_its_data() {
    let (scratch, hazard) = (Scratch::default(), program("hazards/placed_blocks"));
    succeed(&mut scratch.command(&[&hazard]));
    for action in [
        "action = 'bind'\nnodes = 0",
        "action = 'split'\nnodes = [0, 0]",
    ] {
        let plan = rule(&format!(
            "sites = 'planned'\n{action}\n[[pin]]\nthreads = 0\nnodes = 0"
        ));
        assert!(
            scratch
                .failure(run(&scratch, plan, &[&hazard, "planned"]), 0)
                .contains("too many were alive at once")
        );
    }
}

#[test]
fn a_plan_and_a_diff_survive_a_rebuild() {
    let scratch = Scratch::default();
    let source = fs::read_to_string(root().join("examples/shared_array.c")).unwrap();
    let build = |source: &str| {
        fs::write(scratch.path("app.c"), source).unwrap();
        succeed(
            scratch
                .command(&["cc", "-O2", "-g", "-pthread", "app.c", "-o", "app", "-I"])
                .arg(root().join("examples")),
        );
    };
    build(&source);
    succeed(&mut scratch.memprof(&["record", "-o", "before", "./app"]));
    succeed(&mut scratch.memreport(&["--plan"]));
    assert!(
        !fs::read_to_string(scratch.path("memprof-plan.toml"))
            .unwrap()
            .contains("[[place]]"),
        "a prediction must be asked for"
    );
    assert!(
        scratch
            .failure(scratch.memreport(&["--plan", "--predict", "2"]), 0)
            .contains("rests on a prediction")
    );
    let plan = fs::read_to_string(scratch.path("memprof-plan.toml")).unwrap();
    assert!(
        plan.contains("action = \"interleave\"\nnodes = [0, 1]"),
        "{plan}"
    );

    assert!(
        scratch.path("memprof-plan.toml.1").exists(),
        "the earlier plan is kept"
    );

    build(&source.replacen(
        "\n\n",
        "\n\n__attribute__((hot)) int added(int n) { return printf(\"%d\", n); }\n\n",
        1,
    ));
    assert!(
        scratch
            .failure(run(&scratch, plan.replace("[0, 1]", "[0]"), &["./app"]), 0)
            .contains("placed")
    );

    succeed(&mut scratch.recording(&[], &["./app", "--fixed"]));
    let report = scratch.report(&["--diff", "before", "recording"]);
    let change = report["diff"]["objects"]
        .as_array()
        .unwrap()
        .iter()
        .find(|change| change["name"] == report.named("read_points")["name"])
        .unwrap();
    assert!(
        count(&change["before"]["samples"]) > 100
            && change["before"]["id"] != change["after"]["id"],
        "{change}"
    );
    assert!(
        succeed(&mut scratch.memreport(&["--diff", "before", "recording"]))
            .contains("no significant difference")
    );
    succeed(&mut scratch.memreport(&[
        "--diff",
        "before",
        "recording",
        "--svg",
        "--fast-capacity",
        "sweep",
    ]));
    assert!(
        ["flame-diff-after.svg", "fast-capacity.svg"]
            .iter()
            .all(|name| scratch.path("memreport-svg").join(name).exists())
    );
    succeed(&mut scratch.memreport(&[
        "--diff",
        "before",
        "recording",
        "--html",
        "--fast-capacity",
        "sweep",
    ]));
    scratch.browse("changes", "memreport.html");
}

#[test]
fn a_sweep_says_how_much_can_leave_dram() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("planned"), "tiers"]));
    let report = scratch.report(&["--fast-capacity", "0,17 mib,1GiB"]);
    let shares: Vec<f64> = (0..3)
        .map(|index| {
            report["tiering"]["points"][index]["predicted_fast_share"]
                .as_f64()
                .unwrap()
        })
        .collect();
    assert!(
        shares[0] < 0.05 && (0.85..0.995).contains(&shares[1]) && shares[2] == 1.0,
        "{shares:?}"
    );
    assert!(
        scratch
            .failure(
                scratch.memreport(&["--plan", "--fast-capacity", "17MiB"]),
                1
            )
            .contains("--slow-nodes")
    );
    assert!(
        scratch
            .failure(
                scratch.memreport(&["--plan", "--fast-capacity", "sweep"]),
                2
            )
            .contains("one --fast-capacity")
    );
}

#[test]
fn one_node_has_nothing_to_compare_but_has_a_bandwidth() {
    let scratch = Scratch::default();
    assert!(
        scratch
            .failure(scratch.memprof(&["compare", "true"]), 1)
            .contains("nothing to compare")
    );
    let measured: Value = serde_json::from_str(&succeed(&mut scratch.memprof(&[
        "bandwidth",
        "--json",
        "--duration",
        "20ms",
        "--size",
        "8MiB",
    ])))
    .unwrap();
    let pair = &measured["pairs"][0];
    assert!(
        pair["latency_ns"].as_f64() > Some(0.0)
            && pair["bandwidth"][0]["write_mb_s"].as_f64() > Some(0.0),
        "{measured}"
    );
    assert!(
        scratch
            .failure(scratch.memprof(&["bandwidth", "--size", "100t"]), 1)
            .contains("change --size")
    );
}

#[test]
fn the_comparison_page_draws_synthetic_timings() {
    use memprof_report::comparison::{Comparison, Trial};
    let trial = |name: &str, base: f64| Trial {
        name: name.into(),
        seconds: (0..10).map(|run| base + 0.01 * f64::from(run)).collect(),
        ..Trial::default()
    };
    let failed = Trial {
        name: "<b>broken".into(),
        problem: Some("the command failed".into()),
        ..Trial::default()
    };
    let comparison = Comparison::new(
        vec!["app".into()],
        vec![
            trial("default", 1.0),
            trial("same", 1.002),
            trial("slow", 2.0),
            failed,
        ],
    );
    let scratch = Scratch::default();
    comparison
        .write_html(&mut fs::File::create(scratch.path("page.html")).unwrap())
        .unwrap();
    scratch.browse("comparison", "page.html");
}
