//! Where `top` gets each interval's profile: from events of its own, or from a recording that is being made.

use anyhow::{Result, anyhow};
use memprof_profile::{Filter, LiveProfile, LoadOptions, Profile};
use memprof_sampler::sources;
use memprof_sampler::{ProgramFacts, Sampler, Scope, sys};
use memprof_trace::Time;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::log::header::HeaderCopy;
use std::time::Duration;

/// The recorder may not yet have written what is newer than this.
const RECORDER_LAG_NS: u64 = 150_000_000;
const POLL: Duration = Duration::from_millis(20);

pub enum Feed {
    Attached(Box<(Sampler, LiveProfile)>),
    /// With the time up to which it has been shown.
    Recording(Folder, Time),
}

fn readable_until(folder: &Folder) -> Result<Time> {
    let start = HeaderCopy::open(&folder.file(LIFETIMES))?
        .view()
        .origin()
        .time;
    Ok(Time(sys::now().since(start.plus(RECORDER_LAG_NS))))
}

impl Feed {
    pub fn attach(scope: &Scope, options: &sources::SourceOptions) -> Result<Feed> {
        let live = LiveProfile::new(sys::now());
        Ok(Feed::Attached(Box::new((
            Sampler::start(None, options, scope).map_err(|reason| anyhow!(reason))?,
            live,
        ))))
    }

    pub fn follow(folder: Folder) -> Result<Feed> {
        readable_until(&folder).map(|now| Feed::Recording(folder, now))
    }

    /// Takes in what there is, within a few milliseconds. Returns false once the program has ended.
    pub fn poll(&mut self) -> bool {
        match self {
            Feed::Attached(attached) => {
                let (sampler, live) = &mut **attached;
                sampler.wait(-1, POLL.as_millis() as i32);
                let has_ended = sampler.all_tasks_have_ended();
                sampler
                    .round(has_ended)
                    .into_iter()
                    .for_each(|batch| live.add(batch));
                !has_ended
            }
            Feed::Recording(folder, _) => {
                std::thread::sleep(POLL);
                folder.recorder_is_running()
            }
        }
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Result<Profile> {
        match self {
            Feed::Attached(attached) => {
                attached.0.learn(ProgramFacts {
                    pids: attached.1.pids(),
                    ..ProgramFacts::default()
                });
                Ok(attached.1.take())
            }
            Feed::Recording(folder, shown) => {
                let to = readable_until(folder)?;
                let filter = Filter {
                    from: Some(std::mem::replace(shown, to)),
                    to: Some(to),
                    ..Filter::default()
                };
                Ok(Profile::load(
                    std::slice::from_ref(folder),
                    &LoadOptions {
                        filter,
                        saved_names_only: true,
                        ..LoadOptions::default()
                    },
                )?)
            }
        }
    }
}
