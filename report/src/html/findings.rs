//! The findings, measured and predicted, in one ranked list.

use super::code::{CodeTable, shortened};
use super::positions::Positions;
use super::verdict::GainData;
use crate::report::Report;
use crate::wording::brief::{self, Change};
use crate::wording::{self, brief_advice, names};
use memprof_analysis::DiagnosedFinding;
use memprof_analysis::diagnosis::{Finding, PhaseName};
use memprof_profile::Profile;
use serde::Serialize;

const MOST_FINDINGS: usize = 200;

/// One finding.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FindingData {
    /// The name of its kind.
    pattern: &'static str,
    is_predicted: bool,
    is_about_placement: bool,
    title: String,
    /// What to do first, in brief.
    remedy: String,
    key_line: Option<KeyLineData>,
    change: Change,
    gain: Option<GainData>,
    text: String,
    evidence: String,
    outlook: Option<String>,
    advice: Vec<AdviceData>,
    phases: Vec<FindingPhase>,
    /// Those of its objects that are on the page.
    objects: Vec<usize>,
    object_count: usize,
    /// The frames that first touched their pages.
    first_touched_at: Vec<u32>,
}

/// The line to look at first.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct KeyLineData {
    role: &'static str,
    frame: u32,
}

/// One thing to do.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct AdviceData {
    text: String,
    command: Option<String>,
}

/// A phase in which a finding holds.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FindingPhase {
    name: String,
    /// Its position among the run's phases, unless it is a minor one.
    position: Option<usize>,
}

/// Lists the most important findings. `phases` are those of the whole run.
pub fn list(
    report: &Report,
    phases: &[PhaseName],
    positions: &Positions,
    code: &mut CodeTable,
) -> Vec<FindingData> {
    let profile = report.profile;
    let ranked = report.analysis.ranked_findings();
    let mut list = Vec::new();
    for &DiagnosedFinding { diagnosis, finding } in ranked.iter().take(MOST_FINDINGS) {
        let objects = finding.objects.iter();
        let own_phases = finding.phases.iter();
        list.push(FindingData {
            pattern: names::topic(finding.topic()),
            is_predicted: diagnosis.is_predicted(),
            is_about_placement: finding.topic().is_about_placement(),
            title: shortened(&brief::title(profile, finding)),
            remedy: brief_advice::text(profile, finding),
            key_line: brief::key_line(report, finding).map(|line| KeyLineData {
                role: line.role,
                frame: code.frame(line.frame),
            }),
            change: brief::change(profile, finding),
            gain: finding.gain.map(GainData::from),
            text: wording::findings::text(profile, diagnosis, finding),
            evidence: wording::findings::evidence(profile, diagnosis, finding),
            outlook: wording::outlook::text(profile, finding),
            advice: advice(profile, finding),
            phases: own_phases.map(|own| phase(profile, own, phases)).collect(),
            objects: objects
                .filter_map(|&index| positions.of_object(index))
                .collect(),
            object_count: finding.objects.len(),
            first_touched_at: code.frame_list(finding.first_touched_at.iter().copied()),
        });
    }
    list
}

fn advice(profile: &Profile, finding: &Finding) -> Vec<AdviceData> {
    let mut list = Vec::new();
    for piece in &finding.advice {
        list.push(AdviceData {
            text: wording::advice::text(profile, piece),
            command: wording::commands::command(profile, piece),
        });
    }
    list
}

/// A finding's phase is named for the line that is busiest with its own objects, so the run's phase
/// may be named for another line of the same function.
fn phase(profile: &Profile, own: &PhaseName, of_the_run: &[PhaseName]) -> FindingPhase {
    let function = |phase: &PhaseName| {
        let frame = profile.stacks.frame(phase.line?);
        Some((frame.function(), frame.source.code_bytes))
    };
    let is_the_same = |other: &PhaseName| {
        other.kind == own.kind && other.given == own.given && function(other) == function(own)
    };
    let position = of_the_run.iter().position(is_the_same);
    // A link has the name of what it leads to.
    let named = position.map_or(own, |position| &of_the_run[position]);
    FindingPhase {
        name: shortened(&names::phase(profile, named)),
        position,
    }
}
