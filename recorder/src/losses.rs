//! Tells whoever started the recorder what the recording lacks, through the message in its header.
//! That works on a full disk too.

use memprof_trace::log::header::{HeaderField, LogHeader, MESSAGE_BYTES};
use memprof_trace::sample::{Note, describe_lost_records};

const OPENING: &str = "the recording is incomplete: ";
const AND_MORE: &str = "and more, which `memreport` lists";

/// All that the user is to hear at the end of a run.
#[derive(Default)]
pub(crate) struct Losses {
    reasons: Vec<String>,
    lost_records: u64,
    warning: Option<String>,
}

impl Losses {
    /// Takes in a note of the sampler's. Most tell of no loss.
    pub fn add_note(&mut self, note: &Note, header: LogHeader) {
        match note {
            Note::LostSamples(count) => self.lost_records += count,
            Note::Incomplete(reason) if !self.reasons.contains(reason) => {
                self.reasons.push(reason.clone());
            }
            _ => return,
        }
        self.publish(header);
    }

    /// Adds a line that tells of no loss, but that must not wait for a report either.
    pub fn set_warning(&mut self, warning: &str, header: LogHeader) {
        self.warning = Some(warning.to_owned());
        self.publish(header);
    }

    fn publish(&self, header: LogHeader) {
        let loss = self.describe();
        let lines = Vec::from_iter(loss.iter().chain(&self.warning).map(String::as_str));
        header.set_message(lines.join("\n").as_bytes());
        header.set(HeaderField::MessageTellsLoss, loss.is_some().into());
    }

    fn describe(&self) -> Option<String> {
        let lost_records =
            (self.lost_records > 0).then(|| describe_lost_records(self.lost_records));
        let warning_bytes = self.warning.as_ref().map_or(0, |warning| warning.len() + 1);
        let mut room =
            (MESSAGE_BYTES - OPENING.len() - AND_MORE.len()).saturating_sub(warning_bytes);

        let mut parts = Vec::new();
        for reason in lost_records.iter().chain(&self.reasons) {
            let Some(rest) = room.checked_sub(reason.len() + ". ".len()) else {
                parts.push(AND_MORE);
                break;
            };
            room = rest;
            parts.push(reason);
        }
        (!parts.is_empty()).then(|| format!("{OPENING}{}", parts.join(". ")))
    }
}
