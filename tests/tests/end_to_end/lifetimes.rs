//! Objects of every kind are recorded, and named for the user's code.

use memprof_tests::*;
use serde_json::Value;

const PAGE: u64 = 4096;

fn totals(object: &Value) -> [u64; 3] {
    ["allocations", "bytes", "unfreed_bytes"].map(|field| count(&object[field]))
}

#[test]
fn mappings_threads_and_forks_are_followed() {
    for source in ["timer", "signal"] {
        let report = Scratch::default().profile(&["--source", source], &[&program("mappings")]);
        assert_eq!(totals(report.named("trimmed")), [1, 101 * PAGE, 71 * PAGE]);
        assert_eq!(
            totals(report.named("regrown")),
            [2, 1102 * PAGE, 1000 * PAGE]
        );
        assert_eq!(
            totals(report.named("System V shared memory")),
            [1, 103 * PAGE, 0]
        );
        assert_eq!(
            totals(report.named("program break")),
            [1, 104 * PAGE, 100 * PAGE]
        );
        assert_eq!(totals(report.named("inherited")), [1, 8 << 20, 0]);
        for (name, kind) in [
            ("mapped.dat", "file"),
            ("stacks of threads from main", "stack"),
            ("_IO_2_1_stdin_", "static"),
            ("inherited", "heap"),
        ] {
            assert!(
                report.named(name)["kind"] == kind && count(&report.named(name)["samples"]) > 10,
                "{source}: {}",
                report.named(name)
            );
        }
        assert!(
            report
                .list("threads")
                .iter()
                .any(|thread| thread["name"] == "stack-user")
        );
        assert_eq!(
            (report.list("processes").len(), &report["complete"]),
            (2, &true.into())
        );
        assert_eq!(
            report.named("trimmed")["minor_faults"].as_u64(),
            (source == "timer").then_some(101)
        );
    }
}

#[test]
fn a_site_is_named_for_the_first_frame_that_is_the_users() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("naming_cpp")]);
    for (size, line) in [
        (70_001, 23),
        (70_002, 25),
        (70_003, 26),
        (70_004, 27),
        (70_007, 30),
    ] {
        assert_eq!(
            report.sized(size)["name"],
            format!("mesh::build (naming_cpp.cpp:{line})")
        );
    }
    let inlined: Vec<_> = report.sized(70_005)["stack"]
        .as_array()
        .unwrap()
        .iter()
        .take(3)
        .map(|frame| frame["function"].clone())
        .collect();
    assert_eq!(inlined, ["inlined_site", "mesh::build", "main"]);
    assert_eq!(report.sized(70_006)["name"], "obtain (naming_cpp.cpp:17)");
    assert_eq!(
        scratch.report(&["--alloc-fn", "obtain"]).sized(70_006)["name"],
        "mesh::build (naming_cpp.cpp:29)"
    );
    assert_eq!(
        scratch
            .profile(&[], &[&program("naming_cpp")])
            .sized(70_001)["id"],
        report.sized(70_001)["id"]
    );
    assert_eq!(
        scratch
            .profile(&[], &[&program("naming_rust")])
            .sized(70_001)["name"],
        "naming_rust::load_table (naming_rust.rs:5)"
    );
}

#[test]
fn the_header_describes_pools_and_does_nothing_without_the_library() {
    for build in ["annotated", "annotated_no_pie"] {
        let scratch = Scratch::default();
        assert_eq!(succeed(&mut scratch.command(&[&program(build)])), "done\n");
        let report = scratch.profile(&[], &[&program(build)]);
        let samples = ["sessions from take", "main", "<img"]
            .map(|name| count(&report.named(name)["samples"]));
        assert!(
            samples
                .iter()
                .zip([200, 100, 200])
                .all(|(found, expected)| found.abs_diff(expected) < 40),
            "{samples:?}"
        );
        assert_eq!(
            (
                totals(report.named("sessions")),
                &report.named("sessions")["kind"]
            ),
            ([1, 1 << 20, 0], &"pool".into())
        );
        assert_eq!(report["phases"][0]["name"], "serving");
    }
}

#[test]
fn folding_changes_no_total_and_leaves_a_small_recording() {
    let heap = |flags: &[&str]| {
        let scratch = Scratch::default();
        let report = scratch.profile(flags, &[&program("churn"), "4096000"]);
        let sites = report
            .objects()
            .iter()
            .filter(|object| object["kind"] == "heap");
        let mut sites: Vec<_> = sites
            .map(|site| {
                (
                    site["id"].to_string(),
                    totals(site),
                    count(&site["peak_bytes"]),
                )
            })
            .collect();
        sites.sort();
        (
            sites,
            std::fs::read_dir(scratch.path("recording"))
                .unwrap()
                .map(|file| file.unwrap().metadata().unwrap().len())
                .sum::<u64>(),
        )
    };
    let ((folded, folded_bytes), (whole, whole_bytes)) = (heap(&[]), heap(&["--no-fold"]));
    // The last is the buffer of stdout.
    assert_eq!(
        (
            folded.len(),
            folded.iter().map(|site| site.1[0]).sum::<u64>()
        ),
        (16 + 1, 4_096_000 + 1)
    );
    assert_eq!(folded, whole);
    assert!(
        folded_bytes < 1 << 20 && whole_bytes < 8 * 2 * 4_096_000,
        "{folded_bytes} and {whole_bytes} bytes"
    );
}

#[test]
fn blocks_that_another_thread_frees_all_pair_up() {
    let report = Scratch::default().profile(&[], &[&program("churn"), "4096000", "2"]);
    let sites = report
        .objects()
        .iter()
        .filter(|object| object["stack"][0]["function"] == "level1");
    let freed: u64 = sites
        .flat_map(|site| site["lifetimes"].as_array().unwrap())
        .map(count)
        .sum();
    assert_eq!(freed, 4_096_000 - 2 * 4096);
}
