//! The user's choices of how to sample.
//!
//! `memprof record` takes them as flags. A recorder, which is a process of its own, reads them from
//! environment variables: those that `record` sets for it, or those that the user gave a program
//! that was started with `LD_PRELOAD` alone.
//!
//! To fold is to reduce the blocks' lifetimes to totals as the run goes, which keeps a recording
//! small. A recorder does that unless it is told not to.

use crate::settings::{cycles, frequency, switch};
use clap::{Args, ValueEnum};
use memprof_recorder::RecorderSettings;
use memprof_sampler::event_specs::{PMU_FOLDER, Tuning};
use memprof_sampler::sources::{EventsPer, FaultRecording, SourceOptions};
use memprof_settings as variables;
use memprof_trace::sample::Source;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::process::Command;

/// The values of `--source`. A doc comment on one is its text in `--help`.
#[derive(Clone, Copy, Default, ValueEnum, Serialize, Deserialize)]
pub enum SourceChoice {
    /// The best that opens
    #[default]
    Auto,
    // This is Intel's hardware sampling.
    Pebs,
    // This is AMD's hardware sampling.
    Ibs,
    // The kernel's timer samples instructions, from which the addresses are worked out.
    Timer,
    // The library's own timer does the same, where perf events are forbidden.
    Signal,
    /// Lifetimes only
    None,
}

/// The values of `--faults`. A doc comment on one is its text in `--help`.
#[derive(Clone, Copy, Default, ValueEnum, Serialize, Deserialize)]
pub enum FaultChoice {
    /// Every fault's address, and a few stacks
    #[default]
    FirstTouch,
    /// Every fault's address, stack and latency
    Full,
    // No page faults are recorded.
    Off,
}

/// The values of `--events-per`. A doc comment on one is its text in `--help`.
#[derive(Clone, Copy, Default, ValueEnum, Serialize, Deserialize)]
pub enum EventsPerChoice {
    /// CPU on a large machine where that is allowed, and otherwise thread
    #[default]
    Auto,
    /// Leaves other programs alone
    Thread,
    /// Makes new threads cheap, but interrupts other programs and needs privileges
    Cpu,
}

/// The flags that say how to sample.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct SamplingFlags {
    /// Where accesses come from
    #[arg(long, env = variables::SOURCE, value_enum, default_value_t, ignore_case = true)]
    pub source: SourceChoice,

    /// Samples a second for each thread, throughout; without it the rate falls in a long or busy run
    #[arg(short = 'F', long, env = variables::FREQUENCY)]
    #[arg(value_name = "HZ", value_parser = frequency)]
    pub frequency: Option<u32>,

    /// Which page faults to record
    #[arg(long, env = variables::FAULTS, value_enum, default_value_t, ignore_case = true)]
    pub faults: FaultChoice,

    /// What the kernel's events are opened for
    #[arg(long, env = variables::EVENTS_PER, value_enum, default_value_t, ignore_case = true)]
    #[arg(value_name = "WHAT")]
    pub events_per: EventsPerChoice,

    /// With PEBS or IBS, sample only loads that took at least this long
    #[arg(long, env = variables::MIN_LATENCY, value_name = "CYCLES", value_parser = cycles)]
    pub min_latency: Option<u16>,

    /// With IBS, sample only accesses that missed the L3 cache
    #[arg(long, env = variables::L3_MISS_ONLY, value_parser = switch)]
    pub l3_miss_only: bool,

    /// Keep every block's lifetime, as `import --into` needs [env: MEMPROF_FOLD=0]
    #[arg(long)]
    pub no_fold: bool,

    /// Track allocations from the start, but sample only after `memprof resume` or during
    /// `record -p`
    #[arg(long, env = variables::PAUSED, value_parser = switch)]
    pub paused: bool,

    /// Also measure how much of each mapping is in use. This clears the kernel's marks of recent
    /// use
    #[arg(long, env = variables::WORKING_SET, value_parser = switch)]
    pub working_set: bool,
}

impl SamplingFlags {
    /// Reads the choices from the environment.
    ///
    /// A bad value must not stop the program, so it gives way to the default, and a sentence about
    /// it is added to `problems`.
    pub fn from_environment(problems: &mut Vec<String>) -> SamplingFlags {
        SamplingFlags {
            source: variable(variables::SOURCE, choice, problems).unwrap_or_default(),
            frequency: variable(variables::FREQUENCY, frequency, problems),
            faults: variable(variables::FAULTS, choice, problems).unwrap_or_default(),
            events_per: variable(variables::EVENTS_PER, choice, problems).unwrap_or_default(),
            min_latency: variable(variables::MIN_LATENCY, cycles, problems),
            l3_miss_only: variable(variables::L3_MISS_ONLY, switch, problems).unwrap_or(false),
            paused: variable(variables::PAUSED, switch, problems).unwrap_or(false),
            working_set: variable(variables::WORKING_SET, switch, problems).unwrap_or(false),
            no_fold: variable(variables::FOLD, switch, problems) == Some(false),
        }
    }

    /// Reads the choices from the environment, and only logs a bad value.
    pub fn from_environment_or_defaults() -> SamplingFlags {
        let mut problems = Vec::new();
        let flags = SamplingFlags::from_environment(&mut problems);
        for problem in problems {
            log::warn!("{problem}");
        }
        flags
    }

    /// Sets the variables from which a recorder that `command` starts will read these choices.
    pub fn pass_to(&self, command: &mut Command) {
        command
            .env(variables::SOURCE, name_of(&self.source))
            .env(variables::FREQUENCY, text_or_empty(self.frequency))
            .env(variables::FAULTS, name_of(&self.faults))
            .env(variables::EVENTS_PER, name_of(&self.events_per))
            .env(variables::MIN_LATENCY, text_or_empty(self.min_latency))
            .env(variables::L3_MISS_ONLY, self.l3_miss_only.to_string())
            .env(variables::PAUSED, self.paused.to_string())
            .env(variables::WORKING_SET, self.working_set.to_string());
        // Without the flag, the recorder inherits whatever the user has set.
        if self.no_fold {
            command.env(variables::FOLD, "0");
        }
    }

    /// Returns these choices as a recorder takes them.
    pub fn recorder_settings(&self) -> RecorderSettings {
        RecorderSettings {
            sources: self.source_options(),
            folds: !self.no_fold,
        }
    }

    /// Returns these choices as the sampler takes them.
    pub fn source_options(&self) -> SourceOptions {
        let source = match self.source {
            SourceChoice::Auto => None,
            SourceChoice::Pebs => Some(Source::Pebs),
            SourceChoice::Ibs => Some(Source::Ibs),
            SourceChoice::Timer => Some(Source::Timer),
            SourceChoice::Signal => Some(Source::Signal),
            SourceChoice::None => Some(Source::None),
        };
        let faults = match self.faults {
            FaultChoice::FirstTouch => FaultRecording::FirstTouch,
            FaultChoice::Full => FaultRecording::Full,
            FaultChoice::Off => FaultRecording::Off,
        };
        let tuning = Tuning {
            frequency: self.frequency,
            min_latency: self.min_latency,
            l3_miss_only: self.l3_miss_only,
            cpus: None,
        };
        let events_per = match self.events_per {
            EventsPerChoice::Auto => EventsPer::Either,
            EventsPerChoice::Thread => EventsPer::Thread,
            EventsPerChoice::Cpu => EventsPer::Cpu,
        };
        SourceOptions {
            source,
            faults,
            tuning,
            events_per,
            starts_paused: self.paused,
            watches_working_set: self.working_set,
            watches: Vec::new(),
            pmu_folder: pmu_folder(),
        }
    }
}

/// Returns the folder in which the kernel describes the CPU's performance monitoring units.
pub fn pmu_folder() -> PathBuf {
    std::env::var_os(variables::PMU_DIR).map_or(PMU_FOLDER.into(), PathBuf::from)
}

/// Returns the value of a variable, unless it is unset, empty, or a problem.
fn variable<T>(
    name: &str,
    parse: fn(&str) -> Result<T, String>,
    problems: &mut Vec<String>,
) -> Option<T> {
    let text = std::env::var_os(name)?;
    if text.is_empty() {
        return None;
    }
    let text = text.to_string_lossy();
    match parse(&text) {
        Ok(value) => Some(value),
        Err(remedy) => {
            problems.push(format!("{name}={text} is not valid: {remedy}"));
            None
        }
    }
}

/// Reads the name of one of an enum's values, in any case.
fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    let ignore_case = true;
    T::from_str(text.trim(), ignore_case).map_err(|_| {
        let names: Vec<String> = T::value_variants().iter().map(name_of).collect();
        format!("give one of {}", names.join(", "))
    })
}

fn name_of(value: &impl ValueEnum) -> String {
    text_or_empty(
        value
            .to_possible_value()
            .as_ref()
            .map(|value| value.get_name()),
    )
}

fn text_or_empty(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}
