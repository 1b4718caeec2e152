//! Makes a profile of recordings on disk.

use crate::draft::Draft;
use crate::gather::{Gatherer, RunContext, TaskSurvey};
use crate::model::Profile;
use crate::options::{LoadOptions, SampleLimit};
use memprof_join::{ReadOutcome, read_recording, read_setup};
use memprof_symbols::{RecordingNames, Symbolizer};
use memprof_trace::Result;
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, SYMBOLS};
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::sample::Note;

/// A recording with no more joined records than this is held in memory rather than read twice.
/// Billions of allocations make few records, and joining them again would be slow.
const MAX_HELD_RECORDS: usize = 250_000;
/// No more recordings than this are read at once, since each has its own tables meanwhile.
const MAX_READERS: usize = 16;

impl Profile {
    /// Reads recordings, and merges the objects that they have in common.
    pub fn load(folders: &[Folder], options: &LoadOptions) -> Result<Profile> {
        let draft = match folders {
            [only] => read_draft(only, options, 0, options.sample_limit)?,
            several => read_and_merge(several, options)?,
        };
        Ok(draft.finish(&options.allocation_functions))
    }
}

fn read_and_merge(folders: &[Folder], options: &LoadOptions) -> Result<Draft> {
    // Each has an equal part of the limit, so the result does not depend on how many are read at
    // once.
    let limit = match options.sample_limit {
        SampleLimit::UNLIMITED => SampleLimit::UNLIMITED,
        SampleLimit(limit) => SampleLimit(limit / folders.len().max(1)),
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);

    let mut merged = Draft::default();
    for group in folders.chunks(cores.min(MAX_READERS)) {
        std::thread::scope(|scope| {
            let mut readers = Vec::new();
            for (run, folder) in (merged.profile.runs.len()..).zip(group) {
                readers.push(scope.spawn(move || read_draft(folder, options, run, limit)));
            }
            for reader in readers {
                match reader.join() {
                    Ok(draft) => merged.merge(draft?),
                    Err(panic) => std::panic::resume_unwind(panic),
                }
            }
            Ok(())
        })?;
    }
    Ok(merged)
}

/// Reads the recording that will be at position `run` among its profile's.
fn read_draft(
    folder: &Folder,
    options: &LoadOptions,
    run: usize,
    sample_limit: SampleLimit,
) -> Result<Draft> {
    let _keeps_files_unchanged = folder.hold_for_reading();
    let header = HeaderCopy::open(&folder.file(LIFETIMES))?;
    let header = header.view();
    let mut names = RecordingNames::read_saved(folder)?;

    // Samples are summed by named object as they pass, so two things must be known beforehand: the
    // names, and for a filter what each process and thread was called in the end.
    let needs_names = !names.is_complete() && !options.saved_names_only;
    let mut first_pass = FirstPass::default();
    if needs_names || options.filter.chooses_tasks() {
        log::debug!("reading {:?} for its names first", folder.path());
        first_pass = FirstPass::read(folder, needs_names.then_some(&mut names))?;
    }

    let mut gatherer = Gatherer::new(RunContext {
        options,
        sample_limit,
        run,
        start: header.origin().time,
        machine: header.machine(),
        setup: read_setup(folder).unwrap_or_default(),
        names: &names,
        survey: first_pass.tasks,
    });
    let outcome = match first_pass.held {
        Some(held) => {
            gatherer.add_all(held.records);
            held.outcome
        }
        None => read_recording(folder, &mut |records| gatherer.add_all(records))?,
    };

    let has_finished = matches!(header.stage(), Stage::Finished | Stage::Folded);
    if outcome == ReadOutcome::JoinedIsCutShort {
        gatherer.add_note(cut_short(folder, JOINED));
    }
    if has_finished && !names.is_complete() {
        gatherer.add_note(cut_short(folder, SYMBOLS));
    }
    Ok(gatherer.finish())
}

fn cut_short(folder: &Folder, file: &str) -> Note {
    let path = folder.file(file);
    Note::Incomplete(format!(
        "{} is cut short, damaged or missing",
        path.display()
    ))
}

/// What reading a recording once beforehand has found.
#[derive(Default)]
struct FirstPass {
    tasks: TaskSurvey,
    /// This is the whole recording, if it was small enough to hold.
    held: Option<HeldRecords>,
}

struct HeldRecords {
    records: Vec<JoinedRecord>,
    outcome: ReadOutcome,
}

impl FirstPass {
    /// With `names`, it also looks up in the binaries whatever the recorder did not save.
    fn read(folder: &Folder, names: Option<&mut RecordingNames>) -> Result<FirstPass> {
        let mut symbolizer = Symbolizer::default();
        let mut tasks = TaskSurvey::default();
        let mut held = Some(Vec::new());
        let outcome = read_recording(folder, &mut |records| {
            for record in &records {
                tasks.observe(record);
                if names.is_some() {
                    symbolizer.observe(record);
                }
            }
            held.take_if(|held| held.len() + records.len() > MAX_HELD_RECORDS);
            if let Some(held) = &mut held {
                held.extend(records);
            }
        })?;

        if let Some(names) = names {
            for part in symbolizer.resolve() {
                names.learn(part);
            }
        }
        let held = held.map(|records| HeldRecords { records, outcome });
        Ok(FirstPass { tasks, held })
    }
}
