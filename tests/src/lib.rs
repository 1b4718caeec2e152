//! What the end-to-end tests share. They drive the release build and the programs that `tests/run` has made.

mod background;
mod report;
mod scratch;

pub use background::Background;
pub use report::{Report, count};
pub use scratch::{Scratch, succeed};

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the tests are inside the workspace")
}

fn in_target(path: &str) -> String {
    // A test's executable is in <target>/<profile>/deps.
    let path: PathBuf = std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(3)
        .unwrap()
        .join(path);
    assert!(
        path.exists(),
        "{} has not been built; run tests/run",
        path.display()
    );
    path.to_str().unwrap().to_owned()
}

/// `memprof`, `memreport` or `libmemprof.so`.
pub fn built(name: &str) -> String {
    in_target(&format!("release/{name}"))
}

/// One of `tests/programs` or `examples`.
pub fn program(name: &str) -> String {
    in_target(&format!("programs/{name}"))
}

/// A file among the public recordings and snapshots, which are not part of this repository.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(
        &std::env::var_os("MEMPROF_FIXTURES")
            .expect("MEMPROF_FIXTURES names the folder of public test data"),
    )
    .join(name)
}

/// One event's count in what `perf stat -x,` wrote.
#[track_caller]
pub fn perf_count(text: &str, event: &str) -> u64 {
    text.lines()
        .find(|line| line.contains(event))
        .and_then(|line| line.split(',').next()?.parse().ok())
        .unwrap_or_else(|| panic!("no {event} in {text}"))
}

pub fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A seeded generator, so that a failure can be repeated.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit.max(1)
    }

    /// Changes a few bytes, to random values or to the extremes that overflow a length.
    pub fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(4) {
            let (start, length, value) = (
                self.below(bytes.len()),
                [1, 1, 2, 8][self.below(4)],
                [0, 0xff, self.below(256) as u8][self.below(3)],
            );
            bytes
                .iter_mut()
                .skip(start)
                .take(length)
                .for_each(|byte| *byte = value);
        }
    }
}
