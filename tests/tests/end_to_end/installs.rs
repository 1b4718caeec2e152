//! Both ways of installing run the main job, away from the checkout.

use memprof_tests::*;

fn assert_main_job_runs(scratch: &Scratch, prefix: &str, preload: &str) {
    let script = format!(
        "mkdir job && cd job && LD_PRELOAD={preload} {} && memreport --html && memreport --json",
        program("busy")
    );
    let mut command = scratch.command(&["sh", "-c", &script]);
    command
        .env(
            "PATH",
            format!(
                "{}:/usr/bin:/bin",
                scratch.path(prefix).join("bin").display()
            ),
        )
        .env("XDG_CACHE_HOME", scratch.path("cache"));
    let report = Report::parse(succeed(&mut command).strip_prefix("done\n").unwrap());
    assert!(
        count(&report.named("make_block")["samples"]) > 100
            && scratch.path("job/memreport.html").exists()
    );
}

#[test]
fn the_debian_package_works() {
    let scratch = Scratch::default();
    let package =
        succeed(&mut scratch.command(&[root().join("packaging/build-deb").to_str().unwrap(), "."]));
    succeed(&mut scratch.command(&["dpkg-deb", "--extract", package.trim(), "."]));
    assert_main_job_runs(
        &scratch,
        "usr",
        scratch.path("usr/lib/libmemprof.so").to_str().unwrap(),
    );
    for file in [
        "include/memprof.h",
        "share/man/man1/memreport.1.gz",
        "share/bash-completion/completions/memprof",
        "share/doc/memprof/copyright",
    ] {
        assert!(
            scratch.path("usr").join(file).metadata().unwrap().len() > 500,
            "{file}"
        );
    }
}

#[test]
fn the_executables_work_with_no_library_beside_them() {
    let scratch = Scratch::default();
    succeed(&mut scratch.command(&[
        "install",
        "-D",
        "-t",
        "prefix/bin",
        &built("memprof"),
        &built("memreport"),
    ]));
    assert_main_job_runs(&scratch, "prefix", "$(memprof lib-path)");
}

#[test]
#[ignore = "builds everything again; `tests/run --long` runs it"]
fn long_cargo_install_from_git_works() {
    let scratch = Scratch::default();
    succeed(&mut scratch.command(&["git", "clone", "-q", root().to_str().unwrap(), "checkout"]));
    let url = format!("file://{}", scratch.path("checkout").display());
    succeed(
        std::process::Command::new("cargo")
            .args(["install", "--locked", "--git", &url, "--root"])
            .arg(scratch.path("prefix")),
    );
    assert_eq!(
        succeed(&mut scratch.command(&[
            "git",
            "-C",
            "checkout",
            "status",
            "--porcelain",
            "--ignored"
        ])),
        ""
    );
    std::fs::remove_dir_all(scratch.path("checkout")).unwrap();
    assert_main_job_runs(&scratch, "prefix", "$(memprof lib-path)");
}
