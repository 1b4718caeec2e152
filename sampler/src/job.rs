//! Reads what a launcher of parallel jobs, such as MPI's or Slurm's, has put in the environment.

use memprof_settings::{
    JOB_SIZE_VARIABLES, JOB_VARIABLES, LOCAL_RANK_VARIABLES, RANK_VARIABLES,
    RANKS_ON_HOST_VARIABLES,
};

/// A program's place in a parallel job. The default is that of a program that runs alone.
#[derive(Clone, Debug, Default)]
pub struct JobPlace {
    /// Its number in the job.
    pub rank: Option<u32>,
    /// How many ranks the job has.
    pub size: Option<u32>,
    /// What the ranks of the job have in common.
    pub name: Option<String>,
    ranks_on_host: Option<u32>,
    local_rank: Option<u32>,
}

impl JobPlace {
    /// Returns the place of this process, which a program that it starts has too.
    pub fn from_environment() -> JobPlace {
        let name_parts: Vec<String> = JOB_VARIABLES.into_iter().filter_map(variable).collect();
        let counts = RANKS_ON_HOST_VARIABLES.into_iter().find_map(variable);
        JobPlace {
            rank: first_number_in(&RANK_VARIABLES),
            size: first_number_in(&JOB_SIZE_VARIABLES),
            name: (!name_parts.is_empty()).then(|| name_parts.join("/")),
            ranks_on_host: counts.as_deref().and_then(largest_count),
            local_rank: first_number_in(&LOCAL_RANK_VARIABLES),
        }
    }

    /// Returns how many ranks share a host that has so many CPUs. Where the launcher does not say,
    /// it is as many as there may be.
    pub fn ranks_on_host(&self, cpus: usize) -> usize {
        let at_most = self.size.map(|size| size.min(cpus as u32));
        self.ranks_on_host.or(at_most).unwrap_or(1).max(1) as usize
    }

    /// Tells whether this is the rank that does what only one on each host should.
    pub fn is_first_on_host(&self) -> bool {
        self.local_rank.or(self.rank).unwrap_or(0) == 0
    }
}

/// Reads a number, or a list such as `4(x2),3`, which stands for 4, 4 and 3.
fn largest_count(list: &str) -> Option<u32> {
    let counts = list.split(',');
    counts
        .filter_map(|count| count.split('(').next()?.parse().ok())
        .max()
}

fn first_number_in(variables: &[&str]) -> Option<u32> {
    variables
        .iter()
        .find_map(|name| variable(name)?.parse().ok())
}

/// Returns a variable's value. One that is not text counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

#[cfg(test)]
mod tests {
    use super::largest_count;

    #[test]
    fn slurms_list_gives_the_fullest_host() {
        assert_eq!(largest_count("128"), Some(128));
        assert_eq!(largest_count("3,64(x200),12"), Some(64));
    }
}
