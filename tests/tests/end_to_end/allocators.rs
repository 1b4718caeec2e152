//! These tests follow memory that does not come from the C library's malloc.

use crate::shipped::{ATLAS_BYTES, build};
use memprof_tests::*;

/// Records a program with a library preloaded after ours, and returns what it prints.
fn record_with(scratch: &Scratch, library: &str, command: &[&str]) -> String {
    succeed(scratch.recording(&[], command).env("LD_PRELOAD", library))
}

#[test]
fn the_extended_calls_of_each_allocator_are_followed() {
    let scratch = Scratch::default();
    let mimalloc = scratch.run_script("ls /usr/lib/*/libmimalloc.so.?");
    for (name, library) in [
        ("jemalloc", "libjemalloc.so.2"),
        ("tcmalloc", "libtcmalloc_minimal.so.4"),
        ("mimalloc", mimalloc.trim()),
    ] {
        let printed = record_with(&scratch, library, &[&program("extended_calls")]);
        assert_eq!(printed.lines().next(), Some(name));

        let report = scratch.report(&[]);
        // The buffer of the standard output is named for `main` too, and is never freed.
        let from_main = |field| {
            report.sum(field, |object| {
                object["kind"] == "heap"
                    && text(&object["name"]).contains("main (extended")
                    && object["bytes"] != 4096
            })
        };
        assert_at_least(from_main("bytes"), 10_009 + 70_001);
        assert_eq!(from_main("unfreed_bytes"), 0, "{name}");
    }
}

#[test]
fn a_program_finds_no_call_that_its_allocator_lacks() {
    let scratch = Scratch::default();
    let alone = scratch.run(&[&program("extended_calls")]);
    assert_eq!(scratch.record(&[], &[&program("extended_calls")]), alone);
}

#[test]
fn c23s_sized_free_ends_a_block() {
    let scratch = Scratch::default();
    let library = program("hazards/lib/libc23_allocator.so");
    let printed = record_with(&scratch, &library, &[&program("extended_calls")]);
    assert_eq!(printed, "C23\n");
    assert_eq!(scratch.report(&[]).sized(30_011)["unfreed_bytes"], 0);
}

#[test]
fn glibcs_debugging_malloc_stays_in_service() {
    let scratch = Scratch::default();
    let command = ["env", "MALLOC_TRACE=log", &program("traced_malloc")];
    record_with(&scratch, "libc_malloc_debug.so.0", &command);

    let log = scratch.read("log");
    assert_eq!(log.lines().filter(|line| line.starts_with('@')).count(), 3);
    assert_eq!(scratch.report(&[]).sized(7001)["allocations"], 1);
}

#[test]
fn no_object_is_named_for_an_openmp_runtime() {
    // These are as in `parallel_blocks.c`.
    const MALLOC_BYTES: u64 = 40_009;
    const OMP_ALLOC_BYTES: u64 = 900_001;

    let scratch = Scratch::default();
    let source = in_repository("tests/programs/parallel_blocks.c");
    scratch.run(&["clang", "-g", "-O2", "-fopenmp", &source, "-o", "by_clang"]);

    for build in [&program("parallel_blocks"), "./by_clang"] {
        let report = scratch.profile(&[], &[build]);
        let objects = report.objects().iter();
        let by_threads = Vec::from_iter(objects.filter(|object| object["bytes"] == MALLOC_BYTES));
        assert_eq!(by_threads.len(), 2, "{build}");
        for object in by_threads {
            assert_contains(&object["name"], " (parallel_blocks.c:9)");
            assert_lacks(&object["name"], "outlined");
        }

        // A runtime serves `omp_alloc` from a larger block.
        let from_omp_alloc = report.sum("bytes", |object| {
            text(&object["name"]).contains("main (parallel_blocks.c:10)")
        });
        assert_at_least(from_omp_alloc, OMP_ALLOC_BYTES);
    }
}

#[test]
fn an_allocator_inside_the_program_is_warned_of_and_its_memory_named_by_first_touch() {
    let report = Scratch::default().profile(&[], &[&program("own_allocator")]);
    report.assert_warns_of("own_allocator has its own jemalloc");
    for builder in ["build_index", "build_cache"] {
        let on_it = report.sum("samples", |object| text(&object["name"]).contains(builder));
        assert_above(on_it, report.samples("attributed") / 4);
    }
}

#[test]
fn so_is_a_plugins_own_malloc() {
    let scratch = Scratch::default();
    build(&scratch, "gcc -g -shared -fPIC -DLIBRARY $SOURCE -o lib.so");
    for way in ["deep", "namespace"] {
        let report = scratch.profile(&[], &[&program("plugin_host"), "./lib.so", way]);
        report.assert_warns_of("heap totals are partial");
        assert_eq!(
            report.sum("allocations", |object| object["bytes"] == ATLAS_BYTES),
            0
        );

        let on_atlas = report.sum("samples", |object| {
            text(&object["name"]).contains("load_atlas")
        });
        assert_above(on_atlas, report.samples("attributed") / 2);
    }
}
