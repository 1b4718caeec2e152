//! These tests check the counts of resident pages, the working set, and the answers about a limit
//! on DRAM that rest on them.

use crate::redis::Redis;
use memprof_tests::*;
use serde_json::Value;

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_within_percent(found: &Value, expected: u64, percent: u64) {
    let found = count(found);
    println!(
        "{found} is {:.4} of {expected}",
        found as f64 / expected as f64
    );
    assert!(
        100 * found.abs_diff(expected) <= percent * expected,
        "{found} is not within {percent}% of {expected}"
    );
}

fn plan_for(scratch: &Scratch, fast_capacity: &str) -> String {
    scratch.run_memreport(&[
        "--plan",
        "--fast-capacity",
        fast_capacity,
        "--slow-nodes",
        "2",
    ]);
    scratch.read("memprof-plan.toml")
}

#[test]
fn an_ordinary_user_who_attaches_gets_the_resident_bytes_and_the_hot_eighth() {
    const TABLE_BYTES: u64 = 512 * MIB;

    let scratch = Scratch::for_any_user(&[&program("tables")]);
    let table =
        Background::start(&mut scratch.as_ordinary_user(&["./tables", "eighth", "512", "100"]));
    wait_until("the table is filled", || scratch.has("ready"));
    let mut record = scratch.as_ordinary_user(&["./memprof", "record", "--working-set"]);
    succeed(record.args(["-p", &table.pid(), "--duration", "1.5s"]));

    let report = scratch.report(&["--fast-capacity", "96MiB"]);
    let table = &report.objects()[0];
    assert_within_percent(&table["resident_bytes"], TABLE_BYTES, 2);
    assert_within_percent(&table["resident_by_node"]["0"], TABLE_BYTES, 2);
    assert_within_percent(&table["working_set_bytes"], TABLE_BYTES / 8, 10);

    // The hot pages are scattered, so only the kernel's tiering can keep them apart.
    let answer = &report["tiering"]["points"][0];
    assert_below(number(&answer["predicted_fast_share"]), 0.3);
    assert_above(number(&answer["by_page"]["predicted_fast_share"]), 0.9);
}

#[test]
fn the_capacity_answer_for_redis_agrees_with_its_resident_size() {
    let scratch = Scratch::default();
    let redis = Redis::start(&scratch, &[]);
    redis.fill(200_000, 1000);
    let _hot_keys = redis.load(&["-P", "32", "-r", "2000", "get", "key:__rand_int__"]);
    let _all_keys = redis.load(&["-c", "1", "-r", "200000", "get", "key:__rand_int__"]);
    scratch.run_memprof(&["record", "-p", &redis.process.pid(), "--duration", "1s"]);

    let resident_bytes = redis.figure("used_memory_rss");
    let report = scratch.report(&["--fast-capacity", "128MiB"]);
    assert_within_percent(&report["resident"]["bytes"], resident_bytes, 2);

    // Code is resident too, and is charged to neither tier.
    let answer = &report["tiering"]["points"][0];
    let both_tiers = count(&answer["fast_bytes"]) + count(&answer["slow_bytes"]);
    let status = format!("/proc/{}/status", redis.process.pid());
    let kib = scratch.run(&["awk", "/RssAnon/ { printf $2 }", &status]);
    assert_within_percent(&both_tiers.into(), kib.parse::<u64>().unwrap() << 10, 2);
    assert_at_most(count(&answer["fast_bytes"]), 128 * MIB);
    assert_within_percent(&answer["by_page"]["slow_bytes"], both_tiers - 128 * MIB, 2);
}

#[test]
fn the_copies_that_forked_workers_make_need_room_too() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("sharing"), "private", "parts", "0.3"]);
    let report = scratch.report(&["--fast-capacity", "40MiB"]);

    // Each of the four workers has copied a quarter of the parent's 32 MiB.
    let answer = &report["tiering"]["points"][0];
    let both_tiers = count(&answer["fast_bytes"]) + count(&answer["slow_bytes"]);
    assert_within_percent(&both_tiers.into(), 64 * MIB, 10);
}

#[test]
fn what_only_forked_workers_use_is_in_the_working_set_once() {
    let scratch = Scratch::default();
    for (kind, usage) in [("private", "read"), ("posix", "read"), ("posix", "parts")] {
        let server = [&program("sharing"), kind, usage, "0.4"];
        let report = scratch.profile(&["--working-set"], &server);
        let used_bytes = count(&report["resident"]["working_set_bytes"]);
        assert_at_least(used_bytes, 31 * MIB);
        assert_below(used_bytes, 38 * MIB);
    }
}

#[test]
fn a_report_on_one_worker_has_all_the_pages_of_its_segment() {
    let scratch = Scratch::default();
    let whole = scratch.profile(&[], &[&program("sharing"), "posix", "read", "0.2"]);
    let last_worker = &whole.list("processes").last().unwrap()["pid"];
    let report = scratch.report(&["--process", &last_worker.to_string()]);
    assert_eq!(report.objects()[0]["resident_bytes"], 32 * MIB);
}

#[test]
fn a_block_keeps_its_size_in_a_report_that_starts_after_it_was_allocated() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("tables"), "plain", "32", "0.6"]);
    let report = scratch.report(&["--from", "400ms"]);
    let table = report.named("make_table");
    assert_eq!(table["bytes"], 32 * MIB);
    assert_eq!(table["live_bytes"], 32 * MIB);
}

#[test]
fn a_plan_demotes_only_the_cold_range_of_a_table() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("tables"), "front", "128", "0.7"]);
    let plan = plan_for(&scratch, "48MiB");
    let rule = plan
        .split("\n\n")
        .find(|rule| rule.contains("nodes = [2]"))
        .expect(&plan);

    let (_, part) = rule.split_once("part = \"").expect(&plan);
    let (first_percent, rest) = part.split_once("%-").unwrap();
    assert!(
        (25.0..37.5).contains(&first_percent.parse::<f64>().unwrap()),
        "{plan}"
    );
    assert!(rest.starts_with("100%"), "{plan}");
}

#[test]
fn named_tables_from_one_site_are_kept_or_demoted_each_by_itself() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("tables"), "named", "32", "0.7"]);
    let plan = plan_for(&scratch, "68MiB");

    let demoting: Vec<&str> = plan
        .split("\n\n")
        .filter(|rule| rule.contains("nodes = [2]"))
        .collect();
    assert_eq!(demoting.len(), 1, "{plan}");
    assert_contains(demoting[0], "range = \"cold\"");
    assert_contains(demoting[0], "program = \"tables\"");
}

#[test]
fn a_busy_table_that_is_too_large_keeps_as_much_as_fits() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("tables"), "plain", "64", "0.5"]);
    let plan = plan_for(&scratch, "33MiB");
    assert_eq!(plan.matches("[[place]]").count(), 1, "{plan}");
    assert!(
        ["50", "51"]
            .iter()
            .any(|from| plan.contains(&format!("part = \"{from}%-100%"))),
        "{plan}"
    );
}
