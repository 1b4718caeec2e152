//! Follows the whole machine's counters of NUMA balancing and page migration in `/proc/vmstat`.

use crate::sysfs;
use memprof_trace::balancing::{SYSTEM_COUNTS, SystemCounts};

/// The counters' totals when they were last read.
pub struct Vmstat {
    previous: SystemCounts,
}

impl Vmstat {
    /// Starts counting from now.
    pub fn start() -> Vmstat {
        Vmstat {
            previous: read_totals(),
        }
    }

    /// Returns how far each counter has advanced since the last call.
    pub fn change(&mut self) -> SystemCounts {
        let current = read_totals();
        let change = std::array::from_fn(|index| {
            Some(current[index]?.saturating_sub(self.previous[index]?))
        });
        self.previous = current;
        change
    }
}

fn read_totals() -> SystemCounts {
    parse_totals(&sysfs::text("/proc/vmstat").unwrap_or_default())
}

fn parse_totals(text: &str) -> SystemCounts {
    // Each entry is our name for a count, and the name of its line in the file.
    SYSTEM_COUNTS.map(|(_, line_name)| total(text, line_name))
}

/// Returns the value on the line named `wanted`, or `None` if this kernel has no such line. A name
/// that ends in `_` stands for the sum of all that start so.
fn total(text: &str, wanted: &str) -> Option<u64> {
    let is_prefix = wanted.ends_with('_');

    let mut total: Option<u64> = None;
    for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
        let is_wanted = name == wanted || (is_prefix && name.starts_with(wanted));
        if is_wanted && let Ok(value) = value.parse() {
            total = Some(total.unwrap_or(0).saturating_add(value));
        }
    }
    total
}

#[cfg(test)]
mod tests {
    #[test]
    fn demotions_are_summed_and_an_absent_line_is_not_zero() {
        let text =
            "numa_hint_faults 10\nnuma_hint_faults_local 4\npgdemote_kswapd 2\npgdemote_direct 3";
        assert_eq!(
            super::parse_totals(text),
            [Some(10), Some(4), None, None, Some(5)]
        );
    }
}
