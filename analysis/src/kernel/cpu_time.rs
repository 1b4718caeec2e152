//! Works out how much of the program's CPU time went to the kernel.

use memprof_profile::Profile;

/// Returns the share of the listed processes' CPU time that was spent in the kernel, from 0 to 1.
/// Returns `None` if no process's time is known. A process is not listed if the user's filter
/// leaves it out, or if it only forked and went on to exec.
pub fn share_of_cpu_time(profile: &Profile) -> Option<f64> {
    let mut kernel_ns = 0.0;
    let mut all_ns = 0.0;
    for process in &profile.processes {
        if process.is_listed
            && let Some(usage) = process.usage
        {
            kernel_ns += usage.kernel_ns as f64;
            all_ns += usage.kernel_ns as f64 + usage.user_ns as f64;
        }
    }
    (all_ns > 0.0).then_some(kernel_ns / all_ns)
}
