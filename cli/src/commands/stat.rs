//! `memprof stat`: a line of counts for each interval.

use super::launch;
use crate::attach::{self, Attach};
use crate::output::say;
use crate::settings::{self, Sampling};
use anyhow::{Context, Result, anyhow};
use memprof_report::units;
use memprof_sampler::stat::Stat;
use memprof_sampler::sys::process::{self, HeldChild};
use memprof_sampler::{Scope, procfs};
use memprof_trace::Pid;
use memprof_trace::balancing::{SYSTEM_COUNTS, SystemCounts, Tracepoint};
use memprof_trace::sample::CounterReading;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const LINES_FOR_EACH_HEADING: usize = 24;
/// Each count's name in JSON, and its heading.
const SOFTWARE: [(&str, &str); 3] = [
    ("minor_faults", "minor"),
    ("major_faults", "major"),
    ("cpu_migrations", "cpu-moves"),
];
const TRACEPOINT_HEADINGS: [&str; 5] = ["moved", "swapped", "stuck", "skipped", "migrations"];
const SYSTEM_HEADINGS: [&str; 5] = ["hints*", "local*", "pages*", "promoted*", "demoted*"];

#[derive(clap::Args)]
pub struct Arguments {
    /// How often to print
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = settings::duration)]
    interval: Duration,
    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A program to run, and its arguments
    #[arg(
        required_unless_present = "target",
        conflicts_with = "target",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    command: Vec<OsString>,
    #[command(flatten)]
    attach: Attach,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let out: Box<dyn Write + Send> = match &arguments.output {
        Some(path) => Box::new(std::fs::File::create(path).with_context(|| {
            format!(
                "cannot write {}; name another place with -o",
                path.display()
            )
        })?),
        None => Box::new(io::stdout()),
    };
    let start = |scope: &Scope| {
        Stat::start(scope, &Sampling::default().options().pmu_folder)
            .map_err(|reason| anyhow!(reason))
    };
    if let Some(scope) = arguments.attach.scope() {
        attach::prepare();
        let (stat, should_stop) = (start(&scope)?, attach::stopwatch(arguments.attach.duration));
        return follow(&arguments, stat, out, || should_stop() || has_ended(&scope))
            .map(|()| ExitCode::SUCCESS);
    }
    arguments.attach.refuse_duration();
    let child = HeldChild::fork(&arguments.command).context("cannot start a process")?;
    let (stat, has_ended) = (
        start(&Scope::Program {
            pid: child.pid(),
            from_exec: true,
        })?,
        std::sync::OnceLock::new(),
    );
    std::thread::scope(|scope| {
        let counting = scope.spawn(|| follow(&arguments, stat, out, || has_ended.get().is_some()));
        let outcome = launch::run_alone(child, &arguments.command[0], &[]);
        _ = has_ended.set(());
        counting
            .join()
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| say("memprof", format_args!("{error:#}")));
        Ok(outcome.map_or_else(|code| code, |status| process::exit_like(status)))
    })
}

fn has_ended(scope: &Scope) -> bool {
    match scope {
        Scope::Processes(pids) => pids.iter().all(|&pid| procfs::is_gone(pid)),
        Scope::Threads(tids) => tids.iter().all(|tid| procfs::is_gone(Pid(tid.0))),
        _ => false,
    }
}

fn follow(
    arguments: &Arguments,
    mut stat: Stat,
    mut out: Box<dyn Write + Send>,
    should_stop: impl Fn() -> bool,
) -> Result<()> {
    let (start, mut previous) = (Instant::now(), Duration::ZERO);
    let mut print = |line: usize, is_last: bool| {
        let ((readings, system), now) = (stat.read(), start.elapsed());
        let interval = Interval {
            end: now,
            length: now - std::mem::replace(&mut previous, now),
            readings,
            system,
        };
        match arguments.json {
            _ if is_last
                && line > 0
                && interval.length < arguments.interval / 20
                && interval.is_empty() =>
            {
                Ok(())
            }
            true => writeln!(out, "{}", interval.json(&stat)),
            false => interval.write(&stat, line, &mut out),
        }
    };
    for line in 0.. {
        let due = arguments.interval.saturating_mul(line as u32 + 1);
        while !should_stop() && start.elapsed() < due {
            std::thread::sleep(
                due.saturating_sub(start.elapsed())
                    .min(Duration::from_millis(10)),
            );
        }
        let is_last = should_stop();
        match print(line, is_last) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(error).context("cannot write the output");
            }
            Ok(()) if !is_last => {}
            _ => break,
        }
    }
    Ok(())
}

struct Interval {
    end: Duration,
    length: Duration,
    readings: Vec<CounterReading>,
    system: SystemCounts,
}

/// The counts that are always named, each with its heading.
fn fixed() -> impl Iterator<Item = (&'static str, &'static str)> {
    SOFTWARE.into_iter().chain(
        Tracepoint::ALL
            .map(Tracepoint::name)
            .into_iter()
            .zip(TRACEPOINT_HEADINGS),
    )
}

impl Interval {
    fn is_empty(&self) -> bool {
        self.readings
            .iter()
            .all(|reading| reading.value.unwrap_or(0) == 0)
    }

    fn value(&self, name: &str) -> Option<u64> {
        self.readings
            .iter()
            .find(|reading| reading.name == name)?
            .value
    }

    fn hardware(&self) -> impl Iterator<Item = &CounterReading> {
        self.readings
            .iter()
            .filter(|reading| fixed().all(|(name, _)| name != reading.name))
    }

    fn json(&self, stat: &Stat) -> Value {
        let counter = |reading: &CounterReading| json!({"name": reading.name, "socket": reading.socket, "value": reading.value, "scaled": reading.scaled});
        let mut record = json!({
            "schema": 1,
            "end_ns": self.end.as_nanos() as u64,
            "interval_ns": self.length.as_nanos() as u64,
            "system_wide": SYSTEM_COUNTS.iter().zip(self.system).map(|((name, _), value)| (*name, value)).collect::<Value>(),
            "counters": self.hardware().map(counter).collect::<Value>(),
            "reasons": stat.reasons,
        });
        fixed().for_each(|(name, _)| record[name] = self.value(name).into());
        record
    }

    fn write(&self, stat: &Stat, line: usize, out: &mut dyn Write) -> io::Result<()> {
        let text = |value: Option<u64>| value.map_or("-".into(), units::count);
        let mut columns = vec![(
            "seconds".to_owned(),
            format!("{:.2}", self.end.as_secs_f64()),
        )];
        let is_shown = |(index, (name, _)): &(usize, (&str, _))| {
            *index < SOFTWARE.len() || self.value(name).is_some()
        };
        columns.extend(
            fixed()
                .enumerate()
                .filter(is_shown)
                .map(|(_, (name, heading))| (heading.into(), text(self.value(name)))),
        );
        columns.extend(
            SYSTEM_HEADINGS
                .into_iter()
                .zip(self.system)
                .map(|(heading, value)| (heading.into(), text(value))),
        );
        for reading in self.hardware() {
            let value = reading
                .value
                .filter(|_| reading.name.ends_with("bytes"))
                .map_or_else(|| text(reading.value), units::bytes);
            let heading = format!(
                "{}{}",
                reading.name,
                reading
                    .socket
                    .map(|socket| format!(":{socket}*"))
                    .unwrap_or_default()
            );
            columns.push((
                heading,
                format!("{}{value}", if reading.scaled { "~" } else { "" }),
            ));
        }
        if line == 0 {
            let mut by_reason: std::collections::BTreeMap<&str, Vec<&str>> = Default::default();
            stat.reasons
                .iter()
                .for_each(|(name, reason)| by_reason.entry(reason).or_default().push(name));
            by_reason.iter().try_for_each(|(reason, names)| {
                writeln!(out, "# {}: {reason}", names.join(", "))
            })?;
            writeln!(
                out,
                "# * is the whole machine's or socket's, and ~ is scaled up from part of the time"
            )?;
        }
        let row = |pick: fn(&(String, String)) -> &String| {
            columns
                .iter()
                .map(|column| format!("{:>1$}", pick(column), 1 + column.0.len().max(9)))
                .collect::<String>()
        };
        if line.is_multiple_of(LINES_FOR_EACH_HEADING) {
            writeln!(out, "{}", row(|(heading, _)| heading))?;
        }
        writeln!(out, "{}", row(|(_, value)| value))
    }
}
