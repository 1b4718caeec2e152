//! This module prepares the four real programs on which accuracy is measured. Their inputs are in
//! `tests/workloads`.

use memprof_tests::*;
use std::process::Command;

/// A real program with a fixed piece of work.
#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// `sqlite3` builds an index.
    Sqlite,
    /// `python3` turns objects into JSON and back.
    Python,
    /// `cc1plus`, which is GCC's C++ compiler, expands templates.
    Compiler,
    /// `xz` compresses on two threads.
    Xz,
}

impl Workload {
    /// Writes the program's input into the folder, and returns its command line.
    pub fn prepare(self, scratch: &Scratch) -> Vec<String> {
        match self {
            Workload::Sqlite => {
                let script = in_repository("tests/workloads/index.sql");
                owned(&["sqlite3", ":memory:", &format!(".read {script}")])
            }
            Workload::Python => {
                let script = in_repository("tests/workloads/round_trips.py");
                owned(&["/usr/bin/python3", &script])
            }
            Workload::Compiler => {
                let source = in_repository("tests/workloads/templates.cpp");
                scratch.run(&["g++", "-E", "-o", "input.ii", &source]);

                let mut command = vec![compiler_path(scratch)];
                command.extend(owned(&["-quiet", "-fpreprocessed", "-frandom-seed=1"]));
                command.extend(owned(&["input.ii", "-o", "-"]));
                command
            }
            Workload::Xz => {
                let large_file = compiler_path(scratch);
                scratch.run_script(&format!("head -c 12000000 {large_file} >input"));
                owned(&["xz", "-T2", "-3", "--block-size=2MiB", "-c", "input"])
            }
        }
    }
}

/// Gives a command the same small environment on every machine, because programs allocate for their
/// variables and their locale. In it, Python takes every object from `malloc`, and hashes alike in
/// every run.
pub fn in_fixed_environment(command: &mut Command) -> &mut Command {
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("PYTHONMALLOC", "malloc")
        .env("PYTHONHASHSEED", "0")
}

fn compiler_path(scratch: &Scratch) -> String {
    let printed = scratch.run(&["g++", "-print-prog-name=cc1plus"]);
    printed.trim().to_owned()
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}
