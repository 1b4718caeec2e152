//! `memprof record`: starts the recorder, then the program, and stays out of the way.

use super::{launch, pause};
use crate::attach::{self, Attach};
use crate::library;
use crate::output::{free_name, say};
use crate::plan::Plan;
use crate::recorder::Started;
use crate::settings::{self, Sampling};
use anyhow::{Context, Result, anyhow, bail, ensure};
use memprof_sampler::sys::SharedLog;
use memprof_sampler::sys::process::{self, HeldChild};
use memprof_sampler::{Scope, procfs};
use memprof_settings::{self as names, OutputName};
use memprof_trace::Pid;
use memprof_trace::folder::{self, Folder};
use memprof_trace::log::header::{HeaderField, Stage};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

/// How long the program's descendants get to end before they are left to it.
const DESCENDANT_WAIT: Duration = Duration::from_millis(1500);

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording's folder; %p is the pid, %h the host and %r the MPI rank [default: memprof.<program>.<pid>]
    #[arg(short, long, env = names::OUTPUT, value_name = "DIR")]
    output: Option<String>,
    /// Track only blocks of at least this size, such as 4096, 4k or 1MiB
    #[arg(long, env = names::MIN_SIZE, value_name = "SIZE", default_value = "0", value_parser = settings::size)]
    min_size: u64,
    #[command(flatten)]
    sampling: Sampling,
    /// Apply a placement plan, as `memreport --plan` writes it
    #[arg(long, env = names::PLAN, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Print nothing unless there is a problem
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "target", conflicts_with = "target", trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    attach: Attach,
}

struct Session {
    name: String,
    folder: Folder,
    log: SharedLog,
    recorder: Child,
}

pub fn run(arguments: Arguments) -> ExitCode {
    if let Some(scope) = arguments.attach.scope() {
        return attach_to(&arguments, &scope).map_or_else(launch::fail, |()| ExitCode::SUCCESS);
    }
    arguments.attach.refuse_duration();
    let prepare = || {
        let (plan, library) = (
            arguments.plan.as_deref().map(Plan::read).transpose()?,
            library::path()?,
        );
        let child = HeldChild::fork(&arguments.command).context("cannot start a process")?;
        Ok((
            plan,
            library,
            Session::start(&arguments, child.pid())?,
            child,
        ))
    };
    let (plan, library, session, child) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => return launch::fail(error),
    };
    // The recorder has written this, and deletes it when it is done.
    let compiled = std::fs::File::open(session.folder.file(folder::PLAN)).ok();
    match launch::run(
        child,
        &arguments.command[0],
        &library,
        &[(names::RECORDING, session.folder.path().as_os_str())],
    ) {
        Ok(status) => {
            plan.zip(compiled)
                .into_iter()
                .for_each(|(plan, compiled)| plan.report(&compiled, arguments.quiet));
            session.finish(arguments.quiet);
            process::exit_like(status)
        }
        Err(code) => {
            discard(session.folder.path());
            code
        }
    }
}

fn attach_to(arguments: &Arguments, scope: &Scope) -> Result<()> {
    ensure!(
        arguments.plan.is_none(),
        "a plan needs the library from the program's start; use `memprof record --plan FILE -- PROGRAM`"
    );
    ensure!(
        !arguments.sampling.paused,
        "--paused is for a program that memprof starts; leave it out when attaching"
    );
    let tell = |message: String| _ = (!arguments.quiet).then(|| say("memprof", message));
    attach::prepare();
    if let Some(folder) = arguments.attach.own_recording() {
        let name = folder.path().display();
        if pause::is_paused(&folder)? {
            ensure!(
                arguments.output.is_none(),
                "that process is recording into {name}, and its samples go there; leave out -o"
            );
            tell(format!(
                "sampling into {name}, which that process is already making"
            ));
            return pause::resume_for(&folder, arguments.attach.duration)
                .map(|()| tell(format!("paused again; read it with `memreport {name}`")));
        }
        tell(format!(
            "that process is also recording into {name}, which has its heap objects"
        ));
    }
    let (program, pid) = match scope {
        Scope::Processes(pids) => (
            procfs::thread_name(pids[0], memprof_trace::Tid(pids[0].0)).unwrap_or_default(),
            pids[0],
        ),
        _ => ("attached".into(), Pid(std::process::id())),
    };
    // An earlier attach to the same process has the same default name.
    let wanted = folder_name(
        arguments,
        &program.replace(
            |c: char| c == '/' || c.is_whitespace() || c.is_control(),
            "_",
        ),
        pid,
    );
    let name = match arguments.output {
        Some(_) => wanted,
        None => free_name(Path::new(&wanted)).display().to_string(),
    };
    let (log, folder) = (
        create_log(Path::new(&name), 0)?,
        Folder::open(Path::new(&name))?,
    );
    let started = Started::attached(&folder, log, &arguments.sampling, scope)
        .inspect_err(|_| discard(folder.path()))?;
    tell(format!(
        "attached to {}; Ctrl-C stops",
        scope.attached().unwrap_or_default()
    ));
    started.record_until(attach::stopwatch(arguments.attach.duration));
    tell(format!("recorded {name}; read it with `memreport {name}`"));
    Ok(())
}

fn folder_name(arguments: &Arguments, program: &str, pid: Pid) -> String {
    let (rank, mut name) = (
        names::RANK_VARIABLES
            .iter()
            .find_map(|name| std::env::var(name).ok()),
        String::new(),
    );
    let parts = OutputName {
        program,
        pid: pid.0,
        host: &procfs::host_name(),
        rank: rank.as_deref(),
    };
    _ = parts.write(
        arguments
            .output
            .as_deref()
            .filter(|pattern| !pattern.is_empty()),
        &mut name,
    );
    name
}

pub fn create_log(path: &Path, min_size: u64) -> Result<SharedLog> {
    SharedLog::create(path, min_size).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if path.is_dir() => {
            anyhow!(
                "{} already holds a recording; delete it, or name another folder with -o (under MPI, with %r in it)",
                path.display()
            )
        }
        _ => anyhow!("cannot record into {}: {error}; name another folder with -o", path.display()),
    })
}

/// Removes a recording that never began, and nothing else that is in its folder.
pub fn discard(path: &Path) {
    [
        folder::LIFETIMES,
        folder::SAMPLES,
        folder::JOINED,
        folder::SYMBOLS,
        folder::PLAN,
    ]
    .iter()
    .for_each(|name| _ = std::fs::remove_file(path.join(name)));
    _ = std::fs::remove_dir(path);
}

impl Session {
    fn start(arguments: &Arguments, pid: Pid) -> Result<Session> {
        let name = folder_name(
            arguments,
            &Path::new(&arguments.command[0])
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
            pid,
        );
        let log = create_log(Path::new(&name), arguments.min_size)?;
        let path: PathBuf = std::fs::canonicalize(&name)?;
        let recorder =
            start_recorder(arguments, &path, pid, &log).inspect_err(|_| discard(&path))?;
        Ok(Session {
            name,
            folder: Folder::open(&path)?,
            log,
            recorder,
        })
    }

    fn finish(mut self, quiet: bool) {
        self.log.header().increment(HeaderField::FlushesWanted);
        self.log.wake(HeaderField::FlushesWanted);
        let (name, started) = (&self.name, Instant::now());
        loop {
            let has_died = !matches!(self.recorder.try_wait(), Ok(None));
            match self.log.header().stage() {
                _ if self.log.is_deleted() => {
                    return say(
                        "memprof",
                        format_args!("{name} was deleted during the run, so there is no recording"),
                    );
                }
                Stage::Finished | Stage::Folded if quiet => return,
                Stage::Finished | Stage::Folded => {
                    return say(
                        "memprof",
                        format_args!("recorded {name}; read it with `memreport {name}`"),
                    );
                }
                _ if has_died => {
                    return say(
                        "memprof",
                        format_args!(
                            "the recorder died, so {name} is incomplete; `memreport {name}` reads what there is"
                        ),
                    );
                }
                Stage::Recording if started.elapsed() > DESCENDANT_WAIT => {
                    return say(
                        "memprof",
                        format_args!(
                            "processes that the program started are still running, and go on recording into {name}"
                        ),
                    );
                }
                stage => self
                    .log
                    .wait(HeaderField::Stage, stage as u64, Duration::from_millis(20)),
            }
        }
    }
}

fn start_recorder(arguments: &Arguments, path: &Path, pid: Pid, log: &SharedLog) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg("recorder")
        .arg(path)
        .args([&pid.to_string(), "--before-exec"]);
    command
        .envs(arguments.sampling.to_environment())
        .env_remove("LD_PRELOAD");
    command.envs(arguments.plan.as_ref().map(|plan| (names::PLAN, plan)));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut recorder = process::detach(&mut command)
        .spawn()
        .context("cannot start the recorder")?;
    while log.header().stage() == Stage::Starting && recorder.try_wait()?.is_none() {
        log.wait(
            HeaderField::Stage,
            Stage::Starting as u64,
            Duration::from_millis(50),
        );
    }
    match log.header().stage() {
        Stage::Starting => bail!("the recorder died as it started; run `memprof doctor`"),
        Stage::LifetimesOnly => bail!(log.header().message()),
        _ => Ok(recorder),
    }
}
