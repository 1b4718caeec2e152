//! This module records a PostgreSQL server under `pgbench`. It listens only on a socket in the
//! test's folder.

use memprof_tests::*;
use std::process::Stdio;

/// PostgreSQL's buffers and locks are in the one segment that this function maps.
pub const SEGMENT: &str = "PGSharedMemoryCreate";

const CLIENTS: usize = 4;

/// pgbench's own script, which reads one row. Most of its accesses to the segment go to a few pages,
/// those of the locks and of the index's root.
pub const ONE_ROW: &str = "--select-only";

/// A script that reads a thousand rows, and so uses the buffers evenly.
pub const MANY_ROWS: &str = "--file=many-rows.sql";
const MANY_ROWS_SQL: &str = r"\set first random(1, 99000)
select sum(abalance) from pgbench_accounts where aid between :first and :first + 1000";

/// A database cluster that has pgbench's tables.
pub struct Cluster {
    /// The folder that holds it, and its recordings.
    pub scratch: Scratch,
    programs: String,
}

/// How to run the server once.
pub struct Run<'a> {
    /// The flags for `memprof record`.
    pub flags: &'a [&'a str],
    /// The CPUs on which the server starts and fills its buffers.
    pub first_cpus: &'a str,
    /// The CPUs on which its backends then serve the clients.
    pub later_cpus: &'a str,
    /// The flag that chooses pgbench's script.
    pub script: &'a str,
    /// How long they serve them.
    pub seconds: u32,
}

impl Cluster {
    /// Unpacks the cluster that `tests/workloads/make-cluster` has made.
    pub fn unpack() -> Cluster {
        let scratch = Scratch::for_any_user(&[&program("cluster.tar")]);
        succeed(&mut scratch.as_ordinary_user(&["tar", "--extract", "--file", "cluster.tar"]));
        scratch.write("many-rows.sql", MANY_ROWS_SQL);
        let newest = scratch.run_script("ls -dv /usr/lib/postgresql/*/bin | tail -1");
        Cluster {
            scratch,
            programs: newest.trim().to_owned(),
        }
    }

    /// Records the server under pgbench's reads, and returns the recording's report.
    pub fn record(&self, run: &Run) -> JsonReport {
        let server = self.start(run);
        let fill = "select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')";
        succeed(self.client("psql").args(["-c", fill]));

        let pid_file = self.scratch.read("data/postmaster.pid");
        let postmaster = pid_file.lines().next().unwrap();
        self.scratch
            .run(&["taskset", "--cpu-list", "--pid", run.later_cpus, postmaster]);

        let mut pgbench = self.client("pgbench");
        pgbench.args(["--no-vacuum", run.script, "--protocol=prepared"]);
        pgbench.args([
            format!("--client={CLIENTS}"),
            format!("--time={}", run.seconds),
        ]);
        assert_contains(&succeed(&mut pgbench), "failed transactions: 0 ");

        assert!(server.stop("TERM").success());
        self.scratch.report(&[])
    }

    fn start(&self, run: &Run) -> Background {
        let on_first_cpus = ["taskset", "--cpu-list", run.first_cpus];
        let mut server = self.scratch.as_ordinary_user(&on_first_cpus);
        server
            .args(["./memprof", "record", "--quiet"])
            .args(run.flags);
        server.arg(format!("{}/postgres", self.programs));
        server.args(["-D", "data", "-k"]).arg(self.scratch.path(""));
        let server = Background::start(server.stderr(Stdio::null()));

        let is_ready = |status: String| status.contains("ready");
        let pid_file = self.scratch.path("data/postmaster.pid");
        wait_until("PostgreSQL is ready", || {
            std::fs::read_to_string(&pid_file).is_ok_and(is_ready)
        });
        server
    }

    fn client(&self, name: &str) -> std::process::Command {
        let mut client = self
            .scratch
            .command(&[&format!("{}/{name}", self.programs)]);
        client.env("PGHOST", self.scratch.path(""));
        client.env("PGUSER", "tester");
        client.env("PGDATABASE", "postgres");
        client
    }
}
