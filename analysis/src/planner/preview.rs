//! Predicts what the plan would do to the traffic between the nodes, without writing its rules.
//! That needs no profile that was loaded for planning.

use super::decision::LeftAlone;
use super::draft::best_draft;
use super::running::process_to_move;
use super::targets::find_targets;
use crate::analysis::Analysis;
use crate::traffic::{Traffic, TrafficSum};
use crate::what_if::{Fix, Placement, WhatIf};

/// Returns the traffic under the plan, unless that would move no page and pin no thread.
pub fn traffic_under_plan(analysis: &Analysis) -> Option<Traffic> {
    let diagnosis = analysis.predicted_or_measured();
    diagnosis.forecast.advised.as_ref()?;
    let view = analysis.view();
    let mut traffic = TrafficSum::new(&view.distances);

    if let Some(whole) = process_to_move(diagnosis) {
        let what_if = WhatIf {
            view: &view,
            seats: diagnosis.proposal.seats.clone(),
        };
        let fix = Fix::from(Placement::Over(vec![whole.node]));
        for access in diagnosis.headline_accesses(&view) {
            what_if.add_to_traffic(&mut traffic, &fix, access);
        }
        return Some(traffic.finish());
    }

    let targets = find_targets(analysis, diagnosis, &view, &mut LeftAlone::default());
    let draft = best_draft(&view, &diagnosis.proposal.seats, &targets);
    if draft.fixes.is_empty() && draft.what_if.seats.iter().next().is_none() {
        return None;
    }

    let mut is_pending = vec![false; view.accesses.len()];
    for access in diagnosis.headline_accesses(&view) {
        is_pending[access.id as usize] = true;
    }
    // A rule for a block also moves what lies inside it, so the targets' accesses come first.
    let as_touched = Fix::from(Placement::AsTouched);
    let placed = targets.iter().filter_map(|target| {
        let fix = draft.fixes.get(&target.objects[0])?;
        Some((&target.accesses, fix))
    });
    for (accesses, fix) in placed.chain([(&view.accesses, &as_touched)]) {
        for access in accesses {
            if std::mem::take(&mut is_pending[access.id as usize]) {
                draft.what_if.add_to_traffic(&mut traffic, fix, access);
            }
        }
    }
    Some(traffic.finish())
}
