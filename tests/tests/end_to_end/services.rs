//! These tests profile servers under load on loopback, language runtimes and builds. The script
//! `tests/workloads/service` runs each one, and fails unless it did its work.

use crate::real_programs::is_in_libc;
use memprof_profile::ObjectKind;
use memprof_tests::*;

/// One of the things that the script can run, and what must hold of its report.
struct Service {
    /// The name by which the script knows it.
    name: &'static str,
    /// Part of the path of a process whose allocations must have been seen.
    allocating_program: &'static str,
    /// The least percentage of its samples that must fall on its objects. Those of a thread that
    /// was waiting, or was doing [`mallocs_own_work`], are left out. `docs/testing.md` has this
    /// bound beside what is measured.
    percent_attributed: f64,
}

/// Counts the samples of the C library on the allocator's memory. They are rightly on no object,
/// and their share differs tenfold between runs of one program, profiled or not.
fn mallocs_own_work(scratch: &Scratch) -> u64 {
    let profile = scratch.load("recording");
    let own_work = profile.samples.iter().filter(|sample| {
        let object = &profile.objects[profile.object_of(sample)];
        object.kind == ObjectKind::Allocator && is_in_libc(&profile, sample)
    });
    own_work.map(|sample| sample.weight).sum()
}

fn check(service: Service) -> JsonReport {
    let scratch = Scratch::default();
    let script = in_repository("tests/workloads/service");
    let mut command = scratch.command(&[&script, service.name, &free_port()]);
    command.env("MEMPROF", built("memprof"));
    command.env("EXAMPLE", program("time_step"));
    succeed(&mut command);

    let report = scratch.report(&["recording"]);
    report.assert_complete();

    let busy = report.samples("total") - report.samples("waiting") - mallocs_own_work(&scratch);
    let on_object = report.sum("samples", |object| object["kind"] != "allocator");
    let percent = 100.0 * on_object as f64 / busy as f64;
    println!(
        "{}: {percent:.1}% of {busy} samples attributed",
        service.name
    );
    assert_above(busy, 200);
    assert_at_least(percent, service.percent_attributed);

    let was_tracked = report
        .list("processes")
        .iter()
        .filter(|process| text(&process["command"][0]).contains(service.allocating_program))
        .any(|process| process["peak_heap_bytes"].as_u64() > Some(0));
    assert!(was_tracked, "{}", report["processes"]);
    report
}

#[test]
fn redis() {
    check(Service {
        name: "redis",
        allocating_program: "redis-server",
        percent_attributed: 90.0,
    });
}

#[test]
fn memcached() {
    check(Service {
        name: "memcached",
        allocating_program: "memcached",
        percent_attributed: 92.0,
    });
}

#[test]
fn postgresql() {
    check(Service {
        name: "postgresql",
        allocating_program: "postgres",
        percent_attributed: 94.0,
    });
}

#[test]
fn nginx() {
    const REQUESTS: u64 = 150_000;
    let report = check(Service {
        name: "nginx",
        allocating_program: "nginx",
        percent_attributed: 92.0,
    });

    // Its two workers have dropped root, and allocate a pool for each request.
    assert_eq!(report.list("processes").len(), 3);
    let objects = report.objects();
    assert!(
        objects
            .iter()
            .any(|object| object["allocations"] == REQUESTS)
    );
}

#[test]
fn openmp() {
    check(Service {
        name: "openmp",
        allocating_program: "time_step",
        percent_attributed: 99.0,
    });
}

#[test]
fn numpy() {
    check(Service {
        name: "numpy",
        allocating_program: "python3",
        percent_attributed: 98.0,
    });
}

#[test]
fn node() {
    check(Service {
        name: "node",
        allocating_program: "node",
        percent_attributed: 94.0,
    });
}

#[test]
fn java() {
    check(Service {
        name: "java",
        allocating_program: "java",
        percent_attributed: 87.0,
    });
}

#[test]
fn javas_workers_are_left_on_both_nodes_and_its_own_switch_is_named() {
    let scratch = Scratch::default();
    let source = in_repository("tests/workloads/Scanners.java");
    scratch.run(&["javac", "-d", ".", &source]);
    scratch.record(&[], &["java", "Scanners"]);

    let report = scratch.report(&["--predict", "2"]);
    let finding = &report["predicted"]["findings"][0];
    // The workers only read, but the virtual machine writes to its heap now and then.
    assert_contains(&finding["pattern"], "concurrent-read-");
    let advice = finding["advice"].as_array().unwrap().last().unwrap();
    assert_eq!(advice["action"], "runtime-switch", "{finding}");
    let said = scratch.run_script(&format!("{} 2>&1", text(&advice["command"])));
    assert_contains(&said, "Picked up JAVA_TOOL_OPTIONS:  -XX:+UseNUMA");

    scratch.run_memreport(&["--predict", "2", "--plan"]);
    let plan = scratch.read("memprof-plan.toml");
    assert_contains(&plan, "action = \"interleave\"");
    assert_lacks(&plan, "[[pin]]");
}

#[test]
fn make() {
    check(Service {
        name: "make",
        allocating_program: "cc1",
        percent_attributed: 90.0,
    });
}

#[test]
fn cargo() {
    check(Service {
        name: "cargo",
        allocating_program: "cargo",
        percent_attributed: 91.0,
    });
}
