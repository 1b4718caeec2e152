//! Each output opens in the tool that it is for, and the program's text stays text in all of them.

use memprof_tests::*;

fn browse(scratch: &Scratch, scenario: &str) {
    succeed(&mut scratch.memreport(&["--html"]));
    scratch.browse(scenario, "memreport.html");
}

#[test]
fn the_page_sorts_searches_opens_and_zooms() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("time_step")]));
    browse(&scratch, "interaction");
}

#[test]
fn the_page_shows_latency_when_it_was_measured() {
    let scratch = Scratch::default();
    std::fs::write(scratch.path("perf.data"), crate::import::synthetic_pebs()).unwrap();
    succeed(&mut scratch.memprof(&["import"]));
    browse(&scratch, "latency");
}

#[test]
fn the_page_explains_itself_with_no_samples() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&["--source", "none"], &["true"]));
    browse(&scratch, "empty");
}

#[test]
fn a_million_stacks_make_a_small_page() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("many_stacks")]));
    browse(&scratch, "million");
    let bytes = scratch.path("memreport.html").metadata().unwrap().len();
    println!("the page has {bytes} bytes");
    assert!(bytes < 10_000_000);
}

#[test]
fn hostile_names_stay_text() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("annotated")]));
    browse(&scratch, "hostile");
    for flags in [&[][..], &["--csv"], &["--folded"], &["--object", "index"]] {
        let printed = succeed(&mut scratch.memreport(flags));
        assert!(
            printed.contains("<img src=x") && !printed.contains('\x1b'),
            "{printed}"
        );
    }
    assert!(succeed(&mut scratch.memreport(&["--csv"])).contains(",'=1+1"));
    succeed(&mut scratch.memreport(&["--svg"]));
    let texts = "import glob, xml.etree.ElementTree as xml\nfor path in glob.glob('memreport-svg/*'):\n  for node in xml.parse(path).iter(): print(path, node.tag.split('}')[1], (node.text or '').strip()[:30].encode())";
    let elements = succeed(&mut scratch.command(&["/usr/bin/python3", "-c", texts]));
    assert!(
        elements.contains("objects.svg text b'<img src=x")
            && elements.contains("flame-accesses.svg title b'[<img src=x")
            && !elements.contains(" img ")
    );
}

#[test]
fn pprof_opens_the_export() {
    let scratch = Scratch::default();
    let samples = count(
        &scratch
            .profile(&[], &[&program("busy")])
            .named("make_block")["samples"],
    );
    succeed(&mut scratch.memreport(&["--pprof"]));
    let top = |index: &str| {
        succeed(&mut scratch.command(&["go", "tool", "pprof", "-top", index, "memreport.pb.gz"]))
    };
    let leads_with = |index, value: &str| {
        top(index)
            .lines()
            .any(|line| line.trim().starts_with(value) && line.ends_with("make_block"))
    };
    assert!(
        leads_with("-sample_index=accesses", &format!("{samples} "))
            && leads_with("-sample_index=alloc_space", "32")
    );
    assert!(
        succeed(&mut scratch.memreport(&["--folded", "--metric", "peak"]))
            .contains("main;make_block 33554432\n")
    );
}

#[test]
fn filters_narrow_the_report() {
    let scratch = Scratch::default();
    let all = scratch.profile(&[], &[&program("mappings")]);
    let sampled = |flags: &[&str]| {
        ["mapped.dat", "stacks of threads from", "inherited"].map(|name| {
            scratch.report(flags).sum("samples", |object| {
                object["name"].as_str().unwrap().starts_with(name)
            }) > 20
        })
    };
    assert_eq!(sampled(&[]), [true; 3]);
    assert_eq!(
        sampled(&["--process", &all["processes"][1]["pid"].to_string()]),
        [false, false, true]
    );
    assert_eq!(sampled(&["--thread", "stack-user"]), [false, true, false]);
    assert_eq!(sampled(&["--function", "work"]), [false, true, false]);
    assert_eq!(sampled(&["--kind", "file,heap"]), [true, false, true]);
    assert!(!sampled(&["--to", &format!("{}us", count(&all["duration_ns"]) / 4000)])[2]);
    assert_eq!(
        (sampled(&["--access", "store"]), sampled(&["--node", "999"])),
        ([false; 3], [false; 3])
    );
}

#[test]
fn the_terminal_is_respected() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("read_mostly")]));
    let narrow = succeed(scratch.memreport(&[]).env("COLUMNS", "50"));
    assert!(
        narrow.contains("Predicted for 2 nodes")
            && narrow.lines().all(|line| line.chars().count() <= 50),
        "{narrow}"
    );
    let on_a_terminal = |no_color| {
        succeed(
            scratch
                .command(&["script", "-qec", &built("memreport"), "/dev/null"])
                .envs([("NO_COLOR", no_color), ("TERM", "xterm")]),
        )
    };
    assert!(on_a_terminal("").contains("\x1b[1m") && !on_a_terminal("1").contains("\x1b[1m"));
    for format in ["--json", "--csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch
            .memreport(&[format])
            .stdout(writer)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
    succeed(&mut scratch.memreport(&["--fail-above", "remote=20%"]));
    assert!(
        scratch
            .failure(
                scratch.memreport(&["--fail-above", "remote=20%", "--predict", "2"]),
                3
            )
            .contains("predicted to be remote")
    );
    assert!(
        scratch
            .failure(
                scratch.memreport(&["--fail-above", "remote=20%", "--thread", "nobody"]),
                1
            )
            .contains("cannot be checked")
    );
}
