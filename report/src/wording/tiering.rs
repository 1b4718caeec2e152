//! Words what the predictions of `--fast-capacity` rest on.

use crate::tiering::Tiering;
use crate::units;
use memprof_analysis::planner::CapacityPoint;
use memprof_profile::{Object, Profile};

/// Of several limits, the answer names the least that keeps this share of the accesses in DRAM.
const NEARLY_ALL: f64 = 0.95;

/// Says what is counted, and how the two answers differ.
pub fn notes(profile: &Profile, tiering: &Tiering) -> Vec<String> {
    let ranking = if tiering.ranks_by_waiting {
        "the time that they were waited for"
    } else {
        "their accesses"
    };
    let has_working_set = profile
        .residency
        .as_ref()
        .is_some_and(|residency| residency.working_set.is_some());
    let unsampled = if has_working_set {
        "Pages outside the working set count as idle."
    } else {
        "A page with no sample may still be busy, so this is cautious; record with --working-set \
         for a sharper answer."
    };
    let mut notes = vec![
        what_is_counted(profile, tiering),
        format!(
            "By object, as a plan moves them: ranked by {ranking}. {}",
            what_stays(tiering.fixed_bytes)
        ),
        format!(
            "By page, as the kernel's tiering moves them: the most sampled pages stay. {unsampled}"
        ),
    ];
    if profile.objects.iter().any(Object::is_shared) {
        let text = "Of a file or a shared segment, this counts the pages that the recorded processes \
                    have touched. The kernel may hold more of it.";
        notes.push(text.to_owned());
    }
    notes
}

/// Says what stays in DRAM under any plan.
pub fn what_stays(fixed_bytes: u64) -> String {
    format!(
        "Objects move whole, or lose one range. {} of stacks, small blocks and other memory that \
         no rule can name stays in DRAM whatever the limit.",
        units::bytes(fixed_bytes)
    )
}

fn what_is_counted(profile: &Profile, tiering: &Tiering) -> String {
    let bytes = units::bytes(tiering.resident_bytes);
    match &profile.residency {
        Some(residency) => format!(
            "This counts all {bytes} of resident memory, but not {} of code, which the kernel \
             shares and can drop.",
            units::bytes(residency.code_bytes)
        ),
        None => format!(
            "This recording has no count of resident pages, so this counts only the {bytes} that \
             the program was seen to allocate."
        ),
    }
}

/// Answers the question that `--fast-capacity` asks, in a sentence.
pub fn answer(tiering: &Tiering) -> String {
    let all = units::bytes(tiering.resident_bytes);
    let keeps_nearly_all =
        |point: &&CapacityPoint| point.fits && point.predicted_fast_share >= NEARLY_ALL;
    let points = &tiering.points;
    let Some(point) = points.iter().find(keeps_nearly_all).or(points.last()) else {
        return format!("The program has {all}, and no limit was given.");
    };

    let capacity = units::bytes(point.fast_capacity);
    if !point.fits {
        return format!(
            "No plan can keep to {capacity} of DRAM, because {} cannot move. Moving single pages is \
             predicted to keep {} of the accesses in it.",
            units::bytes(tiering.fixed_bytes),
            units::percent(point.by_page.predicted_fast_share)
        );
    }
    format!(
        "With {capacity} of DRAM, {} of the accesses are predicted to stay in it, and {} of the \
         program's {all} goes to the slow tier.",
        units::percent(point.predicted_fast_share),
        units::bytes(point.slow_bytes)
    )
}
