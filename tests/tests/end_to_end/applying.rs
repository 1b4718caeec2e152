//! These tests run `memprof apply` where one node is enough. `guest/applying.rs` moves pages.

use crate::serving::Server;
use memprof_tests::*;

fn apply(scratch: &Scratch, server: &Server, rule: &str) -> std::process::Command {
    scratch.write(
        "plan.toml",
        format!("version = 1\n[[place]]\naction = 'bind'\nnodes = 0\n{rule}"),
    );
    scratch.memprof(&[
        "apply",
        "--plan",
        "plan.toml",
        "-p",
        &server.pid,
        "--measure",
        "0",
    ])
}

#[test]
fn a_process_that_the_plan_was_not_made_for_is_refused() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, &[]);
    let pid = &server.pid;

    for (rule, reason) in [
        (
            "program = 'postgres'\nsegment = 'anonymous'".to_owned(),
            "was made for postgres",
        ),
        (
            "pid = 1\naddresses = 'all'".to_owned(),
            "was made for process 1",
        ),
        (
            format!("pid = {pid}\nstarted = '0-1'\naddresses = 'all'"),
            "an earlier process",
        ),
    ] {
        assert_fails(apply(&scratch, &server, &rule), status::FAILURE, reason);
    }
}

#[test]
fn a_rule_for_blocks_needs_the_library_and_says_so() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, &[]);
    let output = apply(&scratch, &server, "sites = 'main'").output().unwrap();

    assert_eq!(output.status.code(), Some(status::FAILURE));
    assert_contains(
        &String::from_utf8_lossy(&output.stdout),
        "memprof record --paused",
    );
}

#[test]
fn a_worker_that_has_ended_is_left_out_and_named() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, &[]);
    let ended = scratch.run_script("echo $$");
    let ended = ended.trim();

    let rule = format!("pid = {}\naddresses = 'all'", server.pid);
    let said = succeed(apply(&scratch, &server, &rule).args(["-p", ended]));
    assert_contains(&said, "100% now");
    assert_contains(&said, &format!("Not running: process {ended}."));
}
