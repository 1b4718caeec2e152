//! Programs that are already running: `record`, `top`, `stat`, `watch` and pausing.

use memprof_tests::*;
use serde_json::Value;
use std::fs;

/// Starts `serving` behind `wrapper`, and returns its pid as it sees it.
pub fn serve(scratch: &Scratch, wrapper: &[&str]) -> (Background, String) {
    let server =
        Background::start(&mut scratch.command(&[wrapper, &[&program("serving")]].concat()));
    wait_until("it is ready", || scratch.path("ready").exists());
    (server, fs::read_to_string(scratch.path("ready")).unwrap())
}

fn thread_names(report: &Report) -> Vec<&str> {
    report
        .list("threads")
        .iter()
        .map(|thread| thread["name"].as_str().unwrap())
        .collect()
}

fn redis_under_load(scratch: &Scratch) -> (String, [Background; 2]) {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let quietly = |arguments: &[&str]| {
        Background::start(
            scratch
                .command(arguments)
                .stdout(std::process::Stdio::null()),
        )
    };
    let server = quietly(&[
        "redis-server",
        "--bind",
        "127.0.0.1",
        "--port",
        &port,
        "--save",
        "",
    ]);
    wait_until("Redis listens", || {
        std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
    });
    let load = quietly(&[
        "redis-benchmark",
        "-h",
        "127.0.0.1",
        "-p",
        &port,
        "-q",
        "-l",
        "-P",
        "16",
        "-r",
        "2000000",
        "-t",
        "set,get",
    ]);
    (port, [server, load])
}

#[test]
fn redis_is_recorded_counted_and_shown_live_unharmed() {
    let scratch = Scratch::default();
    let (port, [server, mut load]) = redis_under_load(&scratch);
    let redis = |words: &[&str]| {
        succeed(
            scratch
                .command(&["redis-cli", "-h", "127.0.0.1", "-p", &port])
                .args(words),
        )
    };
    let (pid, _) = (server.pid(), redis(&["set", "canary", "alive"]));

    let records = json_lines(&succeed(&mut scratch.memprof(&[
        "stat",
        "-p",
        &pid,
        "-i",
        "300ms",
        "--duration",
        "1s",
        "--json",
    ])));
    assert!(
        records.len() >= 3
            && records
                .iter()
                .any(|record| count(&record["minor_faults"]) > 0),
        "{records:?}"
    );
    assert!(
        records[0]["sched_move_numa"].is_null()
            && records[0]["reasons"]["sched_move_numa"] == "this machine has one node"
    );
    assert!(
        succeed(&mut scratch.memprof(&["stat", "-p", &pid, "--duration", "100ms"]))
            .contains("cpu-moves")
    );

    let tmux = |words: &[&str]| {
        succeed(
            scratch
                .command(&["tmux", "-S", "socket", "-f", "/dev/null"])
                .args(words),
        )
    };
    let shows = |words: &str| wait_until(words, || tmux(&["capture-pane", "-p"]).contains(words));
    // No file may grow by a byte.
    let script = format!(
        "ulimit -f 0; {} top -p {pid} -i 300ms; echo left with $?; stty -a; sleep 60",
        built("memprof")
    );
    tmux(&["new-session", "-d", "-x", "110", "-y", "30", &script]);
    [
        "anonymous mapping at 0x",
        "own cost",
        "redis-server",
        "accesses served",
        "q quit",
    ]
    .into_iter()
    .for_each(shows);
    for (key, words) in [
        ("s", "by samples"),
        ("Space", "[frozen]"),
        ("t", "node moves"),
    ] {
        tmux(&["send-keys", key]);
        shows(words);
    }
    wait_until("only threads are shown", || {
        !tmux(&["capture-pane", "-p"]).contains("Objects")
    });
    tmux(&["resize-window", "-x", "40", "-y", "8"]);
    shows("q quit");
    tmux(&[
        "resize-window",
        "-x",
        "110",
        "-y",
        "30",
        ";",
        "send-keys",
        "q",
    ]);
    ["left with 0", " icanon"].into_iter().for_each(shows);
    tmux(&["kill-server"]);
    assert!(
        fs::read_dir(scratch.path(""))
            .unwrap()
            .flatten()
            .all(|entry| entry.file_name() == "socket")
    );

    succeed(&mut scratch.memprof(&["record", "-p", &pid, "--duration", "1.5s"]));
    let report = scratch.report(&[]);
    assert!(
        report["complete"] == true
            && report.warns_of("without the library")
            && thread_names(&report).contains(&"redis-server")
    );
    assert!(
        report.sum("samples", |object| object["kind"] == "mmap") > 50
            && report.sum("samples", |object| object["kind"] == "static") > 0
    );
    assert!(redis(&["get", "canary"]) == "alive\n" && load.is_running());
}

#[test]
fn ctrl_c_leaves_a_whole_recording_with_the_threads_that_came_later() {
    let scratch = Scratch::default();
    let (mut server, pid) = serve(&scratch, &[]);
    let recorder = Background::start_until(
        &mut scratch.memprof(&["record", "-p", &pid, "-o", "recording"]),
        "attached",
    );
    fs::write(scratch.path("grow"), "").unwrap();
    wait_until("the new thread is sampled", || {
        scratch
            .report(&[])
            .sum("samples", |object| object["kind"] == "stack")
            > 100
    });
    assert!(recorder.stop("INT").success() && server.is_running());
    let report = scratch.report(&[]);
    assert!(
        report["complete"] == true && thread_names(&report) == ["serving", "latecomer"],
        "{}",
        report["warnings"]
    );
    assert!(
        ["table", "anonymous mapping at", "stacks of other threads"]
            .iter()
            .all(|name| count(&report.named(name)["samples"]) > 10)
    );

    succeed(&mut scratch.memprof(&[
        "record",
        "-t",
        &report["threads"][1]["tid"].to_string(),
        "--duration",
        "300ms",
    ]));
    assert_eq!(thread_names(&scratch.report(&[])), ["latecomer"]);
}

#[test]
fn what_cannot_be_attached_to_is_refused_and_leaves_nothing() {
    let scratch = Scratch::default();
    for (flags, status, words) in [
        (&["-p", "4194999"][..], 125, "there is no process 4194999"),
        (&["-t", "4194999"], 125, "there is no thread"),
        (&["--cgroup", "absent"], 125, "there is no cgroup"),
        (&["-C", "9999"], 125, "not online"),
        (&["-C", "x"], 2, "such as 0-3,8"),
        (
            &["-a", "--source", "signal"],
            125,
            "attaching needs perf events",
        ),
        (&["-a", "true"], 2, "cannot be used with"),
    ] {
        assert!(
            scratch
                .failure(scratch.memprof(&[&["record"], flags].concat()), status)
                .contains(words),
            "{flags:?}"
        );
    }
    assert!(
        scratch
            .failure(scratch.memprof(&["top"]), 1)
            .contains("pass -p PID")
    );
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn sampling_can_begin_later_and_stop_again() {
    for source in ["timer", "signal"] {
        let scratch = Scratch::default();
        let (server, pid) = serve(
            &scratch,
            &[
                &built("memprof"),
                "record",
                "-q",
                "--paused",
                "--source",
                source,
                "--",
            ],
        );
        let samples_after_a_while = || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            scratch.report(&[]).samples("total")
        };
        assert_eq!(samples_after_a_while(), 0);
        succeed(&mut scratch.memprof(&["record", "-p", &pid, "--duration", "600ms"]));
        let samples = samples_after_a_while();
        assert!(
            samples > 20
                && samples_after_a_while() == samples
                && count(&scratch.report(&[]).named("make_block")["samples"]) > 5
        );

        succeed(&mut scratch.memprof(&["resume", "-p", &pid]));
        wait_until("top names the heap block", || {
            succeed(&mut scratch.memprof(&["top", "--duration", "500ms"]))
                .contains("make_block (serving.c")
        });
        succeed(&mut scratch.memprof(&["pause", "-p", &pid]));
        server.stop("TERM");
        assert!(
            scratch.report(&[])["method"]
                .to_string()
                .contains("Sampling was paused")
        );
    }
}

#[test]
fn a_prediction_does_not_take_late_samples_for_first_touches() {
    let scratch = Scratch::default();
    // The workers start once the main thread has filled their tables.
    let script = format!(
        "{} & until [ $(ls /proc/$!/task | wc -l) -gt 1 ]; do :; done; {} resume recording; wait",
        program("private_tables"),
        built("memprof")
    );
    succeed(&mut scratch.recording(&["--paused"], &["sh", "-c", &script]));
    assert_eq!(
        scratch.report(&["--predict", "2"]).named("make_table")["predicted"]["pattern"],
        "remote-after-allocation"
    );
}

#[test]
fn a_watchpoint_tells_the_reader_from_the_writer() {
    let scratch = Scratch::default();
    let (mut server, pid) = serve(&scratch, &[]);
    fs::write(scratch.path("grow"), "").unwrap();
    let watch = |arguments: &[&str]| {
        scratch.memprof(&[&["watch", "-p", &pid, "--count", "300"], arguments].concat())
    };
    let by_name: Value =
        serde_json::from_str(&succeed(&mut watch(&["counter", "--json"]))).unwrap();
    let counts = |list: &str, pointer: &str, name: &str| {
        let entry = by_name["watches"][0][list]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry.pointer(pointer).unwrap() == name);
        ["reads", "writes"]
            .map(|field| count(&entry.unwrap_or_else(|| panic!("{by_name}"))[field]) > 1)
    };
    assert_eq!(
        [
            counts("threads", "/name", "serving"),
            counts("stacks", "/stack/0/function", "peek")
        ],
        [[true, false]; 2]
    );
    assert_eq!(
        [
            counts("threads", "/name", "latecomer"),
            counts("stacks", "/stack/0/function", "bump")
        ],
        [[false, true]; 2]
    );
    let text = succeed(&mut watch(&[
        by_name["watches"][0]["address"].as_str().unwrap(),
        "table+0x10",
    ]));
    assert!(
        text.contains("2 threads touched it, and 1 wrote")
            && text.contains("bump (serving.c:9) < late"),
        "{text}"
    );
    for (target, words) in [
        ("absent", "no variable called absent"),
        ("counter+8", "only 8 bytes"),
        ("0x10", "nothing mapped"),
    ] {
        assert!(scratch.failure(watch(&[target]), 1).contains(words));
    }
    assert!(server.is_running());
}
