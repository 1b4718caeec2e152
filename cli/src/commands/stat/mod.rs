//! `memprof stat` prints a line of counts for each interval: page faults, the kernel's NUMA
//! balancing, and hardware counters. It takes no samples and makes no recording.

mod interval;

use super::launch::{HeldProgram, LaunchError};
use crate::attach::{self, AttachFlags, Deadline, TARGET};
use crate::output::tell;
use crate::{sampling, settings};
use anyhow::{Context, Result, anyhow};
use interval::IntervalCounts;
use memprof_sampler::stat::Stat;
use memprof_sampler::sys::process;
use memprof_sampler::{Scope, procfs};
use memprof_trace::Pid;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const LINES_FOR_EACH_HEADING: u32 = 24;
/// This is the longest that it takes to notice that it is time to stop.
const STOP_POLL: Duration = Duration::from_millis(10);
/// A last interval that counted nothing is left out if it is this many times shorter than the rest.
const SLIVER_DIVISOR: u32 = 20;

/// The arguments of `memprof stat`.
#[derive(clap::Args)]
pub struct StatArguments {
    /// How often to print
    #[arg(short, long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = settings::duration)]
    interval: Duration,

    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,

    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// A program to run, and its arguments
    #[arg(required_unless_present = TARGET, conflicts_with = TARGET)]
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,

    #[command(flatten)]
    attach: AttachFlags,
}

/// Open counters, and where their counts go.
struct CountPrinter<'a> {
    arguments: &'a StatArguments,
    counters: Stat,
    out: Box<dyn Write + Send>,
}

/// Runs the command. When it starts a program, it exits as that program does.
pub fn run(arguments: &StatArguments) -> Result<ExitCode> {
    let out = open_output(arguments)?;
    let Some(scope) = arguments.attach.scope() else {
        return count_program(arguments, out);
    };

    attach::prepare();
    let printer = CountPrinter::open(arguments, &scope, out)?;
    let deadline = Deadline::after(arguments.attach.duration);
    printer.print_until(|| deadline.has_come() || has_ended(&scope))?;
    Ok(ExitCode::SUCCESS)
}

fn open_output(arguments: &StatArguments) -> Result<Box<dyn Write + Send>> {
    let Some(path) = &arguments.output else {
        return Ok(Box::new(io::stdout()));
    };
    let name = path.display();
    let file = File::create(path)
        .with_context(|| format!("cannot write {name}; name another place with -o"))?;
    Ok(Box::new(file))
}

/// Runs the program on this thread, which passes signals on to it, and prints on another.
fn count_program(arguments: &StatArguments, out: Box<dyn Write + Send>) -> Result<ExitCode> {
    arguments.attach.refuse_duration();
    let program = HeldProgram::fork(&arguments.command)?;
    memprof_sampler::sys::process::raise_descriptor_limit();
    let scope = Scope::Program {
        pid: program.pid(),
        from_exec: true,
    };
    let printer = CountPrinter::open(arguments, &scope, out)?;

    let program_has_ended = AtomicBool::new(false);
    let outcome = std::thread::scope(|threads| {
        let printing =
            threads.spawn(|| printer.print_until(|| program_has_ended.load(Ordering::Acquire)));
        let outcome = program.run(&[]).map_err(LaunchError::report);
        program_has_ended.store(true, Ordering::Release);

        // A panic has printed its own message. Neither it nor an error hides the program's status.
        if let Ok(Err(error)) = printing.join() {
            tell(format!("{error:#}"));
        }
        outcome
    });

    match outcome {
        Ok(status) => process::exit_like(status),
        Err(code) => Ok(code),
    }
}

fn has_ended(scope: &Scope) -> bool {
    match scope {
        Scope::Processes(pids) => pids.iter().all(|&pid| procfs::is_gone(pid)),
        Scope::Threads(tids) => tids.iter().all(|tid| procfs::is_gone(Pid(tid.0))),
        _ => false,
    }
}

impl<'a> CountPrinter<'a> {
    fn open(
        arguments: &'a StatArguments,
        scope: &Scope,
        out: Box<dyn Write + Send>,
    ) -> Result<CountPrinter<'a>> {
        let counters =
            Stat::start(scope, &sampling::pmu_folder()).map_err(|reason| anyhow!(reason))?;
        Ok(CountPrinter {
            arguments,
            counters,
            out,
        })
    }

    /// Prints a line for each interval, until `should_stop` says so or the reader goes away.
    fn print_until(mut self, should_stop: impl Fn() -> bool) -> Result<()> {
        let interval = self.arguments.interval;
        let started = Instant::now();
        let mut previous_end = Duration::ZERO;

        for line in 0.. {
            let due = interval.saturating_mul(line + 1);
            while !should_stop() && started.elapsed() < due {
                let remaining = due.saturating_sub(started.elapsed());
                std::thread::sleep(remaining.min(STOP_POLL));
            }
            let is_last = should_stop();

            let (readings, system) = self.counters.read();
            let end = started.elapsed();
            let counts = IntervalCounts {
                end,
                length: end - previous_end,
                readings,
                system,
            };
            previous_end = end;

            let is_sliver = counts.length < interval / SLIVER_DIVISOR && counts.is_empty();
            if is_last && is_sliver && line > 0 {
                break;
            }
            match self.print(&counts, line) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                printed => printed.context("cannot write the output")?,
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn print(&mut self, counts: &IntervalCounts, line: u32) -> io::Result<()> {
        let reasons = &self.counters.reasons;
        if self.arguments.json {
            return writeln!(self.out, "{}", counts.json(reasons));
        }

        if line == 0 {
            interval::write_legend(reasons, &mut self.out)?;
        }
        if line.is_multiple_of(LINES_FOR_EACH_HEADING) {
            writeln!(self.out, "{}", counts.heading_line())?;
        }
        writeln!(self.out, "{}", counts.value_line())
    }
}
