//! The recorder: the detached process beside the program. One thread samples, one folds, and one listens.

use crate::plan::Plan;
use crate::settings::Sampling;
use anyhow::{Result, anyhow};
use memprof_join::Folding;
use memprof_sampler::sources::Options;
use memprof_sampler::sys::{self, SharedLog};
use memprof_sampler::{ProgramFacts, Sampler, procfs};
use memprof_trace::folder::{CHECKPOINTS, Folder, PLAN, SAMPLES};
use memprof_trace::frames::FrameWriter;
use memprof_trace::log::header::{Field, Stage};
use memprof_trace::sample::{Batch, Note, Record};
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
    root: Pid,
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
    let started = start(&arguments, &folder, &log);
    if let Err(error) = &started {
        let prefix = if arguments.before_exec { "" } else { "recording lifetimes only, with no accesses: " };
        log.header().set_message(format!("{prefix}{error:#}").as_bytes());
        log.header().set(Field::SignalPeriod, 0);
    }
    log.header().set(Field::Heartbeat, sys::now().0);
    log.header().set_stage(if started.is_ok() { Stage::Recording } else { Stage::LifetimesOnly });
    log.wake(Field::Stage);
    let (mut recorder, folding, alarm) = started?;
    // Staying would keep the program's file system from being unmounted.
    _ = std::env::set_current_dir("/");
    let ((tell_folder, batches), (tell_sampler, facts)) = (mpsc::sync_channel(1), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(|| fold(folding, batches, tell_sampler, &folder, &log));
        recorder.sample(alarm, tell_folder, facts);
    });
    Ok(())
}

fn start(arguments: &Arguments, folder: &Folder, log: &Arc<SharedLog>) -> Result<(Recorder, Folding, UnixStream)> {
    let (symbols, mut problems) = (Folding::claim(folder)?, Vec::new());
    let (sampling, root) = (Sampling::from_environment(&mut problems), Pid(arguments.pid));
    let compile =
        |path: PathBuf| Plan::read(&path).and_then(|plan| plan.compile_to(&folder.file(PLAN)).map(|file| (plan, file)));
    let plan = std::env::var_os(memprof_trace::settings::PLAN).filter(|path| !path.is_empty()).map(PathBuf::from);
    let plan = plan
        .and_then(|path| compile(path).map_err(|error| problems.push(format!("no plan is applied: {error:#}"))).ok());
    if arguments.before_exec && !problems.is_empty() {
        return Err(anyhow!(problems.join("; ")));
    }
    let samples = FrameWriter::create(&folder.file(SAMPLES))?;
    let (folding, alarm) = (Folding::start(folder, symbols, !sampling.no_fold)?, listen(log.clone())?);
    // Events must not take the descriptors that reading the program's files will need.
    let _reserve: Vec<_> = (0..RESERVED_DESCRIPTORS).map(|_| alarm.try_clone()).collect();
    let open = |options: &Options| Sampler::start(log.clone(), options, root, arguments.before_exec);
    let sampler = open(&sampling.options()).or_else(|reason| {
        problems.push(format!("{reason}; using the best source that opens"));
        if arguments.before_exec { Err(reason) } else { open(&Options { source: None, ..sampling.options() }) }
    });
    log.header().set_message(problems.join("; ").as_bytes());
    let records = problems.into_iter().map(|problem| (sys::now(), Record::Note(Note::Warning(problem)))).collect();
    let pending = Batch { records, ..Batch::default() };
    let recorder = Recorder {
        log: log.clone(),
        root,
        sampler: sampler.map_err(|reason| anyhow!(reason))?,
        samples,
        pending,
        written_at: Time(0),
        plan,
    };
    Ok((recorder, folding, alarm))
}

/// Keeps the heartbeat, and makes the result readable whenever a process asks for a flush.
fn listen(log: Arc<SharedLog>) -> Result<UnixStream> {
    let (mut bell, alarm) = UnixStream::pair()?;
    alarm.set_nonblocking(true)?;
    let mut seen = 0;
    std::thread::Builder::new().spawn(move || {
        loop {
            log.wait(Field::FlushesWanted, seen, Duration::from_millis(100));
            log.header().set(Field::Heartbeat, sys::now().0);
            let wanted = log.header().get(Field::FlushesWanted);
            if std::mem::replace(&mut seen, wanted) != wanted {
                _ = bell.write(&[0]);
            }
        }
    })?;
    Ok(alarm)
}

impl Recorder {
    fn sample(&mut self, mut alarm: UnixStream, tell_folder: SyncSender<()>, facts: Receiver<ProgramFacts>) {
        let log = self.log.clone();
        let mut flushed_at = Time(0);
        loop {
            // A flush is the sign of an exit, so look again soon.
            self.sampler
                .wait(alarm.as_raw_fd(), if sys::now().since(flushed_at) < BATCH_INTERVAL_NS { 1 } else { i32::MAX });
            _ = alarm.read(&mut [0; 256]);
            facts.try_iter().for_each(|facts| self.sampler.learn(facts));
            let (wanted, is_over) = (log.header().get(Field::FlushesWanted), self.is_over());
            let is_flush = wanted != log.header().get(Field::FlushesDone);
            if is_over {
                self.note_plan_problems();
            }
            if let Some(batch) = self.sampler.round(is_flush || is_over)
                && self.store(batch, is_flush || is_over)
            {
                _ = tell_folder.try_send(());
            }
            if is_flush {
                log.header().set(Field::FlushesDone, wanted);
                log.wake(Field::FlushesDone);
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
        let problems =
            self.plan.iter().flat_map(|(plan, file)| plan.verdicts(file)).filter(|verdict| verdict.is_problem);
        self.pending
            .records
            .extend(problems.map(|problem| (self.written_at, Record::Note(Note::Warning(problem.text)))));
    }

    /// Returns whether a batch was written.
    fn store(&mut self, mut batch: Batch, is_urgent: bool) -> bool {
        self.pending.until = batch.until;
        self.pending.records.append(&mut batch.records);
        let is_idle = self.pending.records.is_empty() && self.log.header().latest().time < self.written_at;
        if !is_urgent
            && batch.until.time.since(self.written_at)
                < if is_idle { IDLE_BATCH_INTERVAL_NS } else { BATCH_INTERVAL_NS }
        {
            return false;
        }
        self.written_at = batch.until.time;
        let written = self.samples.append(&self.pending);
        self.pending.records.retain(|(_, record)| written.is_err() && matches!(record, Record::Note(Note::Setup(_))));
        if let Err(error) = &written {
            self.pending
                .records
                .push((self.written_at, Record::Note(Note::Incomplete(format!("samples were lost: {error}")))));
        }
        written.is_ok()
    }

    fn is_over(&self) -> bool {
        let header = self.log.header();
        if self.log.is_deleted() {
            // Nobody can read it, so the program should not go on filling the disk with it.
            header.set(Field::CapacityChunks, 0);
            header.set(Field::SignalPeriod, 0);
            header.set_stage(Stage::Finishing);
            return true;
        }
        let is_mid_exec = header.get(Field::ExecsPending) > 0
            && sys::now().since(Time(header.get(Field::LatestExec))) < EXEC_GRACE_NS;
        let is_quiet = self.sampler.all_tasks_have_ended() && (self.sampler.follows_every_task() || !is_mid_exec);
        if !is_quiet || self.log.is_in_use() || !procfs::is_gone(self.root) {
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

fn fold(
    mut folding: Folding,
    batches: Receiver<()>,
    tell_sampler: mpsc::Sender<ProgramFacts>,
    folder: &Folder,
    log: &SharedLog,
) {
    for () in batches {
        while folding.step(|chunk| log.recycle(chunk)).unwrap_or(false) {
            _ = tell_sampler
                .send(ProgramFacts { pids: folding.live_pids(), thread_pointers: folding.take_thread_pointers() });
        }
    }
    // If the sampler has failed, the program is still running, and cutting the log would give it SIGBUS.
    if log.header().stage() == Stage::Finishing && !log.is_deleted() {
        let is_folded = folding.finish().unwrap_or(false);
        close(folder, log, is_folded);
    }
    // Readers wait for the lock that this holds, and `record` for the stage.
    folding.release();
    log.wake(Field::Stage);
}

fn close(folder: &Folder, log: &SharedLog, is_folded: bool) {
    const READER_WAIT: Duration = Duration::from_millis(20);
    let no_readers =
        (0..3000).find_map(|_| folder.try_exclude_readers().ok_or_else(|| std::thread::sleep(READER_WAIT)).ok());
    let is_folded = is_folded && no_readers.is_some();
    _ = std::fs::remove_file(folder.file(PLAN));
    log.header().set_stage(if is_folded { Stage::Folded } else { Stage::Finished });
    _ = log.trim(!is_folded);
    if is_folded {
        [SAMPLES].iter().chain(&CHECKPOINTS).for_each(|name| _ = std::fs::remove_file(folder.file(name)));
    }
}
