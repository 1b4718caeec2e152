//! Reads what sysfs says of one PMU: a performance monitoring unit, which provides events.
//!
//! A PMU's folder names some events in `events/`, as *terms* such as `event=0xcd,umask=0x1`. The
//! files in `format/` say which bits of an event's config each term sets.

use super::spec::EventConfig;
use crate::sysfs;
use memprof_trace::CpuId;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The folder in which the kernel has a folder for each PMU.
pub const PMU_FOLDER: &str = "/sys/bus/event_source/devices";

/// The one PMU of a CPU whose cores are all alike.
pub const CORE_PMU: &str = "cpu";
/// A hybrid CPU has a PMU for each kind of core, such as `cpu_core` or `cpu_lowpower`.
const HYBRID_CORE_PREFIX: &str = "cpu_";
/// The names of the other PMUs that memprof looks at start with one of these.
const OTHER_PREFIXES: [&str; 6] = [
    "ibs_op",
    "amd_umc_",
    "uncore_imc_",
    "uncore_cha_",
    "uncore_cxl",
    "uncore_b2cmi_",
];

/// The name that a format file gives to each word of a config.
const CONFIG_WORDS: [&str; 3] = ["config", "config1", "config2"];

/// One PMU.
pub struct Pmu {
    /// The name of its folder.
    pub name: String,
    /// The number by which its events are opened.
    pub number: u32,
    folder: PathBuf,
}

impl Pmu {
    /// Returns the PMU of this name in the folder `devices`, if there is one.
    pub fn find(devices: &Path, name: &str) -> Option<Pmu> {
        let folder = devices.join(name);
        Some(Pmu {
            name: name.to_owned(),
            number: sysfs::number(folder.join("type"))?,
            folder,
        })
    }

    /// Returns the PMU of each kind of core.
    pub fn of_cores(devices: &Path) -> Vec<Pmu> {
        let mut names = sysfs::names(devices);
        names.retain(|name| is_of_cores(name));
        let mut pmus = Vec::from_iter(names.iter().filter_map(|name| Pmu::find(devices, name)));
        pmus.sort_by_key(|pmu| pmu.number);
        pmus
    }

    /// Returns the kernel's name for its generation, such as `skylake`. Only Intel's have one.
    pub fn generation(&self) -> Option<String> {
        sysfs::text(self.folder.join("caps/pmu_name"))
    }

    /// Returns every PMU whose name is `prefix` and a number.
    pub fn instances(devices: &Path, prefix: &str) -> Vec<Pmu> {
        sysfs::numbered(devices, prefix)
            .into_iter()
            .filter_map(|index| Pmu::find(devices, &format!("{prefix}{index}")))
            .collect()
    }

    /// Returns whether its events can have this term.
    pub fn has_term(&self, term: &str) -> bool {
        self.format_file(term).exists()
    }

    /// Returns the CPUs that one of its files lists.
    pub fn cpus(&self, file: &str) -> Option<Vec<CpuId>> {
        let numbers = sysfs::list(self.folder.join(file))?;
        Some(numbers.into_iter().map(CpuId).collect())
    }

    /// Returns the config of an event that the kernel names.
    pub fn event(&self, name: &str) -> Option<EventConfig> {
        let terms = sysfs::text(self.folder.join("events").join(name))?;
        self.encode(&terms)
    }

    /// Encodes terms such as `event=0xcd,umask=0x1`. A term with no value has the value 1.
    ///
    /// Returns `None` if the PMU lacks a term, or a value does not fit.
    pub fn encode(&self, terms: &str) -> Option<EventConfig> {
        let mut config = EventConfig::default();
        for term in terms.split(',').map(str::trim) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            config = self.with_term(config, name, parse_value(value)?)?;
        }
        Some(config)
    }

    /// Returns a config with one term replaced, or `None` as [`Self::encode`] does.
    pub fn with_term(
        &self,
        mut config: EventConfig,
        term: &str,
        value: u64,
    ) -> Option<EventConfig> {
        // A term's bits may be split, as in `config:8-15,32-63`.
        let format = sysfs::text(self.format_file(term))?;
        let (word_name, bits) = format.split_once(':')?;
        let word = CONFIG_WORDS.iter().position(|&name| name == word_name)?;

        let mut unplaced = value;
        for bit in sysfs::parse_list(bits) {
            if bit < u64::BITS {
                config[word] &= !(1 << bit);
                config[word] |= (unplaced & 1) << bit;
                unplaced >>= 1;
            }
        }

        // The kernel would drop the excess without a word, and count something else.
        if unplaced != 0 {
            return None;
        }
        Some(config)
    }

    fn format_file(&self, term: &str) -> PathBuf {
        self.folder.join("format").join(term)
    }
}

fn is_of_cores(name: &str) -> bool {
    name == CORE_PMU || name.starts_with(HYBRID_CORE_PREFIX)
}

/// Returns the text of each file from which events are chosen, by its path within `devices`.
pub fn describing_files(devices: &Path) -> BTreeMap<String, String> {
    let is_other = |name: &str| OTHER_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let mut paths = Vec::new();
    for pmu in sysfs::names(devices) {
        if !is_of_cores(&pmu) && !is_other(&pmu) {
            continue;
        }
        paths.extend(["type", "cpus", "cpumask"].map(|file| format!("{pmu}/{file}")));
        for folder in ["caps", "events", "format"] {
            let files = sysfs::names(devices.join(&pmu).join(folder));
            paths.extend(files.iter().map(|file| format!("{pmu}/{folder}/{file}")));
        }
    }

    let with_text = |path: String| Some((path.clone(), sysfs::text(devices.join(path))?));
    paths.into_iter().filter_map(with_text).collect()
}

fn parse_value(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
