//! These tests install memprof in each way that the README offers, away from the checkout, and then
//! profile a program with what was installed.

use memprof_tests::*;
use std::fs;
use std::process::Command;

/// What the README puts in `LD_PRELOAD` when the library has not been installed as a file.
const ASK_FOR_THE_LIBRARY: &str = "$(memprof lib-path)";

/// Runs the README's commands with the executables in `<prefix>/bin`. The shell expands `library`.
fn assert_main_job_runs(scratch: &Scratch, prefix: &str, library: &str) {
    let busy = program("busy");
    let script = format!(
        "set -e
        mkdir job
        cd job
        LD_PRELOAD={library} {busy}
        memreport --html
        memreport --json"
    );
    let executables = scratch.path(prefix).join("bin");
    let mut command = scratch.command(&["sh", "-c", &script]);
    command.env("PATH", format!("{}:/usr/bin:/bin", executables.display()));
    command.env("XDG_CACHE_HOME", scratch.path("cache"));

    let printed = succeed(&mut command);
    let report = JsonReport::parse(printed.strip_prefix("done\n").unwrap());
    assert_above(report.samples_on("make_block"), 100);
    assert!(scratch.has("job/memreport.html"));
}

#[test]
fn the_debian_package_works() {
    let scratch = Scratch::default();
    let package = scratch.run(&[&in_repository("packaging/build-deb"), "."]);
    scratch.run(&["dpkg-deb", "--extract", package.trim(), "."]);

    let library = scratch.path("usr/lib/libmemprof.so");
    assert_main_job_runs(&scratch, "usr", library.to_str().unwrap());
    for file in [
        "usr/include/memprof.h",
        "usr/share/man/man1/memreport.1.gz",
        "usr/share/bash-completion/completions/memprof",
        "usr/share/doc/memprof/copyright",
    ] {
        let bytes = scratch.path(file).metadata().expect(file).len();
        assert!(bytes > 500, "{file} has {bytes} bytes");
    }
}

#[test]
fn the_executables_work_with_no_library_beside_them() {
    let scratch = Scratch::default();
    for executable in ["memprof", "memreport"] {
        scratch.run(&["install", "-D", "-t", "prefix/bin", &built(executable)]);
    }
    assert_main_job_runs(&scratch, "prefix", ASK_FOR_THE_LIBRARY);
}

#[test]
#[ignore = "builds everything again; `tests/run --long` runs it"]
fn long_cargo_install_from_git_works() {
    let scratch = Scratch::default();
    scratch.run(&["git", "clone", "-q", root().to_str().unwrap(), "checkout"]);

    // The build may take longer than the time limit of the scratch folder's commands.
    let url = format!("file://{}", scratch.path("checkout").display());
    let mut install = Command::new("cargo");
    install.args(["install", "--locked", "--git", &url, "--root"]);
    succeed(install.arg(scratch.path("prefix")));

    let changes = scratch.run_script("git -C checkout status --porcelain --ignored");
    assert_eq!(changes, "");
    fs::remove_dir_all(scratch.path("checkout")).unwrap();
    assert_main_job_runs(&scratch, "prefix", ASK_FOR_THE_LIBRARY);
}
