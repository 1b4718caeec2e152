//! Builds `libmemprof.so`, so that `memprof` can carry it inside itself. That is needed because
//! `cargo install` delivers only executables.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARY: &str = "libmemprof.so";

/// The parts of the workspace that the library is built from.
const INPUTS: [&str; 7] = [
    "preload",
    "plan",
    "settings",
    "trace",
    "unwind",
    "Cargo.toml",
    "Cargo.lock",
];

fn main() {
    for input in INPUTS {
        println!("cargo::rerun-if-changed=../{input}");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");

    let out = PathBuf::from(from_cargo("OUT_DIR"));
    let embedded = out.join(LIBRARY);

    // Linting links nothing, so an empty file will do.
    if env::var_os("CLIPPY_ARGS").is_some() {
        std::fs::write(embedded, []).expect("OUT_DIR is writable");
        return;
    }

    // The outer build holds the lock on its own target folder, so this one needs another.
    let built = build_library(&out.join("target"));
    std::fs::copy(built, embedded).expect("the library was built");
}

/// Builds the library in `target_folder`, and returns its path.
fn build_library(target_folder: &Path) -> PathBuf {
    let platform = from_cargo("TARGET");
    let status = Command::new(from_cargo("CARGO"))
        .args(["build", "--release", "--package", "memprof-preload"])
        .arg("--target")
        .arg(&platform)
        .arg("--target-dir")
        .arg(target_folder)
        .status()
        .expect("cargo runs");
    assert!(status.success(), "{LIBRARY} did not build");
    target_folder.join(platform).join("release").join(LIBRARY)
}

fn from_cargo(variable: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| panic!("cargo did not set {variable}"))
}
