//! These tests record each rank of an MPI job apart, and check the one report that merges them.

use memprof_tests::*;
use serde_json::{Value, json};

/// Runs `mpi_ranks.c` with each rank under `memprof record`, and returns its output.
fn record_job(scratch: &Scratch, ranks: &str) -> String {
    let mut mpirun = scratch.command(&["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]);
    // The ranks talk through shared memory and loopback only.
    mpirun.args(["--mca", "btl", "self,vader"]);
    mpirun.args(["--mca", "pml", "ob1"]);
    mpirun.args(["--mca", "oob_tcp_if_include", "lo"]);
    mpirun.args(["-n", ranks, &built("memprof"), "record", "--"]);
    succeed(mpirun.arg(program("mpi_ranks")))
}

/// Returns the report of one process of the job by itself.
fn report_of_rank(scratch: &Scratch, process: &Value) -> JsonReport {
    let host = text(&process["host"]);
    let rank = count(&process["rank"]);
    let pid = count(&process["pid"]);
    scratch.report(&[&format!("memprof.mpi_ranks.{host}.rank{rank}.{pid}")])
}

#[test]
fn four_ranks_of_open_mpi_give_one_report() {
    let scratch = Scratch::default();
    // The earlier job's recording is in the same folder, and must be left out.
    assert_eq!(record_job(&scratch, "1"), "0\n");
    assert_eq!(record_job(&scratch, "4"), "6\n");

    let merged = scratch.report(&[]);
    merged.assert_complete();
    let halo = merged.named("make_halo");
    let table = merged.named("make_table");
    assert_eq!(halo["allocations"], 1 + 2 + 3 + 4);
    assert_eq!(halo["ranks"][2]["allocations"], 3);
    assert_eq!(table["bytes"], (4 + 4 + 4 + 32) << 20);

    let mut ranks = Vec::new();
    for process in merged.list("processes") {
        ranks.push(report_of_rank(&scratch, process));
    }
    assert_eq!(ranks.len(), 4);
    assert_eq!(ranks[0]["job"]["missing"], json!([1, 2, 3]));
    for (name, field) in [
        ("make_halo", "bytes"),
        ("make_table", "samples"),
        ("make_table", "minor_faults"),
    ] {
        let sum: u64 = ranks
            .iter()
            .map(|rank| count(&rank.named(name)[field]))
            .sum();
        assert_above(sum, 0);
        assert_eq!(merged.named(name)[field], sum, "{field}");
    }

    let differing_ranks: Vec<u64> = list(&merged["job"]["differences"])
        .iter()
        .filter(|difference| difference["object"] == table["id"])
        .map(|difference| count(&difference["rank"]))
        .collect();
    assert_eq!(differing_ranks, [3]);
    // Each rank makes one segment of Open MPI's and maps the others, which is no difference.
    for difference in list(&merged["job"]["differences"]) {
        assert_lacks(text(&difference["text"]), "vader_segment");
    }

    let summary = scratch.run_memreport(&[]);
    assert_contains(&summary, "allocates 32.0 MiB against 4.0 MiB");
    scratch.browse_report(&[], &["ranksAreOnThreadsAndObjects", "everyViewFits"]);
}

#[test]
fn the_variables_of_mpich_and_slurm_name_ranks_too() {
    for variable in ["PMI_RANK", "SLURM_PROCID"] {
        // These are two jobs of two ranks, and only the later job is to be read.
        let scratch = Scratch::default();
        for rank in [0, 1, 0, 1] {
            succeed(&mut scratch.bare(&[&format!("{variable}={rank}"), &program("busy"), "0"]));
        }
        assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 2);
    }
}

#[track_caller]
fn assert_has_every_rank(report: &JsonReport, ranks: u64) {
    report.assert_complete();
    assert_eq!(list(&report["job"]["ranks"]).len() as u64, ranks);
    assert_eq!(report["job"]["missing"], json!([]));
    assert_eq!(
        report.named("make_halo")["allocations"],
        (1..=ranks).sum::<u64>()
    );
    assert_above(report.samples_on("make_table"), 50 * ranks);
}

#[test]
fn two_ranks_of_mpich_give_one_report() {
    let scratch = Scratch::default();
    let mut mpiexec = scratch.command(&[
        "mpiexec.mpich",
        "-n",
        "2",
        &built("memprof"),
        "record",
        "--",
    ]);
    // The ranks talk through shared memory only.
    mpiexec.env("UCX_TLS", "self,sm");
    assert_eq!(succeed(mpiexec.arg(program("mpich_ranks"))), "1\n");
    assert_has_every_rank(&scratch.report(&[]), 2);
}

#[test]
#[ignore = "needs root"]
fn root_steps_of_a_real_slurm_give_one_report_each_wherever_memprof_stands() {
    let scratch = Scratch::default();
    let memprof = built("memprof");
    let srun = "srun --mpi=pmi2 --overcommit -n 2";
    let app = program("mpich_ranks");
    let script = format!(
        "set -e
        export UCX_TLS=self,sm
        mkdir inside outside bare
        (cd inside && {srun} {memprof} record -- {app})
        (cd outside && {memprof} record -- {srun} {app})
        (cd bare && {srun} env {} {app})",
        preload_variable()
    );
    let printed = scratch.run(&[&in_repository("tests/with-slurm"), "sh", "-c", &script]);
    assert_eq!(printed, "1\n1\n1\n");

    for folder in ["inside", "outside", "bare"] {
        let mut memreport = scratch.memreport(&["--json"]);
        let document = succeed(memreport.current_dir(scratch.path(folder)));
        assert_has_every_rank(&JsonReport::parse(&document), 2);
    }
}
