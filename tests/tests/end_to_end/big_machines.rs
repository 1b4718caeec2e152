//! These tests check that rings, descriptors and events fit a large or a shared machine.

use memprof_sampler::sys::process::user_id;
use memprof_tests::*;
use std::process::Stdio;

/// Runs a script, with `memprof` on its path, on a made-up machine of 512 CPUs.
fn on_512_cpus(scratch: &Scratch, script: &str) -> String {
    scratch.write("nodes/node0/cpulist", "0-511");
    scratch.write("online", "0-511");
    scratch.write("nodes/node0/distance", "10");
    scratch.write("nodes/node0/meminfo", "Node 0 MemTotal: 8000000 kB\n");
    // The recorder drops `LD_PRELOAD`, but the loader reads this file too.
    scratch.write("etc/ld.so.preload", program("hazards/lib/libmany_cpus.so"));

    let script = format!(
        "set -e
        mount --bind nodes /sys/devices/system/node
        mount --bind online /sys/devices/system/cpu/online
        export REAL_CPUS={}
        mount --bind etc /etc
        PATH=$(dirname {}):$PATH
        {script}",
        std::thread::available_parallelism().unwrap(),
        built("memprof")
    );
    let mut unshare = scratch.command(&["unshare", "--mount"]);
    if user_id() != 0 {
        unshare.arg("--map-root-user");
    }
    succeed(unshare.args(["sh", "-c", &script]))
}

/// Returns the number that comes before these words in the recorder's log.
#[track_caller]
fn number_before(scratch: &Scratch, words: &str) -> u64 {
    let log = scratch.recorders_log();
    let (before, _) = log.rsplit_once(words).expect(&log);
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

fn ring_count(scratch: &Scratch) -> u64 {
    let log = scratch.recorders_log();
    let (_, after) = log.split_once(" KiB for each of ").expect(&log);
    after.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn on_512_cpus_doctor_agrees_with_a_recording_at_1024_descriptors() {
    for (limit, source) in [("1024:8192", "timer"), ("1024:1024", "signal")] {
        let scratch = Scratch::default();
        let limited = format!("prlimit --nofile={limit} memprof");
        let script = format!("{limited} record -q -o recording true; {limited} doctor --json");
        let doctor = parse_json(&on_512_cpus(&scratch, &script));
        assert_eq!(doctor["best_source"], source);
        assert_eq!(scratch.report(&[])["source"], source);
    }
}

#[test]
fn on_512_cpus_stat_raises_its_own_limit_and_not_the_programs() {
    let script = "prlimit --nofile=1024:8192 memprof stat -o counts -- sh -c 'ulimit -n'";
    assert_eq!(on_512_cpus(&Scratch::default(), script), "1024\n");
}

#[test]
fn on_512_cpus_128_ranks_lock_under_a_gibibyte_and_events_follow_their_cpus() {
    for cpus in [4, 512] {
        let scratch = Scratch::default();
        let rank = format!("BOUND_TO={cpus} PMI_RANK=3 PMI_SIZE=128 MPI_LOCALNRANKS=128");
        on_512_cpus(
            &scratch,
            &format!("{rank} memprof record -q -o recording true"),
        );

        assert_eq!(ring_count(&scratch), cpus);
        assert_eq!(number_before(&scratch, " descriptors"), cpus);
        let ring_kib = number_before(&scratch, " KiB for each of ") + 4;
        println!(
            "128 ranks of {cpus} CPUs lock {} MiB",
            128 * cpus * ring_kib / 1024
        );
        assert_below(128 * cpus * ring_kib, 1 << 20);
    }
}

#[test]
fn eight_recordings_of_one_user_all_get_the_timer_with_64_kib_of_locked_memory() {
    let scratch = Scratch::for_any_user(&[]);
    let script = "for n in 1 2 3 4 5 6 7 8; do
            ./memprof record -q -o recording$n -- sh -c \"touch started$n; cat\" <input &
        done
        exec 3>input
        until [ $(ls | grep -c started) = 8 ]; do sleep 0.05; done
        exec 3>&-
        wait";
    scratch.run(&["mkfifo", "-m", "666", "input"]);
    let mut limited = scratch.as_ordinary_user(&["prlimit", "--memlock=65536", "sh", "-c", script]);
    succeed(limited.stdin(Stdio::null()));
    for number in 1..=8 {
        assert_eq!(
            scratch.report(&[&format!("recording{number}")])["source"],
            "timer"
        );
    }
}

#[test]
fn a_program_that_moves_to_another_cpu_is_followed_there() {
    let scratch = Scratch::default();
    let mut record = scratch.command(&["taskset", "-c", "0", &built("memprof")]);
    record.args(["record", "-o", "recording", "--", "taskset", "-c", "1"]);
    succeed(record.args([&program("busy"), "0.3"]));
    assert_contains(&scratch.recorders_log(), "opening events on 1 more CPUs");

    let report = scratch.report(&[]);
    assert_above(report.samples_on("table"), 200);
    report.assert_warns_of("moved to CPUs that it could not use at first");
    assert_eq!(report["faults"]["exact"], false);
}

#[test]
#[ignore = "needs root"]
fn root_events_on_whole_cpus_give_the_same_report_and_nothing_of_other_programs() {
    let scratch = Scratch::default();
    let _neighbour = Background::start(&mut scratch.command(&[&program("shares"), "100"]));
    let script = format!("{} 0.2; true", program("busy"));
    let [own, picked] = ["thread", "cpu"]
        .map(|per| scratch.profile(&["--events-per", per], &["sh", "-c", &script]));
    assert_contains(&scratch.recorders_log(), "cpu-clock");

    picked.assert_complete();
    assert_eq!(picked["warnings"], own["warnings"]);
    assert_eq!(picked.list("processes").len(), own.list("processes").len());
    for name in ["make_block", "table"] {
        assert_above(picked.samples_on(name), 120);
        let faults = [&own, &picked].map(|report| count(&report.named(name)["minor_faults"]));
        assert_at_most(faults[0].abs_diff(faults[1]), faults[0] / 100 + 2);
    }
}

#[test]
#[ignore = "needs root"]
fn root_on_512_cpus_needs_no_descriptors_for_each_thread_and_cpu() {
    let scratch = Scratch::default();
    let script = "sleep 5 & first=$!; sleep 5 &
        memprof record -q -o recording -p $first,$! --duration 100ms; kill $first $!";
    on_512_cpus(&scratch, script);
    assert_eq!(number_before(&scratch, " descriptors"), 512);
}
