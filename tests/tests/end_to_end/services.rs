//! Servers under load on loopback, language runtimes and builds. `tests/workloads/service` runs each and checks its output.

use memprof_tests::*;

fn check(name: &str, allocating_program: &str, least_attributed: f64) -> Report {
    let (scratch, port) = (
        Scratch::default(),
        std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port(),
    );
    let script = root().join("tests/workloads/service");
    succeed(
        scratch
            .command(&[script.to_str().unwrap(), name, &port.to_string()])
            .env("MEMPROF", built("memprof"))
            .env("EXAMPLE", program("time_step")),
    );
    let report = scratch.report(&["recording"]);
    let busy = report.samples("total") - report.samples("waiting");
    let attributed =
        report.sum("samples", |object| object["kind"] != "allocator") as f64 / busy as f64;
    println!(
        "{name}: {:.0}% of {busy} samples attributed; {} {}",
        attributed * 100.0,
        report["samples"],
        report["warnings"]
    );
    let is_tracked = |process: &serde_json::Value| {
        process["command"][0]
            .as_str()
            .unwrap()
            .contains(allocating_program)
            && process["peak_heap_bytes"].as_u64() > Some(0)
    };
    assert!(
        report["complete"] == true
            && busy > 50
            && attributed >= least_attributed
            && report.list("processes").iter().any(is_tracked),
        "{}",
        report["processes"]
    );
    report
}

macro_rules! services {
    ($($name:ident: $program:literal,)*) => { $(#[test] fn $name() { check(stringify!($name), $program, 0.7); })* };
}

services! {
    redis: "redis-server", memcached: "memcached", postgresql: "postgres", openmp: "time_step", numpy: "python3",
    node: "node", java: "java", make: "cc1", cargo: "cargo",
}

#[test]
fn nginx() {
    const REQUESTS: u64 = 40_000;
    let report = check("nginx", "nginx", 0.7);
    // The workers have dropped root, and allocate a pool for each request.
    assert!(
        report
            .objects()
            .iter()
            .any(|object| object["allocations"] == REQUESTS)
            && report.list("processes").len() == 3
    );
}
