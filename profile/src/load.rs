//! Makes a profile of recordings on disk.

use crate::draft::Draft;
use crate::gather::{Gatherer, ProfileShare, RunContext, TaskSurvey};
use crate::model::Profile;
use crate::options::{LoadOptions, SampleLimit};
use memprof_join::{ReadOutcome, read_recording, read_setup};
use memprof_symbols::{BetterNames, RecordingNames, Symbolizer};
use memprof_trace::Result;
use memprof_trace::folder::{Folder, JOINED, ReaderLock, SYMBOLS};
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::sample::Note;

const READ_UNLOCKED: &str = "the recorder was changing the recording and seems to be stopped, so \
    counts may be off; let it go on or kill it, and report again";

/// Looking names up has a fixed cost for each binary, so it is done for this many records at a
/// time.
const RECORDS_NAMED_AT_A_TIME: usize = 1 << 16;
/// No more recordings than this are read at once, since each has its own tables meanwhile.
const MAX_READERS: usize = 16;

impl Profile {
    /// Reads recordings, and merges the objects that they have in common.
    pub fn load(folders: &[Folder], options: &LoadOptions) -> Result<Profile> {
        let draft = match folders {
            [only] => read_draft(only, options, ProfileShare::whole(options))?,
            several => read_several(several, options)?,
        };
        let mut profile = draft.finish(&options.allocation_functions);
        profile.is_for_planning = options.for_planning;
        profile.folders = folders
            .iter()
            .map(|folder| folder.path().to_owned())
            .collect();
        Ok(profile)
    }
}

/// Gives each recording an equal part of the limit on kept samples, so that the result does not
/// depend on how many are read at once.
fn read_several(folders: &[Folder], options: &LoadOptions) -> Result<Draft> {
    let limit = options.sample_limit;
    let draft = read_and_merge(folders, options, limit.shared_by(folders.len()))?;

    // One busy recording can outgrow its part, and so be thinned, although all would fit together.
    // The kept samples' weights add up to at least as many as there were. Only a short job fits,
    // so reading it again costs little.
    let kept = &draft.profile.samples;
    let offered: u64 = kept.iter().map(|sample| sample.weight).sum();
    if draft.profile.is_thinned() && offered <= limit.0 as u64 {
        drop(draft);
        return read_and_merge(folders, options, limit);
    }
    Ok(draft)
}

/// `sample_limit` is that of each recording.
fn read_and_merge(
    folders: &[Folder],
    options: &LoadOptions,
    sample_limit: SampleLimit,
) -> Result<Draft> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);

    let mut merged = Draft::default();
    for group in folders.chunks(cores.min(MAX_READERS)) {
        std::thread::scope(|scope| {
            let mut readers = Vec::new();
            let first_run = merged.profile.runs.len();
            for (run, folder) in (first_run..).zip(group) {
                let share = ProfileShare {
                    run,
                    recording_count: folders.len(),
                    sample_limit,
                };
                readers.push(scope.spawn(move || read_draft(folder, options, share)));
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

/// Sums one recording into a draft, which is a profile whose objects have no names yet.
fn read_draft(folder: &Folder, options: &LoadOptions, share: ProfileShare) -> Result<Draft> {
    let lock = folder.hold_for_reading();
    let header = HeaderCopy::open(&folder.log_path())?;
    let header = header.view();
    let mut names = RecordingNames::read_saved(folder)?;
    let has_all_names = names.is_complete();
    let mut better = BetterNames::default();
    if options.seeks_better_names {
        better = names.drop_improvable();
    }

    let mut gatherer = Gatherer::new(RunContext {
        options,
        share,
        start: header.origin().time,
        machine: header.machine(),
        // There is none if no recorder ran. Damage is reported when the records are read.
        setup: read_setup(folder).unwrap_or_default(),
        names: &mut names,
        survey: survey_tasks(folder, options)?,
    });
    let outcome = if (has_all_names && better.modules.is_empty()) || options.saved_names_only {
        read_recording(folder, &mut |records| gatherer.add_all(records))?
    } else {
        let only = has_all_names.then_some(better.modules);
        read_and_name(folder, Symbolizer::for_past_run(only), &mut gatherer)?
    };
    for warning in better.warnings {
        gatherer.add_note(Note::Warning(warning));
    }

    if matches!(lock, ReaderLock::KeptByRecorder) {
        gatherer.add_note(Note::Warning(READ_UNLOCKED.into()));
    }

    // In either of its last two stages, a recorder has had the time to save every name.
    let has_finished = matches!(header.stage(), Stage::Finished | Stage::Folded);
    if outcome == ReadOutcome::JoinedIsCutShort {
        gatherer.add_note(cut_short(folder, JOINED));
    }
    if has_finished && !has_all_names {
        gatherer.add_note(cut_short(folder, SYMBOLS));
    }
    if let Some(live_folder) = folder.live_folder().filter(|path| !path.exists()) {
        gatherer.add_note(Note::Incomplete(format!(
            "{} was not closed, and its latest allocations are in {} on the host that made it; \
             report on that host, or once the program has ended",
            folder.path().display(),
            live_folder.display()
        )));
    }

    let mut draft = gatherer.finish();
    // It is a launcher's, which may have been given a rank's variables by another launcher.
    if !folder.inner_recordings().is_empty() {
        for run in &mut draft.profile.runs {
            run.setup.rank = None;
            run.setup.job_size = None;
        }
    }
    Ok(draft)
}

fn cut_short(folder: &Folder, file: &str) -> Note {
    let path = folder.file(file);
    Note::Incomplete(format!(
        "{} is cut short, damaged or missing",
        path.display()
    ))
}

/// Reads the recording once beforehand, if the filter goes by what its tasks were called in the
/// end.
fn survey_tasks(folder: &Folder, options: &LoadOptions) -> Result<TaskSurvey> {
    let mut survey = TaskSurvey::default();
    if options.filter.needs_task_names() {
        read_recording(folder, &mut |records| {
            for record in &records {
                survey.observe(record);
            }
        })?;
    }
    Ok(survey)
}

/// Reads a recording whose recorder did not save every name, and looks them up in the binaries.
fn read_and_name(
    folder: &Folder,
    mut symbolizer: Symbolizer,
    gatherer: &mut Gatherer,
) -> Result<ReadOutcome> {
    let mut waiting = Vec::new();
    let outcome = read_recording(folder, &mut |records| {
        waiting.extend(records);
        if waiting.len() >= RECORDS_NAMED_AT_A_TIME {
            name_and_add(&mut waiting, &mut symbolizer, gatherer);
        }
    })?;
    name_and_add(&mut waiting, &mut symbolizer, gatherer);
    Ok(outcome)
}

/// Samples are summed by named object as they pass, so their names must be known first.
fn name_and_add(
    records: &mut Vec<JoinedRecord>,
    symbolizer: &mut Symbolizer,
    gatherer: &mut Gatherer,
) {
    for record in records.iter() {
        symbolizer.observe(record);
    }
    for part in symbolizer.resolve() {
        gatherer.learn_names(part);
    }
    gatherer.add_all(records.drain(..));
}
