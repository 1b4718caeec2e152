//! The recorder: the detached process beside the program. One thread samples, one folds, and one listens.

mod folding;

use crate::plan::Plan;
use crate::settings::Sampling;
use anyhow::{Result, anyhow};
use memprof_recorder::Folding;
use memprof_sampler::sources::SourceOptions;
use memprof_sampler::sys::{self, SharedLog};
use memprof_sampler::{ProgramFacts, Sampler, Scope, procfs};
use memprof_trace::folder::{Folder, PLAN, SAMPLES};
use memprof_trace::frames::FrameWriter;
use memprof_trace::log::header::{HeaderField, Stage};
use memprof_trace::sample::{Batch, KernelRecord, Note};
use memprof_trace::{Pid, Time};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

const RESERVED_DESCRIPTORS: usize = 16;
const BATCH_INTERVAL_NS: u64 = 15_000_000;
const IDLE_BATCH_INTERVAL_NS: u64 = 1_000_000_000;
/// From an exec to the library's start in the new program.
const EXEC_GRACE_NS: u64 = 500_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    folder: PathBuf,
    pid: u32,
    /// The process has yet to exec, and any problem is an error
    #[arg(long)]
    before_exec: bool,
}

struct Recorder {
    log: Arc<SharedLog>,
    sampler: Sampler,
    samples: FrameWriter<Batch>,
    pending: Batch,
    written_at: Time,
    /// With the file in which the program notes what became of each rule.
    plan: Option<(Plan, std::fs::File)>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    sys::process::prepare_to_record();
    let folder = Folder::open(&arguments.folder)?;
    let log = Arc::new(SharedLog::open(&folder)?);
    let started = start_for_program(&arguments, &folder, &log);
    if let Err(error) = &started {
        let prefix = if arguments.before_exec {
            ""
        } else {
            "recording lifetimes only, with no accesses: "
        };
        log.header()
            .set_message(format!("{prefix}{error:#}").as_bytes());
        log.header().set(HeaderField::SignalPeriod, 0);
    }
    log.header().set(HeaderField::Heartbeat, sys::now().0);
    log.header().set_stage(if started.is_ok() {
        Stage::Recording
    } else {
        Stage::LifetimesOnly
    });
    log.wake(HeaderField::Stage);
    let started = started?;
    // Staying would keep the program's file system from being unmounted.
    _ = std::env::set_current_dir("/");
    started.record(&|recorder| recorder.program_has_ended(Pid(arguments.pid)));
    Ok(())
}

fn start_for_program(
    arguments: &Arguments,
    folder: &Folder,
    log: &Arc<SharedLog>,
) -> Result<Started> {
    let mut problems = Vec::new();
    let sampling = Sampling::from_environment(&mut problems);
    let compile = |path: PathBuf| {
        Plan::read(&path)
            .and_then(|plan| plan.compile_to(&folder.file(PLAN)).map(|file| (plan, file)))
    };
    let plan = std::env::var_os(memprof_settings::PLAN)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let plan = plan.and_then(|path| {
        compile(path)
            .map_err(|error| problems.push(format!("no plan is applied: {error:#}")))
            .ok()
    });
    if arguments.before_exec && !problems.is_empty() {
        return Err(anyhow!(problems.join("; ")));
    }
    let scope = Scope::Program {
        pid: Pid(arguments.pid),
        from_exec: arguments.before_exec,
    };
    let open = |options: &SourceOptions| Sampler::start(Some(log.clone()), options, &scope);
    let mut started = Started::new(folder, log, !sampling.no_fold, || {
        open(&sampling.options()).or_else(|reason| {
            problems.push(format!("{reason}; using the best source that opens"));
            if arguments.before_exec {
                Err(reason)
            } else {
                open(&SourceOptions {
                    source: None,
                    ..sampling.options()
                })
            }
        })
    })?;
    log.header().set_message(problems.join("; ").as_bytes());
    started.recorder.pending.records.extend(
        problems
            .into_iter()
            .map(|problem| (sys::now(), KernelRecord::Note(Note::Warning(problem)))),
    );
    started.recorder.plan = plan;
    Ok(started)
}

/// A recorder whose events are open.
pub struct Started {
    recorder: Recorder,
    folder: Folder,
    folding: Folding,
    alarm: UnixStream,
}

impl Started {
    fn new(
        folder: &Folder,
        log: &Arc<SharedLog>,
        folds: bool,
        open: impl FnOnce() -> Result<Sampler, String>,
    ) -> Result<Started> {
        let (symbols, samples) = (
            Folding::claim(folder)?,
            FrameWriter::create(&folder.file(SAMPLES))?,
        );
        let (folding, alarm) = (
            Folding::start(folder, symbols, folds)?,
            listen(log.clone())?,
        );
        // Events must not take the descriptors that reading the program's files will need.
        let _reserve: Vec<_> = (0..RESERVED_DESCRIPTORS)
            .map(|_| alarm.try_clone())
            .collect();
        let sampler = open().map_err(|reason| anyhow!(reason))?;
        let recorder = Recorder {
            log: log.clone(),
            sampler,
            samples,
            pending: Batch::default(),
            written_at: Time(0),
            plan: None,
        };
        Ok(Started {
            recorder,
            folder: folder.clone(),
            folding,
            alarm,
        })
    }

    /// In this process, and not in one of its own: there is no program of ours for it to outlive.
    pub fn attached(
        folder: &Folder,
        log: SharedLog,
        sampling: &Sampling,
        scope: &Scope,
    ) -> Result<Started> {
        let log = Arc::new(log);
        let started = Started::new(folder, &log, !sampling.no_fold, || {
            Sampler::start(Some(log.clone()), &sampling.options(), scope)
        })?;
        log.header().set_stage(Stage::Recording);
        Ok(started)
    }

    pub fn record_until(self, should_stop: impl Fn() -> bool) {
        self.record(&|recorder| {
            let is_over = should_stop() || recorder.sampler.all_tasks_have_ended();
            is_over
                .then(|| recorder.log.header().set_stage(Stage::Finishing))
                .is_some()
        });
    }

    /// `is_over` sets the stage to `Finishing` before it says yes.
    fn record(self, is_over: &dyn Fn(&Recorder) -> bool) {
        let Started {
            mut recorder,
            folder,
            folding,
            alarm,
        } = self;
        let ((tell_folder, batches), (tell_sampler, facts), log) =
            (mpsc::sync_channel(1), mpsc::channel(), recorder.log.clone());
        std::thread::scope(|scope| {
            scope.spawn(|| folding::fold(folding, batches, tell_sampler, &folder, &log));
            recorder.sample(alarm, tell_folder, facts, is_over);
        });
    }
}

/// Keeps the heartbeat, and makes the result readable whenever a process asks for a flush.
fn listen(log: Arc<SharedLog>) -> Result<UnixStream> {
    let (mut bell, alarm) = UnixStream::pair()?;
    alarm.set_nonblocking(true)?;
    let mut seen = 0;
    std::thread::Builder::new().spawn(move || {
        loop {
            log.wait(HeaderField::FlushesWanted, seen, Duration::from_millis(100));
            log.header().set(HeaderField::Heartbeat, sys::now().0);
            let wanted = log.header().get(HeaderField::FlushesWanted);
            if std::mem::replace(&mut seen, wanted) != wanted {
                _ = bell.write(&[0]);
            }
        }
    })?;
    Ok(alarm)
}

impl Recorder {
    fn sample(
        &mut self,
        mut alarm: UnixStream,
        tell_folder: SyncSender<()>,
        facts: Receiver<ProgramFacts>,
        is_over: &dyn Fn(&Recorder) -> bool,
    ) {
        let log = self.log.clone();
        let mut flushed_at = Time(0);
        loop {
            // A flush is the sign of an exit, so look again soon.
            self.sampler.wait(
                alarm.as_raw_fd(),
                if sys::now().since(flushed_at) < BATCH_INTERVAL_NS {
                    1
                } else {
                    i32::MAX
                },
            );
            _ = alarm.read(&mut [0; 256]);
            facts.try_iter().for_each(|facts| self.sampler.learn(facts));
            let (wanted, is_over) = (
                log.header().get(HeaderField::FlushesWanted),
                self.was_deleted() || is_over(self),
            );
            let is_flush = wanted != log.header().get(HeaderField::FlushesDone);
            if is_over {
                self.note_plan_problems();
            }
            if let Some(batch) = self.sampler.round(is_flush || is_over)
                && self.store(batch, is_flush || is_over)
            {
                _ = tell_folder.try_send(());
            }
            if is_flush {
                log.header().set(HeaderField::FlushesDone, wanted);
                log.wake(HeaderField::FlushesDone);
                flushed_at = sys::now();
            }
            if is_over {
                break;
            }
        }
        if self.pending.records.is_empty() {
            _ = self.samples.finish();
        }
    }

    fn note_plan_problems(&mut self) {
        let problems = self
            .plan
            .iter()
            .flat_map(|(plan, file)| plan.verdicts(file))
            .filter(|verdict| verdict.is_problem);
        self.pending.records.extend(problems.map(|problem| {
            (
                self.written_at,
                KernelRecord::Note(Note::Warning(problem.text)),
            )
        }));
    }

    /// Returns whether a batch was written.
    fn store(&mut self, mut batch: Batch, is_urgent: bool) -> bool {
        self.pending.until = batch.until;
        self.pending.records.append(&mut batch.records);
        let is_idle =
            self.pending.records.is_empty() && self.log.header().latest().time < self.written_at;
        if !is_urgent
            && batch.until.time.since(self.written_at)
                < if is_idle {
                    IDLE_BATCH_INTERVAL_NS
                } else {
                    BATCH_INTERVAL_NS
                }
        {
            return false;
        }
        self.written_at = batch.until.time;
        let written = self.samples.append(&self.pending);
        self.pending.records.retain(|(_, record)| {
            written.is_err() && matches!(record, KernelRecord::Note(Note::Setup(_)))
        });
        if let Err(error) = &written {
            self.pending.records.push((
                self.written_at,
                KernelRecord::Note(Note::Incomplete(format!("samples were lost: {error}"))),
            ));
        }
        written.is_ok()
    }

    fn was_deleted(&self) -> bool {
        let (header, is_deleted) = (self.log.header(), self.log.is_deleted());
        if is_deleted {
            // Nobody can read it, so the program should not go on filling the disk with it.
            header.set(HeaderField::CapacityChunks, 0);
            header.set(HeaderField::SignalPeriod, 0);
            header.set_stage(Stage::Finishing);
        }
        is_deleted
    }

    fn program_has_ended(&self, root: Pid) -> bool {
        let header = self.log.header();
        let is_mid_exec = header.get(HeaderField::ExecsPending) > 0
            && sys::now().since(Time(header.get(HeaderField::LatestExec))) < EXEC_GRACE_NS;
        let is_quiet = self.sampler.all_tasks_have_ended()
            && (self.sampler.follows_every_task() || !is_mid_exec);
        if !is_quiet || self.log.is_in_use() || !procfs::is_gone(root) {
            return false;
        }
        // A process takes its lock and then reads the stage, so one of us sees the other.
        header.set_stage(Stage::Finishing);
        let was_joined = self.log.is_in_use();
        if was_joined {
            header.set_stage(Stage::Recording);
        }
        !was_joined
    }
}
