//! One folder of `/sys/bus/event_source/devices`.

use crate::sysfs;
use memprof_trace::CpuId;
use std::path::{Path, PathBuf};

pub const PMU_FOLDER: &str = "/sys/bus/event_source/devices";

pub struct Pmu {
    pub name: String,
    pub number: u32,
    folder: PathBuf,
}

impl Pmu {
    pub fn find(devices: &Path, name: &str) -> Option<Pmu> {
        let folder = devices.join(name);
        Some(Pmu {
            name: name.to_owned(),
            number: sysfs::number(folder.join("type"))?,
            folder,
        })
    }

    /// Every instance named `prefix` and a number.
    pub fn instances(devices: &Path, prefix: &str) -> Vec<Pmu> {
        sysfs::numbered(devices, prefix)
            .into_iter()
            .filter_map(|index| Pmu::find(devices, &format!("{prefix}{index}")))
            .collect()
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder.join(file).exists()
    }

    pub fn cpus(&self, file: &str) -> Option<Vec<CpuId>> {
        Some(
            sysfs::list(self.folder.join(file))?
                .into_iter()
                .map(CpuId)
                .collect(),
        )
    }

    /// The config words of an event that the kernel names.
    pub fn event(&self, name: &str) -> Option<[u64; 3]> {
        self.encode(&sysfs::text(self.folder.join("events").join(name))?)
    }

    /// Encodes `event=0xcd,umask=0x1`. `None` if the PMU lacks a term, or a value does not fit.
    pub fn encode(&self, terms: &str) -> Option<[u64; 3]> {
        terms.split(',').try_fold([0; 3], |config, term| {
            let (name, value) = term.trim().split_once('=').unwrap_or((term.trim(), "1"));
            let value = value
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16));
            self.with(config, name, value.ok()?)
        })
    }

    /// Replaces one field, whose bits may be split as in `config:8-15,32-63`.
    pub fn with(&self, mut config: [u64; 3], field: &str, mut value: u64) -> Option<[u64; 3]> {
        let format = sysfs::text(self.folder.join("format").join(field))?;
        let (word, bits) = format.split_once(':')?;
        let word = &mut config[["config", "config1", "config2"]
            .iter()
            .position(|name| *name == word)?];
        for bit in sysfs::parse_list(bits).into_iter().filter(|&bit| bit < 64) {
            *word = *word & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        // The kernel would drop the excess without a word, and count something else.
        (value == 0).then_some(config)
    }
}
