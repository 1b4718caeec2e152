//! Holds back each sample until the node of its page can be trusted.
//!
//! The recorder looks a node up a little after the access. If the page was given back in between,
//! the answer was about another page. So the sample waits until the join's time has passed that of
//! the answer.

use super::ranges::Ranges;
use memprof_trace::Time;
use memprof_trace::joined::{JoinedRecord, JoinedSample, SampleSubject};
use memprof_trace::machine::PageSize;
use std::collections::VecDeque;
use std::ops::Range;

/// Old replacements are not looked for until there have been this many more.
const FEWEST_WORTH_SWEEPING: usize = 1024;

/// The samples of one process that are waiting.
#[derive(Default)]
pub struct UnconfirmedSamples {
    /// The recorder answers in turn, so the first of these is the first to be settled.
    waiting: VecDeque<JoinedSample>,
    /// These were settled before the latest replacement, and have yet to be passed on.
    confirmed: Vec<JoinedSample>,
    /// When each page was last replaced, of those that were while a sample waited. A sample is
    /// checked against this as it leaves, so that a replacement need not look at any.
    replaced_at: Ranges<Time>,
    replacements_since_sweep: usize,
    kept_by_sweep: usize,
    page_size: PageSize,
}

/// Returns when the node of the sample's page was looked up, or 0 if it was not.
fn answered_at(sample: &JoinedSample) -> Time {
    match sample.subject {
        SampleSubject::Data { data, .. } => data.page_node.map_or(Time(0), |page| page.answered_at),
        _ => Time(0),
    }
}

impl UnconfirmedSamples {
    /// Starts with these samples, in a process whose pages have this size.
    pub fn new(samples: Vec<JoinedSample>, page_size: PageSize) -> UnconfirmedSamples {
        UnconfirmedSamples {
            waiting: samples.into(),
            page_size,
            ..UnconfirmedSamples::default()
        }
    }

    /// Makes a record of a sample whose object is settled, once its page's node is too.
    pub fn pass_on(&mut self, sample: JoinedSample, now: Time, output: &mut Vec<JoinedRecord>) {
        self.release(now, output);
        if answered_at(&sample) <= now {
            output.push(JoinedRecord::Sample(sample));
        } else {
            self.waiting.push_back(sample);
        }
    }

    /// Voids every answer about these pages that was given after `now`, when they were replaced.
    pub fn replace_pages(&mut self, pages: Range<u64>, now: Time) {
        while let Some(&first) = self.waiting.front()
            && answered_at(&first) <= now
        {
            self.waiting.pop_front();
            self.confirmed.push(self.checked(first));
        }
        let Some(oldest) = self.waiting.front() else {
            return;
        };

        self.replaced_at.insert(pages, now);
        self.replacements_since_sweep += 1;
        if self.replacements_since_sweep >= FEWEST_WORTH_SWEEPING.max(self.kept_by_sweep) {
            let mut entries = self.replaced_at.entries();
            entries.retain(|entry| entry.value >= oldest.time);
            self.kept_by_sweep = entries.len();
            self.replacements_since_sweep = 0;
            self.replaced_at = Ranges::from_entries(entries);
        }
    }

    /// Makes records of the samples whose page's node was looked up by `now`.
    pub fn release(&mut self, now: Time, output: &mut Vec<JoinedRecord>) {
        output.extend(self.confirmed.drain(..).map(JoinedRecord::Sample));
        while let Some(&first) = self.waiting.front()
            && answered_at(&first) <= now
        {
            self.waiting.pop_front();
            output.push(JoinedRecord::Sample(self.checked(first)));
        }
    }

    /// Returns every sample that is held, less the answers that are void by now.
    pub fn save(&self) -> Vec<JoinedSample> {
        let waiting = self.waiting.iter().map(|&sample| self.checked(sample));
        self.confirmed.iter().copied().chain(waiting).collect()
    }

    fn checked(&self, mut sample: JoinedSample) -> JoinedSample {
        if let SampleSubject::Data { data, .. } = &mut sample.subject
            && let Some(replaced_at) = self.replaced_at.get(self.page_size.page_of(data.address))
            && replaced_at >= sample.time
        {
            data.page_node = None;
        }
        sample
    }
}
