//! These tests find code wherever it lies: moved, loaded in an odd way, or generated.

use crate::hazards::SOURCES;
use crate::shipped::{assert_fully_named, build};
use memprof_tests::*;
use std::ops::Range;

const LIBRARY: &str = "gcc -g -shared -fPIC -DLIBRARY $SOURCE -o lib.so";
/// An ELF file has its `e_phoff` here.
const TABLE_PLACE: Range<usize> = 32..40;
/// It has its `e_phnum` here.
const COUNT_PLACE: usize = 56;
const HEADER_BYTES: usize = 56;

/// Returns where in an ELF file its program headers are.
fn program_headers(elf: &[u8]) -> Range<usize> {
    let start = usize::from_le_bytes(elf[TABLE_PLACE].try_into().unwrap());
    start..start + HEADER_BYTES * usize::from(elf[COUNT_PLACE])
}

#[track_caller]
fn assert_named_by_each_source(scratch: &Scratch, command: &[&str]) {
    for source in SOURCES {
        assert_fully_named(&scratch.profile(&["--source", source], command));
    }
}

#[track_caller]
fn assert_library_is_named(scratch: &Scratch) {
    assert_named_by_each_source(scratch, &[&program("plugin_host"), "./lib.so", "plain"]);
}

#[test]
fn in_a_library_that_is_linked_above_zero() {
    let scratch = Scratch::default();
    build(
        &scratch,
        &format!("{LIBRARY} -Wl,-Ttext-segment=0x2000000000"),
    );
    assert_library_is_named(&scratch);
}

#[test]
fn in_a_library_whose_program_headers_are_at_its_end() {
    let scratch = Scratch::default();
    build(&scratch, LIBRARY);
    let mut elf = std::fs::read(scratch.path("lib.so")).unwrap();
    let old_table = program_headers(&elf);

    let new_start = elf.len().next_multiple_of(4096);
    elf.resize(new_start, 0);
    elf.extend_from_within(old_table);
    elf[TABLE_PLACE].copy_from_slice(&new_start.to_le_bytes());
    scratch.write("lib.so", elf);
    assert_library_is_named(&scratch);
}

#[test]
fn after_it_is_copied_to_anonymous_pages() {
    let scratch = Scratch::default();
    build(&scratch, "gcc -g -DMOVE_TEXT $SOURCE -o app");
    assert_named_by_each_source(&scratch, &["./app"]);
}

#[test]
fn in_a_program_that_is_started_through_the_loader() {
    let command = ["/lib64/ld-linux-x86-64.so.2", &program("shipped")];
    assert_named_by_each_source(&Scratch::default(), &command);
}

#[test]
fn in_a_program_whose_build_id_is_in_no_note_segment() {
    let scratch = Scratch::default();
    build(&scratch, "gcc -g $SOURCE -o app");

    // Go's linker leaves its build id so.
    let mut elf = std::fs::read(scratch.path("app")).unwrap();
    let table = program_headers(&elf);
    for header in elf[table].chunks_mut(HEADER_BYTES) {
        if header.starts_with(&libc::PT_NOTE.to_le_bytes()) {
            header.fill(0);
        }
    }
    scratch.write("app", elf);
    assert_named_by_each_source(&scratch, &["./app"]);
}

/// Returns the samples that have a function on their stacks.
fn samples_in(scratch: &Scratch, function: &str) -> u64 {
    let report = scratch.report(&["--function", function]);
    report.samples("attributed")
}

#[test]
fn generated_by_java() {
    let scratch = Scratch::default();
    let source = in_repository("tests/workloads/Summer.java");
    scratch.run(&["javac", "-d", ".", &source]);

    scratch.record(&[], &["java", "Summer"]);
    let switches = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"];
    assert_contains(
        &scratch.run_memreport(&["--verbose"]).replace("\n", " "),
        switches[1],
    );

    scratch.record(&[], &["java", switches[0], switches[1], "Summer"]);
    assert_above(samples_in(&scratch, "Summer.sumScattered"), 50);
    assert_lacks(&scratch.run_memreport(&["--verbose"]), "has no names");
}

#[test]
fn generated_by_node() {
    let scratch = Scratch::default();
    scratch.write(
        "app.js",
        "const words = new Int32Array(1 << 24).fill(1);
         function bumpScattered() {
           for (let i = 0; i < 1e6; i++) words[Math.imul(i, 1103515245) >>> 8]++;
         }
         for (const end = Date.now() + 400; Date.now() < end; ) bumpScattered();",
    );
    scratch.record(&[], &["node", "app.js"]);
    assert_contains(&scratch.run_memreport(&["--verbose"]), "--perf-basic-prof");

    scratch.record(&[], &["node", "--perf-basic-prof", "app.js"]);
    assert_above(samples_in(&scratch, "bumpScattered"), 50);
}
