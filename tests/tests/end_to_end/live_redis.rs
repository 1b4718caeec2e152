//! This test points `memprof stat`, `top` and `record` at a Redis server under load, which must
//! come to no harm.

use crate::redis::Redis;
use memprof_tests::*;

/// A terminal that a tmux server of the test's own provides.
struct Terminal<'a>(&'a Scratch);

impl Terminal<'_> {
    const SOCKET: &'static str = "socket";

    fn tmux(&self, words: &[&str]) -> String {
        let arguments = ["tmux", "-S", Terminal::SOCKET, "-f", "/dev/null"];
        succeed(self.0.command(&arguments).args(words))
    }

    fn shows(&self, words: &str) -> bool {
        self.tmux(&["capture-pane", "-p"]).contains(words)
    }

    #[track_caller]
    fn wait_for(&self, words: &str) {
        wait_until(&format!("it shows {words:?}"), || self.shows(words));
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }
}

fn check_stat(scratch: &Scratch, pid: &str) {
    let mut stat = scratch.memprof(&["stat", "--json", "-p", pid]);
    let intervals = json_lines(&succeed(stat.args(["-i", "300ms", "--duration", "1s"])));
    assert_at_least(intervals.len(), 3);

    let faults = intervals.iter().map(|line| count(&line["minor_faults"]));
    assert_above(faults.sum::<u64>(), 0);
    assert!(intervals[0]["sched_move_numa"].is_null());
    assert_eq!(
        intervals[0]["reasons"]["sched_move_numa"],
        "this machine has one node"
    );

    let table = scratch.run_memprof(&["stat", "-p", pid, "--duration", "100ms"]);
    assert_contains(&table, "cpu-moves");
}

fn check_top(scratch: &Scratch, pid: &str) {
    // With this limit, no file may grow by a byte.
    let memprof = built("memprof");
    let script = format!(
        "ulimit -f 0; {memprof} top -p {pid} -i 300ms; echo left with $?; stty -a; sleep 60"
    );
    let terminal = Terminal(scratch);
    terminal.tmux(&["new-session", "-d", "-x", "110", "-y", "30", &script]);
    terminal.wait_for("anonymous mapping at 0x");
    terminal.wait_for("own cost");
    terminal.wait_for("redis-server");
    terminal.wait_for("accesses served");
    terminal.wait_for("q quit");

    terminal.press("s");
    terminal.wait_for("by samples");
    terminal.press("Space");
    terminal.wait_for("[frozen]");
    terminal.press("t");
    terminal.wait_for("node moves");
    wait_until("only threads are shown", || !terminal.shows("Objects"));

    terminal.tmux(&["resize-window", "-x", "40", "-y", "8"]);
    terminal.wait_for("q quit");

    // As one tmux command, so that the key comes hard on the resize.
    let resize_and_quit: Vec<&str> = "resize-window -x 110 -y 30 ; send-keys q"
        .split(' ')
        .collect();
    terminal.tmux(&resize_and_quit);
    terminal.wait_for("left with 0");
    // `stty` prints "-icanon" if the terminal has been left raw.
    terminal.wait_for(" icanon");
    terminal.tmux(&["kill-server"]);

    for file in scratch.files_in("") {
        assert!(file.ends_with("socket"), "`top` wrote {file}");
    }
}

fn check_record(scratch: &Scratch, pid: &str) {
    scratch.run_memprof(&["record", "-p", pid, "--duration", "1.5s"]);

    let report = scratch.report(&[]);
    report.assert_complete();
    report.assert_warns_of("without the library");
    assert!(report.thread_names().contains(&"redis-server"));
    assert_above(report.sum_of_kind("samples", "mmap"), 50);
    assert_above(report.sum_of_kind("samples", "static"), 0);
}

#[test]
fn redis_is_recorded_counted_and_shown_live_unharmed() {
    let scratch = Scratch::default();
    let redis = Redis::start(&scratch, &[]);
    let mut load = redis.load(&["-P", "16", "-r", "2000000", "-t", "set,get"]);
    let pid = redis.process.pid();
    redis.ask(&["set", "canary", "alive"]);

    check_stat(&scratch, &pid);
    check_top(&scratch, &pid);
    check_record(&scratch, &pid);

    assert_eq!(redis.ask(&["get", "canary"]), "alive\n");
    assert!(load.is_running());
}
