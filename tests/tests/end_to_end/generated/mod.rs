//! Scores the diagnosis and the planner on synthetic programs, whose right answers are known.
//!
//! `docs/scorecard.md` has the figures. Set `MEMPROF_FIRST_SEED` to try other programs.

mod trial;

use memprof_analysis::diagnosis::Pattern;
use memprof_synthetic::{Scenario, TruePattern};
use memprof_tests::*;
use std::collections::BTreeMap;
use trial::{Trial, expected};

/// A run with this many samples should get the right pattern.
const ENOUGH_SAMPLES: u64 = 500;

/// Returns the trials of consecutive seeds, with this many samples or else with any number.
fn trials(count: u64, samples: Option<u64>) -> Vec<Trial> {
    let first_seed = std::env::var("MEMPROF_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let seeds = first_seed..first_seed + count;
    seeds
        .map(|seed| Trial::of(&Scenario::puzzle(seed, samples)))
        .collect()
}

/// Prints, and returns, the percentage of some trials of which something is so.
fn percent_of<'a>(
    what: &str,
    trials: impl Iterator<Item = &'a Trial>,
    is_so: impl Fn(&Trial) -> bool,
) -> f64 {
    let outcomes: Vec<bool> = trials.map(is_so).collect();
    let count = outcomes.iter().filter(|&&outcome| outcome).count();
    let percent = 100.0 * count as f64 / outcomes.len() as f64;
    println!("{what}: {count} of {}, {percent:.1}%", outcomes.len());
    percent
}

fn print_faults(trials: &[Trial]) {
    for trial in trials {
        let mut faults = [&trial.wrong_advice[..], &trial.harm[..]].concat();
        if trial.samples >= ENOUGH_SAMPLES && !trial.has_right_patterns() {
            faults.push(format!("{:?}", trial.patterns));
        }
        if let Some(fault) = faults.first() {
            println!("seed {}, {} samples: {fault}", trial.seed, trial.samples);
        }
    }
}

fn print_confusion<'a>(trials: impl Iterator<Item = &'a Trial>) {
    let mut counts: BTreeMap<TruePattern, BTreeMap<Pattern, u64>> = BTreeMap::new();
    for &(truth, named) in trials.flat_map(|trial| &trial.patterns) {
        *counts.entry(truth).or_default().entry(named).or_default() += 1;
    }
    for (truth, named) in counts {
        println!("{:?} was named {named:?}", expected(truth));
    }
}

fn assert_advice_is_right_and_plans_are_harmless(trials: &[Trial]) {
    let with_enough = || {
        trials
            .iter()
            .filter(|trial| trial.samples >= ENOUGH_SAMPLES)
    };
    let well_placed = trials.iter().filter(|trial| trial.is_well_placed);
    print_faults(trials);
    print_confusion(with_enough());

    let wrong = percent_of("wrong advice", trials.iter(), |trial| {
        !trial.wrong_advice.is_empty()
    });
    let right = percent_of("right patterns", with_enough(), Trial::has_right_patterns);
    let needless = percent_of("advice when well placed", well_placed, |trial| {
        trial.has_advice
    });
    let harmful = percent_of("harmful plans", trials.iter(), |trial| {
        !trial.harm.is_empty()
    });
    let mut ratios: Vec<f64> = trials.iter().filter_map(|trial| trial.cost_ratio).collect();
    ratios.sort_by(f64::total_cmp);
    let median_ratio = ratios[ratios.len() / 2];
    println!(
        "{} plans have rules; cost ratio: median {median_ratio:.2}, greatest {:.2}",
        ratios.len(),
        ratios[ratios.len() - 1]
    );

    assert_at_most(wrong, 1.0);
    assert_at_least(right, 95.0);
    assert_at_most(needless, 1.0);
    assert_eq!(harmful, 0.0);
    // Writing no rules would do no harm either.
    assert_above(ratios.len(), trials.len() / 3);
    assert_below(median_ratio, 0.75);
}

#[test]
fn five_hundred_runs_get_right_advice_and_harmless_plans() {
    assert_advice_is_right_and_plans_are_harmless(&trials(500, None));
}

#[test]
#[ignore = "slow"]
fn long_a_thousand_runs_get_right_advice_and_harmless_plans() {
    assert_advice_is_right_and_plans_are_harmless(&trials(1000, None));
}

#[test]
#[ignore = "slow"]
fn long_five_hundred_samples_are_enough() {
    assert_advice_is_right_and_plans_are_harmless(&trials(1000, Some(ENOUGH_SAMPLES)));
}
