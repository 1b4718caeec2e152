//! The whole machine's balancing counters, as changes.

use crate::sysfs;
use memprof_trace::balancing::{SYSTEM_COUNTS, SystemCounts};

pub struct Vmstat(SystemCounts);

fn totals(text: &str) -> SystemCounts {
    SYSTEM_COUNTS.map(|(_, wanted)| {
        let is_wanted =
            |name: &str| name == wanted || wanted.ends_with('_') && name.starts_with(wanted);
        let lines = text
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| is_wanted(name));
        lines
            .filter_map(|(_, value)| value.parse().ok())
            .reduce(u64::saturating_add)
    })
}

impl Vmstat {
    pub fn start() -> Vmstat {
        Vmstat(totals(&sysfs::text("/proc/vmstat").unwrap_or_default()))
    }

    pub fn change(&mut self) -> SystemCounts {
        let before = std::mem::replace(self, Vmstat::start()).0;
        std::array::from_fn(|index| Some(self.0[index]?.saturating_sub(before[index]?)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn demotions_are_summed_and_an_absent_line_is_not_zero() {
        let text =
            "numa_hint_faults 10\nnuma_hint_faults_local 4\npgdemote_kswapd 2\npgdemote_direct 3";
        assert_eq!(
            super::totals(text),
            [Some(10), Some(4), None, None, Some(5)]
        );
    }
}
