//! Identifies a kind of CPU, for the few things that sysfs does not say of it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// Zen 3 and Zen 4 are of this family.
const AMD_FAMILY_19: u32 = 0x19;

/// The numbers that identify a kind of CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuModel {
    /// Its family.
    pub family: u32,
    /// Its model within that family.
    pub model: u32,
}

impl CpuModel {
    /// Reads the first CPU's numbers from a tree that holds `proc/`.
    pub fn read(root: &Path) -> Option<CpuModel> {
        // On a large machine the whole file takes a long time to make.
        let cpuinfo = File::open(root.join("proc/cpuinfo")).ok()?;
        let lines = BufReader::new(cpuinfo).lines().map_while(Result::ok);
        let first_cpu: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        Some(CpuModel {
            family: number_of(&first_cpu, "cpu family")?,
            model: number_of(&first_cpu, "model")?,
        })
    }

    /// Returns whether the CPU has AMD's erratum 1293, which garbles the source of a prefetch or of
    /// a miss that joined another.
    pub(super) fn has_erratum_1293(self) -> bool {
        self.family == AMD_FAMILY_19 && self.model <= 0xf
    }

    /// Returns whether its IBS says if a line was modified. That of Zen 3 does not.
    pub(super) fn tells_hit_state(self) -> bool {
        self.family != AMD_FAMILY_19 || !matches!(self.model, 0..=0xf | 0x20..=0x5f)
    }
}

fn number_of(lines: &[String], key: &str) -> Option<u32> {
    let mut settings = lines.iter().filter_map(|line| line.split_once(':'));
    let (_, value) = settings.find(|(name, _)| name.trim() == key)?;
    value.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::CpuModel;

    #[test]
    fn the_erratum_follows_the_family_and_the_model() {
        let has_erratum = |model: u32| {
            let root = tempfile::tempdir().unwrap();
            std::fs::create_dir(root.path().join("proc")).unwrap();
            let cpuinfo = format!("cpu family\t: 25\nmodel name\t: EPYC\nmodel\t\t: {model}\n");
            std::fs::write(root.path().join("proc/cpuinfo"), cpuinfo).unwrap();
            CpuModel::read(root.path()).unwrap().has_erratum_1293()
        };
        assert!(has_erratum(1));
        assert!(!has_erratum(17));
    }
}
