//! `cargo install` delivers only executables, so `memprof` carries the library inside it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let embedded = out.join("libmemprof.so");
    for input in [
        "preload",
        "plan",
        "settings",
        "trace",
        "unwind",
        "Cargo.toml",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Linting links nothing.
    if env::var_os("CLIPPY_ARGS").is_some() {
        return std::fs::write(embedded, []).expect("OUT_DIR is writable");
    }
    // The outer build holds the lock on its own target folder.
    let (target_folder, target) = (
        out.join("target"),
        env::var("TARGET").expect("cargo sets TARGET"),
    );
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args([
            "build",
            "--release",
            "--package",
            "memprof-preload",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&target_folder)
        .status()
        .expect("cargo runs");
    assert!(status.success(), "libmemprof.so did not build");
    std::fs::copy(
        target_folder.join(target).join("release/libmemprof.so"),
        embedded,
    )
    .expect("the library was built");
}
