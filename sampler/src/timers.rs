//! Chooses among the *forms* of the timer, as the run goes.
//!
//! The kernel cannot change the period of a timer that threads have inherited. So a slow one is
//! opened beside it at the start, and the two are switched.
//!
//! An inherited timer also starts afresh in each thread, and so never fires in one that ends within
//! a period. A timer for each whole CPU samples such threads fairly. It needs privileges, and it
//! interrupts other programs too, so it runs only while there are such threads.

use crate::event_specs::{self, EventSpec, SampleRate};
use crate::events::EventSet;
use crate::rate::{Activity, SLOW_TIMER, ShortThreadWatch};
use memprof_trace::Time;
use memprof_trace::sample::Thinning;
use std::collections::BTreeMap;

/// One way to run the timer. The default is each thread's own, at the full rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerForm {
    is_slow: bool,
    is_for_whole_cpus: bool,
}

impl TimerForm {
    /// Returns how far it lowers the rate.
    pub fn thinning(self) -> Thinning {
        if self.is_slow {
            SLOW_TIMER
        } else {
            Thinning::default()
        }
    }

    /// Returns the event that is this form of `timer`.
    pub fn applied_to(self, timer: &EventSpec) -> EventSpec {
        let mut spec = timer.clone();
        if let SampleRate::Every(period_ns) = &mut spec.rate {
            *period_ns *= self.thinning().weight();
        }
        if self.is_for_whole_cpus {
            spec = event_specs::for_whole_cpu(spec);
            spec.system_wide = true;
        }
        spec
    }
}

/// What a run allows its timer to become.
#[derive(Clone, Copy)]
pub struct TimerFreedom {
    /// The user has not fixed the rate.
    pub may_slow: bool,
    /// Threads have timers of their own, and may be given those of whole CPUs instead.
    pub may_widen: bool,
    /// The timer is already that of whole CPUs, so short threads are no trouble.
    pub is_wide: bool,
}

/// Keeps the best form of a timer running.
pub struct TimerChooser {
    timer: EventSpec,
    freedom: TimerFreedom,
    /// Whether each form that has been tried has opened.
    opens: BTreeMap<TimerForm, bool>,
    short_threads: ShortThreadWatch,
    /// Switching costs an interrupt for each thread on each CPU, so a slow timer stays slow.
    has_slowed: bool,
    chosen: TimerForm,
}

impl TimerChooser {
    /// Starts with `timer`, which is open. Call it before the scope has any more threads.
    pub fn new(timer: EventSpec, freedom: TimerFreedom, events: &mut EventSet) -> TimerChooser {
        let mut chooser = TimerChooser {
            timer,
            freedom,
            opens: BTreeMap::from([(TimerForm::default(), true)]),
            short_threads: ShortThreadWatch::default(),
            has_slowed: false,
            chosen: TimerForm::default(),
        };
        if freedom.may_slow {
            let slow = TimerForm {
                is_slow: true,
                is_for_whole_cpus: false,
            };
            chooser.open(slow, events);
        }
        chooser
    }

    /// Goes back to the full rate, for a new stretch of sampling.
    pub fn start_afresh(&mut self, now: Time, events: &mut EventSet) {
        self.has_slowed = false;
        self.update(now, Activity::default(), Thinning::default(), events);
    }

    /// Takes in what has happened since the last call, and how far the rate is to be lowered.
    pub fn update(
        &mut self,
        now: Time,
        activity: Activity,
        wanted: Thinning,
        events: &mut EventSet,
    ) {
        self.short_threads.update(now, activity);
        self.has_slowed |= wanted >= SLOW_TIMER;

        let is_slow = self.has_slowed;
        let has_short_threads =
            !self.freedom.is_wide && self.short_threads.are_too_short(now, is_slow);
        let best = TimerForm {
            is_slow,
            is_for_whole_cpus: has_short_threads,
        };
        let is_allowed = !best.is_for_whole_cpus || self.freedom.may_widen;
        let form = if is_allowed && self.open(best, events) {
            best
        } else {
            TimerForm::default()
        };
        if form != self.chosen {
            log::debug!("the timer is now {form:?}");
            self.chosen = form;
            events.choose_timer_form(form);
        }
    }

    /// Returns whether the form is open. Each is tried only once.
    fn open(&mut self, form: TimerForm, events: &mut EventSet) -> bool {
        *self.opens.entry(form).or_insert_with(|| {
            let opened = events.add_timer_form(&self.timer, form);
            match &opened {
                Ok(()) => log::info!("opened the timer as {form:?}"),
                Err(error) => log::info!("the timer does not open as {form:?}: {error}"),
            }
            opened.is_ok()
        })
    }
}
