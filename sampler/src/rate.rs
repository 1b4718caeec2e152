//! Decides how many samples to take, unless the user has said.
//!
//! The *full rate* is about a thousand in each second that a thread runs. That is far more than a
//! large machine or a long run needs, so the whole run has a *budget* of samples a second, which
//! falls as it goes on. To keep within it the rate is halved as often as need be, and each sample
//! says how many of the full rate it stands for.

use memprof_trace::Time;
use memprof_trace::sample::Thinning;

const SECOND_NS: u64 = 1_000_000_000;

/// The budget starts at this many samples a second.
const FIRST_BUDGET: u64 = 40_000;
/// It never falls below this many.
const LEAST_BUDGET: u64 = 1000;
/// A run is young for this long. After that its budget falls in proportion to its age.
const YOUTH_NS: u64 = 15 * SECOND_NS;
/// A run that is no longer young and has this many samples is slowed for the program's sake.
const PLENTY_OF_SAMPLES: u64 = 10_000;
/// The rate is reconsidered this often.
const REVIEW_NS: u64 = SECOND_NS / 4;
/// Falling behind halves the budget no more often than this.
const CUT_INTERVAL_NS: u64 = SECOND_NS;
/// Each such cut is taken back after this long without another.
const RECOVERY_NS: u64 = 30 * SECOND_NS;

/// The kernel's timer can be slowed by this much. Other rates are had by dropping samples.
pub const SLOW_TIMER: Thinning = Thinning(3);

/// Short threads are not judged by fewer than this many.
const TELLING_THREADS: u64 = 32;
/// They matter if they take one part in this many of the time unsampled.
const TOLERABLE_PARTS: u64 = 10;
/// They are taken to have ceased after this long without them.
const SHORT_THREADS_MEMORY_NS: u64 = 30 * SECOND_NS;

/// What the sampled program has done in some stretch of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// How many samples were kept.
    pub samples: u64,
    /// How many samples of the full rate those stand for.
    pub weight: u64,
    /// How many threads ended.
    pub ended_threads: u64,
    /// The kernel dropped records, because the recorder had not made room for them.
    pub has_lost_records: bool,
}

impl Activity {
    /// Counts one sample that is kept.
    pub fn count_sample(&mut self, thinning: Thinning) {
        self.samples += 1;
        self.weight += thinning.weight();
    }

    fn add(&mut self, later: Activity) {
        self.samples += later.samples;
        self.weight += later.weight;
        self.ended_threads += later.ended_threads;
        self.has_lost_records |= later.has_lost_records;
    }

    /// A thread's timer starts afresh, so on average half a period at its end goes unsampled.
    fn has_short_threads(&self, timer: Thinning) -> bool {
        let missed_weight = self.ended_threads * timer.weight() / 2;
        self.ended_threads >= TELLING_THREADS && missed_weight * TOLERABLE_PARTS >= self.weight
    }
}

/// Keeps one stretch of sampling within its budget.
pub struct RateBudget {
    began: Time,
    thinning: Thinning,
    samples_so_far: u64,
    reviewed_at: Time,
    since_review: Activity,
    /// How often the budget has been halved because the recorder was behind.
    cuts: u32,
    cuts_changed_at: Time,
}

impl RateBudget {
    /// Starts at the full rate.
    pub fn new(now: Time) -> RateBudget {
        RateBudget {
            began: now,
            thinning: Thinning::default(),
            samples_so_far: 0,
            reviewed_at: now,
            since_review: Activity::default(),
            cuts: 0,
            cuts_changed_at: now,
        }
    }

    /// Returns how far the rate is to be lowered now.
    pub fn thinning(&self) -> Thinning {
        self.thinning
    }

    /// Takes in what has happened since the last call. `is_behind` says that the join is.
    pub fn update(&mut self, now: Time, activity: Activity, is_behind: bool) {
        self.since_review.add(activity);
        let elapsed_ns = now.since(self.reviewed_at);
        if elapsed_ns < REVIEW_NS {
            return;
        }
        let activity = std::mem::take(&mut self.since_review);
        self.reviewed_at = now;
        self.samples_so_far += activity.samples;
        self.adjust_cuts(now, is_behind || activity.has_lost_records);

        let age_ns = now.since(self.began);
        let full_rate = activity.weight as f64 * SECOND_NS as f64 / elapsed_ns as f64;
        let halvings = (full_rate / self.budget(age_ns) as f64).log2().ceil();
        let mut needed = Thinning(halvings as u8).min(Thinning::MOST);
        if age_ns >= YOUTH_NS && self.samples_so_far >= PLENTY_OF_SAMPLES {
            needed = needed.max(SLOW_TIMER);
        }
        // It comes back step by step, since the program may only be pausing between two bursts.
        self.thinning = needed.max(Thinning(self.thinning.0.saturating_sub(1)));
    }

    fn budget(&self, age_ns: u64) -> u64 {
        let for_its_age = FIRST_BUDGET * YOUTH_NS / age_ns.max(YOUTH_NS);
        (for_its_age >> self.cuts).max(LEAST_BUDGET)
    }

    fn adjust_cuts(&mut self, now: Time, is_behind: bool) {
        let steady_ns = now.since(self.cuts_changed_at);
        if is_behind && steady_ns >= CUT_INTERVAL_NS {
            self.cuts = (self.cuts + 1).min((FIRST_BUDGET / LEAST_BUDGET).ilog2() + 1);
            self.cuts_changed_at = now;
        } else if steady_ns >= RECOVERY_NS {
            self.cuts = self.cuts.saturating_sub(1);
            self.cuts_changed_at = now;
        }
    }
}

/// Notices when so many threads end that their own timers miss much of their time.
#[derive(Default)]
pub struct ShortThreadWatch {
    recent: Activity,
    recent_since: Time,
    /// When threads were last too short for the timer at its full rate, and for the slow one.
    too_short_at: [Option<Time>; 2],
}

impl ShortThreadWatch {
    /// Takes in what has happened since the last call.
    pub fn update(&mut self, now: Time, activity: Activity) {
        if now.since(self.recent_since) >= SECOND_NS {
            self.recent = Activity::default();
            self.recent_since = now;
        }
        self.recent.add(activity);
        for (timer, too_short_at) in [Thinning::default(), SLOW_TIMER]
            .into_iter()
            .zip(&mut self.too_short_at)
        {
            if self.recent.has_short_threads(timer) {
                *too_short_at = Some(now);
            }
        }
    }

    /// Tells whether threads have lately been too short for their own timers, slow or not.
    pub fn are_too_short(&self, now: Time, for_slow_timer: bool) -> bool {
        let too_short_at = self.too_short_at[usize::from(for_slow_timer)];
        too_short_at.is_some_and(|time| now.since(time) < SHORT_THREADS_MEMORY_NS)
    }
}

/// Drops samples at random. Dropping every other one would fall into step with the threads.
pub struct SampleThinner {
    wanted: Thinning,
    random: fastrand::Rng,
}

impl SampleThinner {
    /// Returns one that lowers the rate this far.
    pub fn new(wanted: Thinning, seed: u64) -> SampleThinner {
        SampleThinner {
            wanted,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Decides on a sample that was taken at the rate `taken`. Returns its own, if it is kept.
    pub fn keep(&mut self, taken: Thinning) -> Option<Thinning> {
        if taken >= self.wanted {
            return Some(taken);
        }
        let one_in = self.wanted.weight() / taken.weight();
        (self.random.u64(..one_in) == 0).then_some(self.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many samples are kept in each second of a run with so many busy threads.
    fn kept_by_second(threads: u64, seconds: u64, is_behind: impl Fn(u64) -> bool) -> Vec<u64> {
        let mut budget = RateBudget::new(Time(0));
        let mut kept = vec![0; seconds as usize];
        for review in 0..4 * seconds {
            let weight = threads * 250;
            let activity = Activity {
                samples: weight / budget.thinning().weight(),
                weight,
                ..Activity::default()
            };
            kept[review as usize / 4] += activity.samples;
            budget.update(
                Time((review + 1) * REVIEW_NS),
                activity,
                is_behind(review / 4),
            );
        }
        kept
    }

    #[test]
    fn a_day_of_256_threads_has_under_100_million_samples() {
        let kept = kept_by_second(256, 86_400, |_| false);
        assert!(
            kept[1..]
                .iter()
                .all(|&count| (500..=40_000).contains(&count))
        );
        assert!(kept[600..].iter().all(|&count| count <= 1000));
        assert!(kept.iter().sum::<u64>() < 100_000_000);
    }

    #[test]
    fn a_small_program_has_the_full_rate_for_15_seconds_and_then_an_eighth() {
        let kept = kept_by_second(8, 60, |_| false);
        assert_eq!(kept[..15], [8000; 15]);
        assert_eq!(kept[15..], [1000; 45]);
    }

    #[test]
    fn falling_behind_lowers_the_rate_but_not_that_of_a_small_program() {
        let kept = kept_by_second(32, 10, |second| second >= 2);
        assert_eq!((kept[1], kept[9]), (32_000, 1000));
        assert_eq!(kept_by_second(1, 10, |_| true), [1000; 10]);
    }
}
