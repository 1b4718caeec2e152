//! Reads and checks `--fail-above`, a limit on the share of accesses that are not local.

use crate::report::Report;
use crate::units;
use memprof_analysis::gate::{GateOutcome, LimitedAccesses, ShareLimit};
use std::str::FromStr;

const USAGE: &str = "give remote, tiered or non-local and a percentage, as in remote=20%";
const CANNOT_TELL: &str = "--fail-above cannot be checked: too few samples have a known node; \
                           record for longer, and see `memprof doctor`";

/// A limit that the user has set, such as `remote=20%`.
#[derive(Clone, Debug)]
pub struct Gate {
    limit: ShareLimit,
    /// The percentage as given. Working it back from the share can give 7.000000000000001.
    percent: f64,
}

/// How a run stands against a limit.
pub struct GateAnswer {
    /// The share is above the limit.
    pub is_exceeded: bool,
    /// The share and the limit, in words.
    pub text: String,
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Gate, String> {
        parse_gate(text).ok_or_else(|| USAGE.into())
    }
}

impl Gate {
    /// Says whether the limit is exceeded. A recording that cannot tell is an error, and
    /// never a pass. With `use_prediction`, the report's prediction is judged if it has one.
    pub fn check(&self, report: &Report, use_prediction: bool) -> Result<GateAnswer, String> {
        let diagnosis = if use_prediction {
            report.analysis.predicted_or_measured()
        } else {
            &report.analysis.measured
        };
        let (found, is_exceeded) = match self.limit.check(diagnosis) {
            GateOutcome::Passed(found) => (found, false),
            GateOutcome::CannotTell => return Err(CANNOT_TELL.into()),
            GateOutcome::Exceeded(found) => (found, true),
        };

        let are = if diagnosis.is_predicted() {
            "are predicted to be"
        } else {
            "are"
        };
        // In a long run, a prediction is made only for the samples that were kept.
        let judged = if found.observed < found.whole {
            format!("{} kept samples", units::count(found.observed))
        } else {
            format!("{} accesses", units::count(found.whole))
        };
        let side = if is_exceeded { "above" } else { "within" };
        let text = format!(
            "{:.1}% of {judged} {are} {}, {side} the limit of {}%",
            found.share() * 100.0,
            name_of(self.limit.accesses),
            self.percent
        );
        Ok(GateAnswer { is_exceeded, text })
    }
}

fn name_of(accesses: LimitedAccesses) -> &'static str {
    match accesses {
        LimitedAccesses::Remote => "remote",
        LimitedAccesses::Tiered => "tiered",
        LimitedAccesses::NonLocal => "non-local",
    }
}

fn parse_gate(text: &str) -> Option<Gate> {
    let (name, percentage) = text.split_once('=')?;
    let kinds = [
        LimitedAccesses::Remote,
        LimitedAccesses::Tiered,
        LimitedAccesses::NonLocal,
    ];
    let accesses = kinds
        .into_iter()
        .find(|&kind| name_of(kind) == name.trim())?;

    // Without the sign, 0.2 could mean a share or a percentage.
    let number = percentage.trim().strip_suffix('%')?;
    let percent: f64 = number.trim().parse().ok()?;
    if !(0.0..=100.0).contains(&percent) {
        return None;
    }
    let limit = ShareLimit {
        accesses,
        highest_share: percent / 100.0,
    };
    Some(Gate { limit, percent })
}
