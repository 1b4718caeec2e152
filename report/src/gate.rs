//! `--fail-above`.

use crate::Report;
use crate::units::{self, share};
use std::str::FromStr;

#[derive(Clone, Debug)]
pub struct Gate {
    name: String,
    limit: f64,
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Gate, String> {
        let gate = text.split_once('=').and_then(|(name, limit)| {
            // Without the sign, 0.2 could mean either.
            let percent = limit
                .trim()
                .strip_suffix('%')?
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|percent| (0.0..=100.0).contains(percent))?;
            ["remote", "tiered", "non-local"]
                .contains(&name.trim())
                .then(|| Gate {
                    name: name.trim().into(),
                    limit: percent / 100.0,
                })
        });
        gate.ok_or("give remote, tiered or non-local and a percentage, as in remote=20%".into())
    }
}

impl Gate {
    /// What to say if the limit is exceeded. A recording that cannot tell is an error, and never a pass.
    pub fn check(&self, report: &Report, use_prediction: bool) -> Result<Option<String>, String> {
        let predicted = report.predicted.as_ref().filter(|_| use_prediction);
        let places = predicted.unwrap_or(&report.measured).places;
        // Cache hits are left out: how many are sampled depends on the events, not on the placement.
        let judged = places.known();
        if judged == 0 || places.unknown > judged {
            return Err("--fail-above cannot be checked: too few samples have a known node; record for longer, and see `memprof doctor`".into());
        }
        let count = match self.name.as_str() {
            "remote" => places.remote,
            "tiered" => places.tiered,
            _ => places.non_local(),
        };
        let (found, verb) = (
            share(count, judged),
            if predicted.is_some() {
                "are predicted to be"
            } else {
                "are"
            },
        );
        Ok((found > self.limit).then(|| {
            format!(
                "{:.1}% of {} accesses {verb} {}, above the limit of {}%",
                found * 100.0,
                units::count(judged),
                self.name,
                self.limit * 100.0
            )
        }))
    }
}
