//! A job's ranks, merged by site.

use memprof_tests::*;

#[test]
fn four_ranks_of_open_mpi_give_one_report() {
    let scratch = Scratch::default();
    let mpirun = |ranks: &str| {
        // Shared memory and loopback only.
        let flags = "--allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo -n";
        succeed(scratch.command(&["mpirun"]).args(flags.split(' ')).args([
            ranks,
            &built("memprof"),
            "record",
            "--",
            &program("mpi_ranks"),
        ]))
    };
    assert_eq!([mpirun("1"), mpirun("4")], ["0\n", "6\n"]);
    let report = scratch.report(&[]);
    let (halo, table) = (report.named("make_halo"), report.named("make_table"));
    assert!(
        report["complete"] == true && halo["allocations"] == 10 && table["bytes"] == 44 << 20,
        "{halo} {}",
        report["warnings"]
    );

    let folder_of = |process: &serde_json::Value| {
        format!(
            "memprof.mpi_ranks.{}.rank{}.{}",
            process["host"].as_str().unwrap(),
            process["rank"],
            process["pid"]
        )
    };
    let folders: Vec<String> = report.list("processes").iter().map(folder_of).collect();
    let alone: Vec<Report> = folders
        .iter()
        .map(|folder| scratch.report(&[folder]))
        .collect();
    for (name, field) in [
        ("make_halo", "bytes"),
        ("make_table", "samples"),
        ("make_table", "minor_faults"),
    ] {
        assert_eq!(
            alone
                .iter()
                .map(|rank| count(&rank.named(name)[field]))
                .sum::<u64>(),
            count(&report.named(name)[field])
        );
    }
    assert!(
        alone.len() == 4
            && halo["ranks"][2]["allocations"] == 3
            && alone[0]["job"]["missing"] == serde_json::json!([1, 2, 3])
    );
    let differences = report["job"]["differences"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|difference| difference["object"] == table["id"]);
    assert_eq!(
        differences
            .map(|difference| count(&difference["rank"]))
            .collect::<Vec<_>>(),
        [3]
    );
    assert!(succeed(&mut scratch.memreport(&[])).contains("allocates 32.0 MiB against 4.0 MiB"));
    succeed(&mut scratch.memreport(&["--html"]));
    scratch.browse("ranks", "memreport.html");
}

#[test]
fn the_variables_of_mpich_and_slurm_name_ranks_too() {
    for variable in ["PMI_RANK", "SLURM_PROCID"] {
        let scratch = Scratch::default();
        for rank in [0, 1, 0, 1] {
            succeed(&mut scratch.bare(&[&format!("{variable}={rank}"), &program("busy"), "0"]));
        }
        assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 2);
    }
}
