//! These tests check variables, types and fields on programs whose truth is known.

use crate::shipped::source_with_flags;
use memprof_analysis::fields::ObjectFields;
use memprof_tests::*;
use serde_json::Value;
use std::collections::BTreeSet;

const LARGE_STACK: [&str; 2] = ["prlimit", "--stack=67108864"];

fn profile(scratch: &Scratch, flags: &[&str], command: &[&str]) -> JsonReport {
    let threads = ["env", "OMP_NUM_THREADS=2", "OMP_PROC_BIND=close"];
    scratch.record(&[], &[&LARGE_STACK[..], &threads, command].concat());
    let report = scratch.report(flags);

    let names = report.objects().iter().map(|object| text(&object["name"]));
    assert_eq!(BTreeSet::from_iter(names).len(), report.objects().len());
    report
}

#[track_caller]
fn held_by<'a>(report: &'a JsonReport, variable: &str) -> &'a Value {
    let mut objects = report.objects().iter();
    let found = objects.find(|object| object["variable"] == variable);
    found.unwrap_or_else(|| panic!("no object is held by {variable}"))
}

/// Each expectation is the bytes of an object, its variable and its type.
#[track_caller]
fn assert_declared(report: &JsonReport, expected: &[(u64, &str, &str)]) {
    for &(bytes, variable, type_name) in expected {
        let object = held_by(report, variable);
        assert_eq!(object["bytes"], bytes, "{variable}");
        assert_eq!(object["type"], type_name, "{variable}");
    }
}

/// The loader and libc may get a sample or two at the start, and their variables have no types.
/// So the run must be long enough for several hundred samples.
#[track_caller]
fn assert_mostly_named(report: &JsonReport) {
    let is_data = |object: &Value| object["kind"] == "heap" || object["kind"] == "static";
    let is_named = |object: &Value| !object["variable"].is_null() || !object["type"].is_null();
    let named = report.sum("samples", |object| is_data(object) && is_named(object));
    assert_at_least(100 * named, 99 * report.sum("samples", is_data));
}

#[test]
fn in_c() {
    let report = profile(&Scratch::default(), &[], &[&program("typed_c"), "30"]);
    assert_declared(
        &report,
        &[
            (2_880_664, "bodies", "body"),
            (2_880_648, "fixed_bodies", "body"),
            (2_880_648, "local_bodies", "body"),
            (4_800_112, "varying", "entry_t"),
            (4_800_112, "untyped", "entry_t"),
            (4_000_020, "message", "message"),
            (800_336, "registry", "entry_t"),
            (800_008, "ocean::salt", "double"),
            (800_016, "ocean::heat", "double"),
            (1_121_600, "ocean::rows[]", "entry_t"),
        ],
    );
    assert_mostly_named(&report);
    assert!(held_by(&report, "mixed")["type"].is_null());
    assert_contains(&held_by(&report, "ocean::salt")["name"], "ocean_alloc (");
    assert_contains(&held_by(&report, "bodies")["name"], "main (");
}

/// Returns how many of the samples from a `use_FIELD` function got a field, and how many got that.
fn named_and_right_fields(scratch: &Scratch) -> (usize, usize) {
    let profile = scratch.load("recording");

    let mut named = 0;
    let mut right = 0;
    for sample in &profile.samples {
        let innermost = profile.stacks.frames(sample.stack).next().unwrap();
        if let Some(truth) = innermost.function().strip_prefix("use_")
            && let Some(found) = ObjectFields::of(&profile, profile.object_of(sample), &[sample])
            && let Some(used) = found.fields.iter().find(|used| used.samples > 0)
        {
            named += 1;
            right += usize::from(used.field.name.rsplit('.').next() == Some(truth));
        }
    }
    (named, right)
}

#[test]
fn at_least_99_percent_of_the_fields_named_are_right() {
    let scratch = Scratch::default();
    let source = source_with_flags("typed_c.c");
    for compiler in [
        "gcc -O2",
        "gcc -O0",
        "gcc -O3 -march=native -fno-pie -no-pie",
        "clang -O2",
    ] {
        scratch.run_script(&format!("{compiler} -g {source}"));
        profile(&scratch, &[], &["./a.out", "40"]);

        let (named, right) = named_and_right_fields(&scratch);
        println!("{compiler}: {right} of {named} fields are right");
        assert_above(named, 50);
        assert_at_least(100 * right, 99 * named);
    }
}

#[test]
fn in_cpp() {
    let scratch = Scratch::default();
    let report = profile(&scratch, &[], &[&program("typed_cpp"), "400"]);
    assert_declared(
        &report,
        &[
            (102_402_304, "World::bodies", "Body"),
            (1_600_036, "World::owners", "int"),
            (4_000_080, "colony", "Cell"),
            (400_012, "scores", "float"),
            (400_016, "contributions", "float"),
            (400_020, "ranks", "unsigned int"),
            (160_088, "totals", "long int"),
            (80_056, "left.cells", "double"),
            (80_072, "right.cells", "double"),
        ],
    );
    assert_mostly_named(&report);
    // The project's own containers are looked past.
    assert_contains(&held_by(&report, "scores")["name"], "blend (");
    assert_contains(&held_by(&report, "left.cells")["name"], "main (");

    let [age, weight] = list(&held_by(&report, "colony")["fields"]) else {
        panic!("a cell has two fields");
    };
    assert_eq!(weight["offset"], 4);
    assert_above(count(&weight["writes"]), 10 * count(&age["samples"]));

    let findings = report.list("findings").iter();
    let sparse = Vec::from_iter(findings.filter(|finding| finding["pattern"] == "sparse-use"));
    assert_eq!(sparse.len(), 1, "{}", report["findings"]);
    assert_eq!(
        sparse[0]["objects"][0],
        held_by(&report, "World::bodies")["id"]
    );
    assert_contains(sparse[0], "mass");
}

#[test]
fn a_misleading_pointer_gives_no_name_and_no_type() {
    let scratch = Scratch::default();
    let source = source_with_flags("decoys.cpp");
    for level in ["-O0", "-O2"] {
        scratch.run_script(&format!("g++ -g {level} {source}"));
        let report = profile(&scratch, &[], &["./a.out"]);
        assert_declared(&report, &[(70_024, "Timer::session", "Session")]);
        assert_eq!(report.sized(50_021)["type"], "Entry", "{level}");
        assert!(report.sized(30_011)["variable"].is_null(), "{level}");
    }
}

#[test]
fn in_rust() {
    let report = profile(&Scratch::default(), &[], &[&program("typed_rust"), "500"]);
    assert_declared(
        &report,
        &[
            (4_800_112, "Cloud::particles", "Particle"),
            (1_200_028, "Cloud::weights", "f32"),
            (400_168, "offsets", "u64"),
        ],
    );
    assert_mostly_named(&report);
    let fields = list(&held_by(&report, "Cloud::particles")["fields"]);
    let busiest = fields.iter().max_by_key(|field| count(&field["samples"]));
    assert_eq!(busiest.unwrap()["name"], "hits");
}

#[test]
fn in_fortran_each_array_is_an_object_with_its_own_pattern() {
    let scratch = Scratch::default();
    let command = [&program("typed_fortran"), "500"];
    let report = profile(&scratch, &["--predict", "2"], &command);
    assert_declared(
        &report,
        &[
            (16_000_024, "field", "real(kind=8)"),
            (8_388_608, "table", "real(kind=8)"),
            (16_000_024, "east", "real(kind=8)"),
            (16_000_056, "west", "real(kind=8)"),
            (4_000_072, "scratch", "real(kind=8)"),
            (800_024, "salt", "real(kind=8)"),
            (16_000, "probes", "probe"),
        ],
    );
    assert_mostly_named(&report);
    assert_contains(&held_by(&report, "salt")["name"], "ocean::ocean_alloc (");
    for (variable, pattern) in [
        ("field", "partitioned"),
        ("east", "partitioned"),
        ("table", "concurrent-read-mostly"),
    ] {
        let predicted = &held_by(&report, variable)["predicted"];
        assert_eq!(predicted["pattern"], pattern, "{variable}");
    }

    // A rule for one array of a COMMON block places that one.
    let plan = scratch.run_memreport(&["--predict", "2", "--plan", "-o", "-"]);
    assert_contains(&plan, "variable = \"winds_[0..16000024]\"");
    scratch.write(
        "plan.toml",
        "version = 1\n[[place]]\nvariable = 'winds_[0..16000024]'\naction = 'bind'\nnodes = 0",
    );
    let memprof = built("memprof");
    let run = [&memprof, "run", "--plan", "plan.toml", command[0], "1"];
    let said = stderr_of(scratch.command(&[&LARGE_STACK[..], &run].concat()), 0);
    assert_contains(&said, "placed 15.3 MiB in 1 block");
}
