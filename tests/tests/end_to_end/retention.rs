//! A `retain` rule keeps the blocks that the program frees, and gives them to it again. The
//! programs here check their own blocks, and count their own page faults.

use memprof_tests::*;
use serde_json::Value;

const PLAN: &str = "version = 1
[[place]]
sites = ['scratch', 'scratch_too', 'scratch_zeroed', 'scratch_resized', 'scratch_mapped',
    'scratch_aligned']
action = 'retain'
";
const BLOCK_MIB: u64 = 40;
const OTHER_ALLOCATORS: [&str; 3] = [
    "LD_PRELOAD=libjemalloc.so.2",
    "LD_PRELOAD=libtcmalloc_minimal.so.4",
    "LD_PRELOAD=libmimalloc.so.2",
];

/// What a program printed by itself and under [`PLAN`], and what memprof said.
struct Runs {
    alone: Value,
    planned: Value,
    said: String,
}

impl Runs {
    /// Runs a command both ways, with these variables set. It must compute the same in each.
    fn of(variables: &[&str], command: &[&str]) -> Runs {
        let scratch = Scratch::default();
        scratch.write("plan.toml", PLAN);
        let alone = succeed(scratch.command(&["env"]).args(variables).args(command));

        let mut run = scratch.command(&["env"]);
        run.args(variables);
        run.args([&built("memprof"), "run", "--plan", "plan.toml", "--"]);
        let output = run.args(command).output().unwrap();
        assert!(output.status.success(), "{run:?}: {output:?}");

        let runs = Runs {
            alone: parse_json(&alone),
            planned: parse_json(&String::from_utf8_lossy(&output.stdout)),
            said: String::from_utf8_lossy(&output.stderr).into_owned(),
        };
        assert_eq!(runs.planned["checksum"], runs.alone["checksum"]);
        runs
    }

    fn of_scenario(name: &str) -> Runs {
        Runs::of(&[], &[&program("retained"), name])
    }

    /// The programs take 24 steps, of which only one or two should have to fault pages in.
    #[track_caller]
    fn assert_most_faults_are_gone(&self) {
        let most = count(&self.alone["faults"]) / 4;
        assert_below(count(&self.planned["faults"]), most);
    }

    fn added_mib(&self) -> u64 {
        count(&self.planned["peak_mib"]).saturating_sub(count(&self.alone["peak_mib"]))
    }
}

/// Makes a test, named for its scenario, of each loop that retaining must pay on.
macro_rules! paying_tests {
    ($($name:ident),*) => {
        $(
            #[test]
            fn $name() {
                let runs = Runs::of_scenario(stringify!($name));
                runs.assert_most_faults_are_gone();
                assert_below(runs.added_mib(), BLOCK_MIB / 2);
            }
        )*
    };
}

paying_tests!(
    same_size,
    other_thread,
    varying,
    growing,
    several,
    zeroed,
    aligned,
    resized
);

#[test]
fn it_needs_no_mbind_and_says_what_it_reused() {
    let errno = libc::EPERM.to_string();
    let refusing = program("refusing");
    let runs = Runs::of(
        &[],
        &[
            &refusing,
            "mbind",
            &errno,
            &program("retained"),
            "same_size",
        ],
    );
    runs.assert_most_faults_are_gone();
    assert_contains(
        &runs.said,
        "reused 23 blocks, 920 MiB in all, and allocated 1 afresh\n",
    );
}

#[test]
fn cpp_blocks_are_reused_under_every_allocator() {
    let command = program("retained_cpp");
    Runs::of(&[], &[&command]).assert_most_faults_are_gone();
    for allocator in OTHER_ALLOCATORS {
        assert_contains(
            &Runs::of(&[allocator], &[&command]).said,
            "reused 69 blocks",
        );
    }
}

#[test]
fn threads_that_swap_blocks_and_fork_lose_no_data() {
    assert_contains(&Runs::of_scenario("crowd").said, " afresh");
    for allocator in OTHER_ALLOCATORS {
        let runs = Runs::of(&[allocator], &[&program("retained"), "crowd"]);
        assert_contains(&runs.said, " afresh");
    }
}

#[test]
fn blocks_that_are_also_placed_lose_no_data() {
    let scratch = Scratch::default();
    let splitting = PLAN
        .replace("version = 1", "")
        .replace("'retain'", "'split'\nnodes = [0, 0]");
    scratch.write("plan.toml", format!("{PLAN}{splitting}"));
    for scenario in ["crowd", "growing", "resized", "limited"] {
        let run = scratch.memprof(&["run", "--plan", "plan.toml", &program("retained"), scenario]);
        let said = stderr_of(run, status::SUCCESS);
        assert_contains(&said, " afresh");
        assert_contains(&said, ": placed ");
    }
}

#[test]
fn what_is_kept_is_bounded() {
    // The small blocks that live on come to a little over one large one.
    assert_below(
        Runs::of_scenario("never_fitting").added_mib(),
        3 * BLOCK_MIB,
    );
    assert_below(Runs::of_scenario("sparse").added_mib(), BLOCK_MIB / 2);
}

#[test]
fn kept_blocks_make_no_allocation_fail() {
    assert_contains(&Runs::of_scenario("limited").said, " afresh");
}

#[test]
fn what_cannot_be_reused_is_reported() {
    assert_contains(&Runs::of_scenario("mapped").said, "left 3 mappings alone");
    assert_contains(&Runs::of_scenario("freed_unseen").said, "reused nothing");
}

#[test]
fn the_command_that_a_finding_suggests_retains_the_blocks() {
    let scratch = Scratch::default();
    // The name must stay one word, and must not be run, when the command is pasted into a shell.
    let name = "./it's $(touch ran) here";
    std::fs::copy(program("patterns"), scratch.path(name)).unwrap();
    let report = scratch.profile(&[], &[name, "reallocated"]);
    let finding = &report["findings"][0];
    assert_eq!(finding["pattern"], "reallocated");
    assert_above(number(&finding["gain"]["estimate"]), 0.05);

    // The command must plan for this recording, and not for the newest.
    scratch.run_memprof(&["record", "-o", "newer", "true"]);
    let command = text(&finding["advice"][0]["command"]);
    let said = scratch.run_script(&format!("PATH={}:$PATH; exec 2>&1; {command}", built("")));
    assert_contains(&scratch.read("memprof-plan.toml"), "action = \"retain\"");
    assert_contains(&said, "reused");
    assert!(!scratch.has("ran"));
}

#[test]
fn a_recording_shows_the_programs_own_allocations_and_frees() {
    let scratch = Scratch::default();
    scratch.write("plan.toml", PLAN);
    for (scenario, function) in [("varying", "scratch"), ("resized", "scratch_resized")] {
        let command = [&program("retained"), scenario];
        let alone = scratch.profile(&[], &command);
        let planned = scratch.profile(&["--plan", "plan.toml"], &command);
        planned.assert_complete();

        let is_scratch = |object: &Value| object["stack"][0]["function"] == function;
        assert_at_least(planned.sum("allocations", is_scratch), 24);
        for key in ["allocations", "bytes", "unfreed_bytes"] {
            let expected = alone.sum(key, is_scratch);
            assert_eq!(planned.sum(key, is_scratch), expected, "{scenario}: {key}");
        }
    }
}
