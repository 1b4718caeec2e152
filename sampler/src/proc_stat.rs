//! Reads the fields of `/proc/PID/stat`.

use crate::sysfs;
use memprof_trace::Pid;
use std::str::FromStr;

/// The fields that this crate reads, by the numbers that `proc_pid_stat(5)` gives them.
#[derive(Clone, Copy)]
pub enum StatField {
    /// A letter for the state of the main thread. It is the first field after the name.
    State = 3,
    /// The pid of its parent.
    Parent = 4,
    /// The kernel's flags for its main thread.
    Flags = 9,
    /// The minor faults of the process itself.
    MinorFaults = 10,
    /// The minor faults of the children that it has waited for.
    ChildrenMinorFaults = 11,
    /// The major faults of the process itself.
    MajorFaults = 12,
    /// The major faults of the children that it has waited for.
    ChildrenMajorFaults = 13,
    /// The time that all its threads have spent in their own code, in ticks.
    UserTime = 14,
    /// The number of threads.
    Threads = 20,
    /// When it started, in ticks since boot.
    StartTime = 22,
    /// The address at which the command line starts.
    ArgumentsStart = 48,
    /// The address at which the command line ends.
    ArgumentsEnd = 49,
}

/// The text of one process's `stat` file.
pub struct ProcStat(String);

impl ProcStat {
    /// Reads a process's file. Returns `None` if the process has gone, or `/proc` hides it.
    pub fn of(pid: Pid) -> Option<ProcStat> {
        sysfs::text(format!("/proc/{pid}/stat")).map(ProcStat)
    }

    /// Reads this process's own file.
    pub fn own() -> Option<ProcStat> {
        sysfs::text("/proc/self/stat").map(ProcStat)
    }

    /// Returns the value of a field.
    pub fn get<T: FromStr>(&self, field: StatField) -> Option<T> {
        // The name is in parentheses, and may itself hold spaces and parentheses.
        let (_, after_name) = self.0.rsplit_once(')')?;
        let index = field as usize - StatField::State as usize;
        after_name.split_whitespace().nth(index)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_parentheses_does_not_shift_the_fields() {
        let stat = ProcStat("7 (a) b (c) S 1 7 7 0 -1 4194304 100 20 3 4".into());
        assert_eq!(stat.get(StatField::State), Some('S'));
        assert_eq!(stat.get(StatField::MinorFaults), Some(100));
        assert_eq!(stat.get(StatField::ChildrenMajorFaults), Some(4));
        assert_eq!(stat.get::<u32>(StatField::Threads), None);
    }
}
