//! These tests start, sample and stop a program as a service manager and an operator would.

use crate::redis::Redis;
use crate::serving::Server;
use memprof_tests::*;

#[test]
fn a_signal_to_every_process_of_a_unit_leaves_a_complete_recording() {
    let preload = preload_variable();
    let memprof = built("memprof");
    for wrapper in [&["env", &preload][..], &[&memprof, "record", "--quiet"]] {
        let scratch = Scratch::default();
        let mut server = Server::start(&scratch, wrapper);
        wait_until("the recorder runs", || !scratch.recorders().is_empty());
        std::thread::sleep(std::time::Duration::from_millis(300));

        let mut unit = scratch.recorders();
        unit.extend([server.process.pid(), server.pid.clone()]);
        unit.dedup();
        succeed(scratch.command(&["kill", "-s", "TERM"]).args(unit));
        wait_until("it has ended", || !server.process.is_running());

        let report = scratch.report(&[]);
        report.assert_complete();
        assert_above(report.samples("attributed"), 20);
    }
}

#[test]
fn one_paused_redis_gives_separate_captures_under_the_name_it_was_invoked_by() {
    let scratch = Scratch::default();
    let redis = Redis::start(
        &scratch,
        &[&built("memprof"), "record", "--paused", "-o", "all"],
    );
    let pid = redis.figure("process_id").to_string();
    redis.fill(2000, 8000);

    for (capture, request) in [("before", "bitcount"), ("after", "strlen")] {
        let _load = redis.load(&["-P", "32", "-r", "2000", request, "key:__rand_int__"]);
        scratch.run_memprof(&["record", "-p", &pid, "--duration", "500ms", "-o", capture]);
    }

    for (capture, counts_bits) in [("before", true), ("after", false)] {
        let report = scratch.report(&[capture]);
        report.assert_complete();
        assert_eq!(report["processes"][0]["program"], "redis-server");
        assert_lacks(&report["objects"], "redis-check-rdb");
        assert_above(report.sum_of_kind("live_bytes", "heap"), 2000 * 8000);

        let counting = scratch.report(&[capture, "--function", "redisPopcount"]);
        assert_eq!(counting.samples("attributed") > 0, counts_bits, "{capture}");
    }
    scratch.run_memreport(&["--diff", "before", "after"]);
}
