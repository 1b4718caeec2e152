//! Tells from the environment whether two processes can share one recording.
//!
//! A recorder samples only the descendants of its program. Slurm starts a job's tasks from a daemon
//! of its own, and the ranks of a job on several hosts are all to be recorded alike.

use std::hash::{DefaultHasher, Hash, Hasher};

const STEP_VARIABLES: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"];

/// The variables of an MPI launcher: the rank, the size of the job, and the ranks on this host.
const MPI_VARIABLES: [[&str; 3]; 2] = [
    [
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"],
];

/// Returns a number that is the same for processes of one *launch*, given a way to read variables.
/// It is 0 for a process that shows no sign of a launcher.
pub fn launch_number<Text: Hash + PartialEq>(variable: impl Fn(&str) -> Option<Text>) -> u64 {
    let step = STEP_VARIABLES.map(&variable);
    let ranks = MPI_VARIABLES.map(|[rank, size, on_this_host]| {
        let has_other_hosts =
            variable(on_this_host).is_some() && variable(on_this_host) != variable(size);
        variable(rank).filter(|_| has_other_hosts)
    });
    if step.iter().chain(&ranks).all(Option::is_none) {
        return 0;
    }

    let mut hasher = DefaultHasher::new();
    (step, ranks).hash(&mut hasher);
    hasher.finish().max(1)
}

#[cfg(test)]
mod tests {
    use super::launch_number;

    fn number(variables: &[(&str, &str)]) -> u64 {
        launch_number(|wanted| {
            variables
                .iter()
                .find(|(name, _)| *name == wanted)
                .map(|(_, value)| value)
        })
    }

    #[test]
    fn ranks_are_apart_only_if_their_job_has_other_hosts() {
        let rank = |rank, here| {
            number(&[
                ("PMI_RANK", rank),
                ("PMI_SIZE", "4"),
                ("MPI_LOCALNRANKS", here),
            ])
        };
        assert_eq!(rank("1", "4"), 0);
        assert_ne!(rank("0", "2"), rank("1", "2"));
    }

    #[test]
    fn a_step_of_slurm_is_apart_from_its_batch_script() {
        let batch = ("SLURM_JOB_ID", "7");
        assert_ne!(number(&[batch]), number(&[batch, ("SLURM_STEP_ID", "0")]));
    }
}
