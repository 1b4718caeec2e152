//! Where `top` gets the profile of each interval: from events of its own, or from a recording that
//! is being made.

use anyhow::{Result, anyhow};
use memprof_profile::{Follower, LiveJoin, LoadOptions, Profile};
use memprof_sampler::sources::SourceOptions;
use memprof_sampler::{ProgramFacts, Sampler, Scope, sys};
use memprof_trace::folder::Folder;
use std::time::Duration;

/// A poll waits this long at most, so that keys are answered promptly.
const POLL: Duration = Duration::from_millis(20);

/// A source of profiles.
pub enum Feed {
    /// `top` samples the program itself, and joins the samples in memory.
    Attached {
        /// What takes the samples.
        sampler: Box<Sampler>,
        /// What finds their objects.
        join: Box<LiveJoin>,
    },
    /// A recorder samples the program, and `top` reads what it adds to its recording.
    Recording {
        /// The recording.
        folder: Folder,
        /// What reads it.
        follower: Box<Follower>,
    },
}

impl Feed {
    /// Starts to sample `scope`: some running processes or threads, a cgroup, or some CPUs.
    pub fn attach(scope: &Scope, options: &SourceOptions) -> Result<Feed> {
        let join = LiveJoin::new(sys::now(), sys::page_size(), LoadOptions::default());
        let sampler = Sampler::start(None, options, scope).map_err(|reason| anyhow!(reason))?;
        Ok(Feed::Attached {
            sampler: Box::new(sampler),
            join: Box::new(join),
        })
    }

    /// Starts to follow a recording whose recorder is running.
    pub fn follow(folder: Folder) -> Result<Feed> {
        let follower = Box::new(Follower::start(&folder)?);
        Ok(Feed::Recording { folder, follower })
    }

    /// Takes in what there is, within a few milliseconds. Returns false once the program has ended.
    pub fn poll(&mut self) -> bool {
        match self {
            Feed::Attached { sampler, join } => {
                sampler.wait(None, POLL.as_millis() as i32);
                let has_ended = sampler.all_tasks_have_ended();
                // A round may hold its batch back for later, unless it is told that it is the last.
                if let Some(batch) = sampler.round(has_ended) {
                    join.add(batch);
                }
                !has_ended
            }
            Feed::Recording { folder, .. } => {
                std::thread::sleep(POLL);
                folder.recorder_is_running()
            }
        }
    }

    /// Returns a profile of what has happened since the last call.
    pub fn take(&mut self) -> Result<Profile> {
        match self {
            Feed::Attached { sampler, join } => {
                // The sampler checks on these processes, and reports each one that has gone.
                sampler.learn(ProgramFacts {
                    pids: join.pids(),
                    ..ProgramFacts::default()
                });
                Ok(join.take())
            }
            Feed::Recording { follower, .. } => Ok(follower.take()?),
        }
    }
}
