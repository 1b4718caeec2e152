//! How to sample: flags for `memprof record`, and the variables that the bare library's recorder reads.

use clap::{Args, ValueEnum};
use memprof_sampler::event_specs::{PMU_FOLDER, Tuning};
use memprof_sampler::sources::{Faults, SourceOptions};
use memprof_settings as names;
use memprof_trace::Time;
use memprof_trace::sample::Source;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SourceChoice {
    /// The best that opens
    #[default]
    Auto,
    Pebs,
    Ibs,
    Timer,
    Signal,
    /// Lifetimes only
    None,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum FaultChoice {
    /// Every fault's address, and a few stacks
    #[default]
    FirstTouch,
    /// Every fault's address, stack and latency
    Full,
    Off,
}

#[derive(Args, Clone, Default)]
pub struct Sampling {
    /// Where accesses come from
    #[arg(long, env = names::SOURCE, value_enum, default_value_t, ignore_case = true)]
    pub source: SourceChoice,
    /// Samples a second for each thread
    #[arg(short = 'F', long, env = names::FREQUENCY, value_name = "HZ", value_parser = frequency)]
    pub frequency: Option<u32>,
    /// Which page faults to record
    #[arg(long, env = names::FAULTS, value_enum, default_value_t, ignore_case = true)]
    pub faults: FaultChoice,
    /// With PEBS or IBS, sample only loads that took at least this long
    #[arg(long, env = names::MIN_LATENCY, value_name = "CYCLES", value_parser = cycles)]
    pub min_latency: Option<u16>,
    /// With IBS, sample only accesses that missed the L3 cache
    #[arg(long, env = names::L3_MISS_ONLY, value_parser = switch)]
    pub l3_miss_only: bool,
    /// Keep every block's lifetime, as `import --into` needs [env: MEMPROF_FOLD=0]
    #[arg(long)]
    pub no_fold: bool,
    /// Track allocations from the start, but sample only after `memprof resume` or during `record -p`
    #[arg(long, env = names::PAUSED, value_parser = switch)]
    pub paused: bool,
}

pub fn frequency(text: &str) -> Result<u32, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|hertz| (1..=100_000).contains(hertz))
        .ok_or("give a whole number from 1 to 100000".into())
}

fn cycles(text: &str) -> Result<u16, String> {
    text.trim()
        .parse()
        .map_err(|_| "give a whole number of cycles up to 65535".into())
}

fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("give 0 or 1".into()),
    }
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    let names = || {
        T::value_variants()
            .iter()
            .map(name_of)
            .collect::<Vec<_>>()
            .join(", ")
    };
    T::from_str(text.trim(), true).map_err(|_| format!("give one of {}", names()))
}

fn name_of(value: &impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

pub fn size(text: &str) -> Result<u64, String> {
    names::parse_size(text).ok_or("give a size such as 4096, 4k or 1MiB".into())
}

pub fn time(text: &str) -> Result<Time, String> {
    let (number, unit) = text.trim().split_at(
        text.trim()
            .find(char::is_alphabetic)
            .unwrap_or(text.trim().len()),
    );
    let units = [
        ("", 1e9),
        ("s", 1e9),
        ("ms", 1e6),
        ("us", 1e3),
        ("m", 60e9),
        ("min", 60e9),
        ("h", 3600e9),
    ];
    let scale = units
        .into_iter()
        .find(|(name, _)| *name == unit)
        .map(|(_, scale)| scale);
    let value = number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|value| *value >= 0.0);
    value
        .zip(scale)
        .map(|(value, scale)| Time((value * scale) as u64))
        .ok_or("give a time such as 1.5s, 200ms or 2min".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let nanoseconds = time(text)?.0.min(1 << 62);
    if nanoseconds < 1_000_000 {
        Err("give at least 1ms".into())
    } else {
        Ok(Duration::from_nanos(nanoseconds))
    }
}

fn variable<T>(
    name: &str,
    parse: fn(&str) -> Result<T, String>,
    problems: &mut Vec<String>,
) -> Option<T> {
    let text = std::env::var_os(name)
        .filter(|text| !text.is_empty())?
        .to_string_lossy()
        .into_owned();
    parse(&text)
        .map_err(|remedy| problems.push(format!("{name}={text} is not valid: {remedy}")))
        .ok()
}

impl Sampling {
    /// A bad value must not stop the program, so it gives way to the default and is added to `problems`.
    pub fn from_environment(problems: &mut Vec<String>) -> Sampling {
        Sampling {
            source: variable(names::SOURCE, choice, problems).unwrap_or_default(),
            frequency: variable(names::FREQUENCY, frequency, problems),
            faults: variable(names::FAULTS, choice, problems).unwrap_or_default(),
            min_latency: variable(names::MIN_LATENCY, cycles, problems),
            l3_miss_only: variable(names::L3_MISS_ONLY, switch, problems).unwrap_or(false),
            paused: variable(names::PAUSED, switch, problems).unwrap_or(false),
            no_fold: variable(names::FOLD, switch, problems) == Some(false),
        }
    }

    pub fn to_environment(&self) -> Vec<(&'static str, String)> {
        let always = [
            (names::SOURCE, name_of(&self.source)),
            (
                names::FREQUENCY,
                self.frequency
                    .map(|hertz| hertz.to_string())
                    .unwrap_or_default(),
            ),
            (names::FAULTS, name_of(&self.faults)),
            (
                names::MIN_LATENCY,
                self.min_latency
                    .map(|cycles| cycles.to_string())
                    .unwrap_or_default(),
            ),
            (names::L3_MISS_ONLY, self.l3_miss_only.to_string()),
            (names::PAUSED, self.paused.to_string()),
        ];
        always
            .into_iter()
            .chain(self.no_fold.then(|| (names::FOLD, "0".into())))
            .collect()
    }

    pub fn options(&self) -> SourceOptions {
        SourceOptions {
            source: match self.source {
                SourceChoice::Auto => None,
                SourceChoice::Pebs => Some(Source::Pebs),
                SourceChoice::Ibs => Some(Source::Ibs),
                SourceChoice::Timer => Some(Source::Timer),
                SourceChoice::Signal => Some(Source::Signal),
                SourceChoice::None => Some(Source::None),
            },
            faults: match self.faults {
                FaultChoice::FirstTouch => Faults::FirstTouch,
                FaultChoice::Full => Faults::Full,
                FaultChoice::Off => Faults::Off,
            },
            tuning: Tuning {
                frequency: self.frequency,
                min_latency: self.min_latency,
                l3_miss_only: self.l3_miss_only,
            },
            starts_paused: self.paused,
            watches: Vec::new(),
            pmu_folder: std::env::var_os(names::PMU_DIR).map_or(PMU_FOLDER.into(), PathBuf::from),
        }
    }
}
