//! Works out how much of the program's CPU time went to the kernel.

use memprof_profile::Profile;

/// The CPU time of some processes, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    /// The time that they spent in the kernel.
    pub kernel_ns: f64,
    /// That time, and the time in their own code. It is above 0.
    pub all_ns: f64,
}

/// Returns the CPU time of the listed processes, unless none is known. A process is not listed if
/// the user's filter leaves it out, or if it only forked and went on to exec.
pub fn cpu_time(profile: &Profile) -> Option<CpuTime> {
    let mut time = CpuTime::default();
    for process in &profile.processes {
        if process.is_listed
            && let Some(usage) = process.usage
        {
            time.kernel_ns += usage.kernel_ns as f64;
            time.all_ns += usage.kernel_ns as f64 + usage.user_ns as f64;
        }
    }
    (time.all_ns > 0.0).then_some(time)
}

/// Returns the share of [`cpu_time`] that was spent in the kernel, from 0 to 1.
pub fn share_of_cpu_time(profile: &Profile) -> Option<f64> {
    cpu_time(profile).map(|time| time.kernel_ns / time.all_ns)
}
