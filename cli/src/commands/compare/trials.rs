//! Times a command again and again under each placement of its threads and memory, and then
//! profiles it once under each, to see where its accesses really went.

use super::placements::TrialPlacement;
use super::runner::Runner;
use crate::refusals;
use indicatif::ProgressBar;
use memprof_report::comparison::Trial;

const DID_NOT_HOLD: &str = "this placement did not hold; record the program under it, and \
    `memreport` says what placed the pages";

/// How often the command runs under each placement.
#[derive(Clone, Copy)]
pub struct Rounds {
    /// The number of runs that only warm the caches.
    pub untimed: u64,
    /// The number of runs that count, which come after those.
    pub timed: u64,
}

/// Returns a trial for each placement, in the same order. A placement that fails is not run again.
pub fn measure(runner: &Runner, placements: &[TrialPlacement], rounds: Rounds) -> Vec<Trial> {
    let mut trials: Vec<Trial> = placements.iter().map(new_trial).collect();
    let round_count = rounds.untimed + rounds.timed;
    let progress = ProgressBar::new((round_count + 1) * trials.len() as u64);

    let mut order: Vec<usize> = (0..trials.len()).collect();
    for round in 0..round_count {
        // Whatever drifts meanwhile, such as heat or another job, then falls on every one alike.
        fastrand::shuffle(&mut order);
        for &index in &order {
            let trial = &mut trials[index];
            if let Some(seconds) = run_once(runner, &placements[index], trial)
                && round >= rounds.untimed
            {
                trial.seconds.push(seconds);
            }
            progress.inc(1);
        }
    }

    for (trial, placement) in trials.iter_mut().zip(placements) {
        if trial.problem.is_none() {
            add_shares(runner, placement, trial);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    trials
}

/// Returns a trial with no runs. It has a problem already if its placement cannot be tried here.
fn new_trial(placement: &TrialPlacement) -> Trial {
    let mut problem = placement.obstacle.clone();
    if problem.is_none()
        && let Err(error) = placement.policy.check()
    {
        let why = refusals::of_policy(&error, placement.policy.memory.nodes());
        problem = Some(format!("the kernel refused this policy: {why}"));
    }
    Trial {
        name: placement.name.clone(),
        description: placement.description.clone(),
        problem,
        ..Trial::default()
    }
}

/// Returns the seconds that one run took, unless the trial has a problem or comes to have one.
fn run_once(runner: &Runner, placement: &TrialPlacement, trial: &mut Trial) -> Option<f64> {
    if trial.problem.is_some() {
        return None;
    }
    match runner.time(placement) {
        Ok(run) => {
            trial.notes = run.plan_warnings;
            Some(run.seconds)
        }
        Err(error) => {
            trial.problem = Some(format!("{error:#}"));
            trial.seconds.clear();
            None
        }
    }
}

/// Profiles one run, and notes in the trial which shares of its accesses were local and remote.
fn add_shares(runner: &Runner, placement: &TrialPlacement, trial: &mut Trial) {
    match runner.shares(placement) {
        Ok(shares) => {
            trial.shares = Some(shares);
            if !placement.held(shares) {
                trial.notes.push(DID_NOT_HOLD.into());
            }
        }
        Err(error) => trial
            .notes
            .push(format!("shares were not measured: {error:#}")),
    }
}
