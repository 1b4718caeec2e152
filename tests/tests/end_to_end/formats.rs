//! A recording of every format version still opens, whole. `tests/recordings/make` writes those of a new version.

use memprof_tests::*;
use std::path::PathBuf;

/// In an interrupted one, the recorder and the program were killed after a checkpoint.
pub const KINDS: [&str; 3] = ["folded", "unfolded", "interrupted"];

pub fn unpack(scratch: &Scratch, version: u32, kind: &str) -> PathBuf {
    let archive = root().join(format!("tests/recordings/version-{version}.tar.xz"));
    succeed(&mut scratch.command(&[
        "tar",
        "-xf",
        archive.to_str().unwrap(),
        kind,
        &format!("{kind}.expected"),
    ]));
    scratch.path(kind)
}

#[test]
fn recordings_of_every_version_open() {
    for (version, kind) in
        (1..=memprof_trace::FORMAT_VERSION).flat_map(|version| KINDS.map(|kind| (version, kind)))
    {
        let scratch = Scratch::default();
        unpack(&scratch, version, kind);
        let (report, then) = (
            scratch.report(&[kind]),
            Report::parse(
                &std::fs::read_to_string(scratch.path(&format!("{kind}.expected"))).unwrap(),
            ),
        );
        assert_eq!(
            (&report["samples"]["total"], &report["complete"]),
            (&then["samples"]["total"], &(kind != "interrupted").into())
        );
        let used: Vec<_> = then
            .objects()
            .iter()
            .filter(|object| {
                object["kind"] == "heap" || object["samples"] != 0 && kind != "interrupted"
            })
            .collect();
        assert!(!used.is_empty());
        for old in used {
            // An interrupted recorder had saved no names, and ids are made from names.
            let names: &[&str] = if kind == "interrupted" {
                &[]
            } else {
                &["id", "stack"]
            };
            let fields = [
                "kind",
                "allocations",
                "bytes",
                "unfreed_bytes",
                "samples",
                "minor_faults",
            ]
            .iter()
            .chain(names);
            assert!(
                report
                    .objects()
                    .iter()
                    .any(|new| fields.clone().all(|field| new[field] == old[field])),
                "{kind}: {old}"
            );
        }
    }
}
