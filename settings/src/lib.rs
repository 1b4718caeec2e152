//! The settings that both the library, `libmemprof.so`, and the commands read: the names of the
//! environment variables, and how their values are spelled.
//!
//! Nothing here allocates, because the library calls it from inside the allocator's hooks.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod launch;
mod output_name;
mod size;

pub use launch::launch_number;
pub use output_name::OutputName;
pub use size::parse_size;

/// The variable that names the recording's folder, as a pattern for [`OutputName`].
pub const OUTPUT: &str = "MEMPROF_OUTPUT";
/// The variable that chooses where samples of accesses come from, such as `pebs` or `timer`.
pub const SOURCE: &str = "MEMPROF_SOURCE";
/// The variable that sets how many samples are taken each second from each thread.
pub const FREQUENCY: &str = "MEMPROF_FREQUENCY";
/// The variable that sets the size of the smallest block that is tracked.
pub const MIN_SIZE: &str = "MEMPROF_MIN_SIZE";
/// The variable that chooses which page faults are recorded.
pub const FAULTS: &str = "MEMPROF_FAULTS";
/// The variable that, when it is 0, keeps every block's lifetime in the recording. Otherwise
/// the lifetimes are folded into totals as the run goes.
pub const FOLD: &str = "MEMPROF_FOLD";
/// The variable that names a placement plan to apply.
pub const PLAN: &str = "MEMPROF_PLAN";
/// The variable that makes a recording start with its sampling paused.
pub const PAUSED: &str = "MEMPROF_PAUSED";
/// The variable that makes a recording also measure how much of each mapping is in use.
pub const WORKING_SET: &str = "MEMPROF_WORKING_SET";
/// The variable that limits hardware sampling to loads that took at least so many cycles.
pub const MIN_LATENCY: &str = "MEMPROF_MIN_LATENCY";
/// The variable that limits AMD's IBS to accesses that missed the L3 cache.
pub const L3_MISS_ONLY: &str = "MEMPROF_L3_MISS_ONLY";
/// The variable that chooses whether events are opened for each thread or for each CPU.
pub const EVENTS_PER: &str = "MEMPROF_EVENTS_PER";
/// The variable that names a folder to read in place of `/sys/bus/event_source/devices`.
pub const PMU_DIR: &str = "MEMPROF_PMU_DIR";
/// The variable that holds a log filter, such as `debug`. It makes the commands log to stderr,
/// and sets how much the recorder writes to its log in the recording.
pub const LOG: &str = "MEMPROF_LOG";

/// The variable in which `memprof run` names a compiled plan to apply, with no recording.
pub const PLACING: &str = "MEMPROF_PLACING";
/// The variable that gives a program's descendants the absolute path of the recording to join.
pub const RECORDING: &str = "MEMPROF_RECORDING";
/// The variable that marks the self-test's workload, which is the one case in which the library
/// records `memprof` itself.
pub const RECORD_SELF: &str = "MEMPROF_RECORD_SELF";

/// The variables in which Open MPI, MPICH, PMIx and Slurm put a process's rank.
pub const RANK_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
];

/// The variables in which MPI launchers put the number of ranks.
pub const JOB_SIZE_VARIABLES: [&str; 3] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The variables in which they put how many ranks share this host. Slurm's is a list for all the
/// hosts, such as `4(x2),3`.
pub const RANKS_ON_HOST_VARIABLES: [&str; 3] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// The variables in which they put a rank's number among those on its host.
pub const LOCAL_RANK_VARIABLES: [&str; 3] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
];

/// The variables in which MPI launchers put something that tells one job from another.
pub const JOB_VARIABLES: [&str; 4] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];
