//! The little that must be remembered about an event in order to read its samples.

use super::spec::Role;
use crate::decode::SampleLayout;
use memprof_trace::sample::Thinning;

/// What a sample's event says about it.
#[derive(Clone, Copy, Debug)]
pub struct EventMeaning {
    /// What kind of thing the sample reports.
    pub role: Role,
    /// Where the sample's fields lie.
    pub layout: SampleLayout,
    /// How many events a sample stands for, if it does not carry a period of its own.
    pub period: u64,
    /// Whether the event also samples processes that were not asked for, which must be left out.
    pub samples_other_processes: bool,
    /// How far the rate of its samples has been lowered. `period` is that of the full rate.
    pub thinning: Thinning,
}
