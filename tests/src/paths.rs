//! This module finds the repository's files, and what `tests/run` has built from them.

use std::path::{Path, PathBuf};

/// Returns the repository's top folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the tests are inside the workspace")
}

/// Returns the full path of one of the repository's files, ready for a command line.
pub fn in_repository(path: &str) -> String {
    root().join(path).to_str().unwrap().to_owned()
}

/// Returns the path of the release build's `memprof`, `memreport` or `libmemprof.so`.
pub fn built(name: &str) -> String {
    in_target(&format!("release/{name}"))
}

/// Returns the `LD_PRELOAD=...` setting that loads the release build's library.
pub fn preload_variable() -> String {
    format!("LD_PRELOAD={}", built("libmemprof.so"))
}

/// Returns the path of the executable that was built from a file in `tests/programs` or
/// `examples`.
pub fn program(name: &str) -> String {
    in_target(&format!("programs/{name}"))
}

/// Returns the path of a public recording or snapshot. Those are not part of this repository.
pub fn fixture(name: &str) -> PathBuf {
    let folder = std::env::var_os("MEMPROF_FIXTURES")
        .expect("MEMPROF_FIXTURES names the folder of public test data");
    Path::new(&folder).join(name)
}

fn in_target(path: &str) -> String {
    // A test's executable is in <target>/<profile>/deps.
    let executable = std::env::current_exe().unwrap();
    let target = executable.ancestors().nth(3).unwrap();

    let path = target.join(path);
    assert!(
        path.exists(),
        "{} has not been built; run tests/run",
        path.display()
    );
    path.to_str().unwrap().to_owned()
}
