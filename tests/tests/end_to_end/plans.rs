//! A *plan* is a file of rules that say on which nodes a program's memory and threads are to go.
//! These tests read and apply plans, as far as one node can show. `guest/plans.rs` has the rest.

use memprof_tests::*;
use serde_json::Value;
use std::fs;
use std::process::Command;

/// Writes a plan to `plan.toml`, and returns a command that runs a program under it.
fn with_plan(scratch: &Scratch, plan: impl AsRef<[u8]>, program: &[&str]) -> Command {
    scratch.write("plan.toml", plan);
    let mut command = scratch.memprof(&["run", "--plan", "plan.toml", "--"]);
    command.args(program);
    command
}

/// Runs `planned.c` under a plan, and returns what memprof said of each rule.
fn outcome_of(scratch: &Scratch, plan: impl AsRef<[u8]>) -> String {
    let command = with_plan(scratch, plan, &[&program("planned"), "lives"]);
    stderr_of(command, status::SUCCESS)
}

/// Returns a plan whose first rule starts on line 2, and has these lines from line 3 on.
fn plan_with_rule(lines: &str) -> String {
    format!("version = 1\n[[place]]\n{lines}\n")
}

#[test]
fn plans_of_every_version_apply() {
    for version in 1..=memprof_plan::PLAN_VERSION {
        let path = root().join(format!("tests/recordings/plan-{version}.toml"));
        let said = outcome_of(&Scratch::default(), fs::read(path).unwrap());
        assert_eq!(said.matches(": placed ").count(), 6, "{said}");
        // The program never touches its static table.
        assert_contains(
            &said,
            "line 17: set a policy for 16.0 MiB in 1 block, and saw none of the pages",
        );
        assert_eq!(said.matches("pinned 1 thread").count(), 1, "{said}");
        assert_eq!(said.lines().count(), 8, "{said}");
    }
}

/// Asserts that `run` and `record` both refuse a plan, name this line of it, and start nothing.
#[track_caller]
fn assert_plan_is_refused(plan: &str, line: u32, words: &str) {
    let scratch = Scratch::default();
    let run = with_plan(&scratch, plan, &["touch", "started"]);
    let record = scratch.recording(&["--plan", "plan.toml"], &["touch", "started"]);
    for command in [run, record] {
        let complaint = stderr_of(command, status::OWN_FAILURE);
        assert_contains(&complaint, &format!("plan.toml, line {line}: "));
        assert_contains(&complaint, words);
    }
    assert!(!scratch.has("started"));
    assert!(!scratch.has("recording"));
}

#[test]
fn a_wrong_plan_is_refused_with_its_line_before_the_program_starts() {
    for (rule, line, words) in [
        ("sites = ['f'\naction = 'local'", 4, "expected"),
        (
            "sites = 'f'\naction = 'local'\nnodez = 1",
            5,
            "unknown key `nodez`",
        ),
        (
            "sites = 'f'\naction = 'bind'\nnodes = [0, 77]",
            5,
            "no node 77 with memory; choose from 0",
        ),
        ("sites = 'f'\naction = 'replicate'", 4, "use one of bind"),
        ("sites = 'f'\naction = 'bind'", 4, "needs nodes"),
        (
            "sites = 'std::vector<int>'\naction = 'local'",
            3,
            "stay mangled",
        ),
        (
            "sites = 'f'\nmin_size = 64\naction = 'local'",
            4,
            "too small to place",
        ),
        (
            "sites = 'f'\naction = 'split'\nnodes = [0, 0]\nweights = [1]",
            6,
            "one weight",
        ),
        (
            "sites = 'f'\naction = 'retain'\nnodes = 0",
            5,
            "remove `nodes`",
        ),
        ("variable = 'v'\naction = 'retain'", 3, "never freed"),
        ("action = 'local'", 2, "either `sites` or `variable`"),
    ] {
        assert_plan_is_refused(&plan_with_rule(rule), line, words);
    }
    assert_plan_is_refused("version = 9\nfuture = true", 1, "upgrade memprof");
    assert_plan_is_refused("", 1, "no version");
}

#[test]
fn the_bare_library_warns_of_a_wrong_plan_and_runs_the_program() {
    let scratch = Scratch::default();
    scratch.write("plan.toml", "");
    let command = scratch.bare(&["MEMPROF_PLAN=plan.toml", "true"]);
    assert_contains(&stderr_of(command, status::SUCCESS), "no plan is applied");
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::default();
    let clean = plan_with_rule(
        r#"sites = ["make_hot"]
        min_size = "4MiB"
        action = "bind"
        nodes = [0]"#,
    );
    let expected = outcome_of(&scratch, &clean);
    assert_contains(&expected, "line 2: placed 16.0 MiB in 1 block");

    let with_carriage_returns = clean.replace('\n', "\r\n");
    assert_eq!(outcome_of(&scratch, with_carriage_returns), expected);

    let with_byte_order_mark = format!("\u{feff}{clean}");
    assert_eq!(outcome_of(&scratch, &with_byte_order_mark), expected);

    let code_units = with_byte_order_mark.encode_utf16();
    let in_utf16: Vec<u8> = code_units.flat_map(u16::to_le_bytes).collect();
    assert_eq!(outcome_of(&scratch, in_utf16), expected);

    let loosely_spelt = clean
        .replace("4MiB", "4 mib")
        .replace("bind", "Bind")
        .replace("[0]", "\"0\"");
    assert_eq!(outcome_of(&scratch, loosely_spelt), expected);
}

#[test]
fn rules_that_fall_short_are_reported_and_the_program_runs_on() {
    let scratch = Scratch::default();
    let planned = program("planned");
    let plan = "version = 1
        [[place]]
        sites = 'absent'
        action = 'local'
        [[place]]
        variable = 'handed'
        action = 'local'
        [[place]]
        sites = 'make_hot'
        action = 'local'";
    let refusing_mbind = format!("{} mbind {}", program("refusing"), libc::EPERM);
    let script = format!("{refusing_mbind} {planned} lives && exit 7");

    let said = stderr_of(with_plan(&scratch, plan, &["sh", "-c", &script]), 7);
    assert_contains(&said, "line 2: matched nothing");
    assert_contains(&said, "line 5: too small to place");
    assert_contains(&said, "line 8: the kernel refused 1 block");

    let report = scratch.profile(&["--plan", "plan.toml"], &[&planned, "lives"]);
    report.assert_warns_of("line 2: matched nothing");
    assert!(!scratch.has("recording/plan"));

    let absent = with_plan(&scratch, "version = 1", &["./absent"]);
    assert_fails(absent, status::NOT_FOUND, "cannot run");
}

/// The hazards that allocate a block for a plan to act on, in `main` or in a thread.
const HAZARDS: [&str; 14] = [
    "entry_points",
    "address_reuse",
    "fork_with_threads",
    "short_threads",
    "spawning",
    "exceptions",
    "signal_in_hook",
    "linked_jemalloc",
    "linked_tcmalloc",
    "linked_mimalloc",
    "loader_lock",
    "small_stack",
    "sanitized",
    "late_cpp",
];

/// A *hazard* is a program that does something which has broken other preloaded libraries. This
/// runs each under a rule with this action, which must have one of these outcomes.
fn assert_hazards_run_unharmed(action: &str, outcomes: &[&str]) {
    let scratch = Scratch::default();
    let plan = format!(
        "version = 1
        [[place]]
        sites = ['main', 'mark', 'start_thread']
        {action}
        [[pin]]
        threads = '0-9'
        nodes = 0"
    );
    for name in HAZARDS {
        let path = program(&format!("hazards/{name}"));
        let mut alone = scratch.command(&[&path]);
        let alone = alone.env("HAZARD_BRIEF", "1").output().unwrap();
        let has_exited = matches!(alone.status.code(), Some(0..100));
        assert!(has_exited, "{name} fails by itself: {alone:?}");

        let mut placed = with_plan(&scratch, &plan, &[&path]);
        let placed = placed.env("HAZARD_BRIEF", "1").output().unwrap();
        assert_eq!(placed.status, alone.status, "{name}");
        assert_eq!(placed.stdout, alone.stdout, "{name}");

        let said = String::from_utf8_lossy(&placed.stderr);
        let has_outcome = |outcome| said.contains(&format!("line 2: {outcome}"));
        assert!(outcomes.iter().any(has_outcome), "{name}: {said}");
    }
}

#[test]
fn hazards_run_unharmed_when_placed() {
    assert_hazards_run_unharmed(
        "action = 'split'\nnodes = [0, 0]",
        &["placed ", "set a policy"],
    );
}

#[test]
fn hazards_run_unharmed_when_retained() {
    assert_hazards_run_unharmed("action = 'retain'", &["reused "]);
}

/// Most of the hazards' blocks are smaller than a huge page, and a machine may have none.
#[test]
fn hazards_run_unharmed_when_advised() {
    let outcomes = ["advised huge pages", "too small to hold", "left "];
    assert_hazards_run_unharmed("action = 'huge-pages'", &outcomes);
    assert_hazards_run_unharmed("action = 'small-pages'", &["advised small pages", "left "]);
}

#[test]
fn a_plan_yields_to_the_program_and_loses_none_of_its_data() {
    let scratch = Scratch::default();
    let hazard = program("hazards/placed_blocks");
    scratch.run(&[&hazard]);

    for (action, nodes) in [("bind", "0"), ("split", "[0, 0]")] {
        let plan = format!(
            "version = 1
            [[place]]
            sites = 'planned'
            action = '{action}'
            nodes = {nodes}
            [[pin]]
            threads = 0
            nodes = 0"
        );
        // The program checks its own data and policies, and aborts if one is wrong.
        let command = with_plan(&scratch, plan, &[&hazard, "planned"]);
        let said = stderr_of(command, status::SUCCESS);
        assert_contains(&said, "too many were alive at once");
    }
}

/// Compiles C source, which may use the examples' header, into the executable `app`.
fn build_app(scratch: &Scratch, source: &str) {
    scratch.write("app.c", source);
    let mut compile = scratch.command(&["cc", "-O2", "-g", "-pthread", "app.c", "-o", "app"]);
    succeed(compile.arg("-I").arg(root().join("examples")));
}

/// Writes a plan for two nodes from the newest recording of `shared_array.c`, and returns it.
fn write_predicted_plan(scratch: &Scratch) -> String {
    // A plan that rests on a prediction must be asked for.
    scratch.run_memreport(&["--plan"]);
    assert_lacks(&scratch.read("memprof-plan.toml"), "[[place]]");

    let predicting = scratch.memreport(&["--plan", "--predict", "2"]);
    let said = stderr_of(predicting, status::SUCCESS);
    assert_contains(&said, "rests on a prediction");
    assert!(
        scratch.has("memprof-plan.toml.1"),
        "the earlier plan is kept"
    );

    let plan = scratch.read("memprof-plan.toml");
    assert_contains(&plan, "action = \"interleave\"\nnodes = [0, 1]");
    plan
}

/// Checks each form of the diff between the recordings `before` and `recording`.
fn assert_diff_pairs_the_array(scratch: &Scratch) {
    let diff = ["--diff", "before", "recording"];
    let report = scratch.report(&diff);
    let name = &report.named("read_points")["name"];
    let changes = list(&report["diff"]["objects"]);
    let change = changes
        .iter()
        .find(|change| change["name"] == *name)
        .unwrap();
    assert_above(count(&change["before"]["samples"]), 100);
    assert_ne!(change["before"]["id"], change["after"]["id"]);

    assert_contains(&scratch.run_memreport(&diff), "no significant difference");

    let sweep = ["--fast-capacity", "sweep"];
    succeed(scratch.memreport(&diff).arg("--svg").args(sweep));
    assert!(scratch.has("memreport-svg/flame-diff-after.svg"));
    assert!(scratch.has("memreport-svg/fast-capacity.svg"));
}

#[test]
fn a_plan_and_a_diff_survive_a_rebuild() {
    let scratch = Scratch::default();
    let source = fs::read_to_string(root().join("examples/shared_array.c")).unwrap();
    build_app(&scratch, &source);
    scratch.run_memprof(&["record", "-o", "before", "./app"]);
    let plan = write_predicted_plan(&scratch);

    // A new function, at the first blank line, moves every later line and address.
    let added = "\n\n__attribute__((hot)) int added(int n) { return printf(\"%d\", n); }\n\n";
    build_app(&scratch, &source.replacen("\n\n", added, 1));

    let for_one_node = plan.replace("[0, 1]", "[0]");
    let run = with_plan(&scratch, for_one_node, &["./app"]);
    assert_contains(&stderr_of(run, status::SUCCESS), "placed");

    scratch.record(&[], &["./app", "--fixed"]);
    assert_diff_pairs_the_array(&scratch);
}

/// Returns one object's row in the diff between an example and its fixed form.
fn change_of_fix(example: &str, name: &str) -> Value {
    let scratch = Scratch::default();
    scratch.run_memprof(&["record", "-o", "before", &program(example)]);
    scratch.record(&[], &[&program(example), "--fixed"]);
    let report = scratch.report(&["--predict", "2", "--diff", "before", "recording"]);
    let mut changes = list(&report["diff"]["objects"]).iter();
    let change = changes.find(|change| text(&change["name"]).starts_with(name));
    change.expect(name).clone()
}

#[test]
fn a_diff_pairs_an_object_whose_allocation_moved_to_another_caller() {
    let change = change_of_fix("private_tables", "make_table");
    assert_ne!(change["before"]["id"], change["after"]["id"]);
    assert_above(count(&change["before"]["remote"]), 100);
    assert_above(count(&change["after"]["local"]), 100);
    assert_eq!(change["significant"], true, "{change}");
    assert_eq!(change["bytes_changed"], false);
}

#[test]
fn a_diff_marks_the_bytes_that_replication_adds() {
    let change = change_of_fix("read_mostly", "load_matrix");
    assert_eq!(change["bytes_changed"], true, "{change}");
}

#[test]
fn a_program_cannot_tell_that_its_files_and_named_ranges_have_been_cut() {
    let scratch = Scratch::default();
    let plan = "version = 1
        place = [
            {file = 'private', action = 'bind', nodes = 0, part = '50%-100%'},
            {range = 'table', action = 'interleave', nodes = 0},
        ]";
    scratch.write("plan.toml", plan);
    scratch.run_memprof(&["run", "--plan", "plan.toml", &program("cut_mappings")]);
}

#[test]
fn the_kernel_is_not_asked_to_move_pages_that_are_absent_or_in_place() {
    let scratch = Scratch::default();
    let plan = "version = 1\nplace = [{sites = 'make_block', action = 'bind', nodes = [0]}]";
    scratch.write("plan.toml", plan);
    let mut strace = scratch.command(&["strace", "-f", "-e", "trace=mbind", "-o", "calls"]);
    strace.args([&built("memprof"), "run", "--plan", "plan.toml", "--"]);
    succeed(strace.args([&program("busy"), "0"]));

    let calls = scratch.read("calls");
    assert_contains(&calls, "MPOL_BIND");
    assert_lacks(&calls, "MPOL_MF_MOVE");
}
