//! Words findings: what is wrong, and the evidence for it.
//!
//! An object's `site` is the line that allocates it. Its *users* are the nodes whose threads access
//! it, and its *homes* are the nodes that have its pages. The *far* ones are those of the accesses
//! that are not local. A *thinned* profile kept only some of a long run's samples.

use super::names;
use crate::units::{self, percent};
use memprof_analysis::diagnosis::{
    ContendedLines, Diagnosis, Finding, FindingDetail, FirstTouchers, Misplacement, Pattern,
    PlacementOrigin, Shortage, Topic,
};
use memprof_profile::{FrameId, ObjectIndex, ObjectSource, Profile};

/// A subject of several objects names this many.
const OBJECTS_NAMED: usize = 2;
/// One that has only their variables names this many.
const VARIABLES_NAMED: usize = 4;
/// A finding names this many of the lines that first touched its pages.
const LINES_NAMED: usize = 3;
/// A finding names this many fields.
pub(super) const FIELDS_NAMED: usize = 8;
/// This many lines in one function are called by the function's name, and not listed.
const LINES_TO_SUMMARISE: usize = 3;

/// Says what one of a diagnosis's findings has found.
pub fn text(profile: &Profile, diagnosis: &Diagnosis, finding: &Finding) -> String {
    let subject = ObjectsPhrase::new(profile, &finding.objects);
    match &finding.detail {
        FindingDetail::Placement(misplacement) => {
            let mut text = misplacement_text(diagnosis, &subject, misplacement);
            if let Some(origin) = origin_text(profile, finding, &misplacement.origin) {
                text += " ";
                text += &origin;
            }
            text
        }
        FindingDetail::OverloadedNode {
            node,
            own_share,
            is_explained,
        } => {
            let serves = if diagnosis.is_predicted() {
                "would serve"
            } else {
                "serves"
            };
            let mut text = format!(
                "Node {node}'s memory {serves} {} of the accesses, while its threads make {} of \
                 them.",
                percent(finding.evidence.share()),
                percent(*own_share)
            );
            if *is_explained {
                text += " This follows from the other findings.";
            }
            text
        }
        FindingDetail::FalseSharing(lines) => {
            sharing_text(profile, &subject, lines, "different bytes")
        }
        FindingDetail::TrueSharing(lines) => format!(
            "{} Padding cannot help with that: keep a value for each thread, and combine them \
             less often.",
            sharing_text(profile, &subject, lines, "the same bytes")
        ),
        FindingDetail::SparseUse(sparse) => format!(
            "{} is {}, and the loops that use it most need only {} of that: {}.",
            subject.words,
            super::fields::contents(profile, finding.objects[0]).unwrap_or_default(),
            units::bytes(sparse.used_bytes),
            units::listed(&sparse.fields, FIELDS_NAMED)
        ),
        FindingDetail::Reallocated { kernel_share } => format!(
            "{} {} allocated and freed again and again, and the pages are faulted in anew each \
             time. The program spent {} of its CPU time in the kernel.",
            subject.words,
            subject.agree("is", "are"),
            percent(*kernel_share)
        ),
        FindingDetail::Cold { bytes } => format!(
            "{} {} up to {} but {} hardly used.",
            subject.words,
            subject.agree("takes", "take"),
            units::bytes(*bytes),
            subject.agree("is", "are")
        ),
    }
}

/// Says what share of how many samples a finding rests on, and how sure that share is.
pub fn evidence(profile: &Profile, diagnosis: &Diagnosis, finding: &Finding) -> String {
    let mut things = match finding.topic() {
        Topic::Reallocated => "page faults",
        Topic::Placement(_) | Topic::OverloadedNode => names::measured_accesses(profile),
        _ => "samples",
    }
    .to_owned();
    if profile.is_thinned() && finding.topic() != Topic::Reallocated {
        things.insert_str(0, "kept ");
    }
    let is_predicted = diagnosis.is_predicted();
    let claim = match finding.topic() {
        Topic::Placement(_) if is_predicted => "after set-up are predicted to be remote",
        Topic::Placement(Pattern::SlowTier) => "after set-up were in a slow tier or remote",
        Topic::Placement(_) => "after set-up were not local",
        Topic::OverloadedNode if is_predicted => "are predicted to go to that node",
        Topic::OverloadedNode => "went to that node",
        Topic::FalseSharing | Topic::TrueSharing => "were on the contended lines",
        Topic::SparseUse => "were on these fields",
        Topic::Reallocated => "were on these blocks",
        Topic::Cold => "were on this memory",
    };

    let share = percent(finding.evidence.share());
    let observed = units::count(finding.evidence.observed);
    // Page faults are counted, and not sampled.
    if finding.topic() == Topic::Reallocated {
        return format!("{share} of {observed} {things} {claim}.");
    }
    let interval = finding.evidence.interval();
    format!(
        "{share} of {observed} {things} {claim} (95% interval: {} to {}).",
        percent(interval.low),
        percent(interval.high)
    )
}

/// Says that some objects have too few samples to be judged, and how many more would do.
pub fn shortage(profile: &Profile, diagnosis: &Diagnosis, shortage: &Shortage) -> String {
    let subject = ObjectsPhrase::new(profile, &shortage.objects);
    let is = if diagnosis.is_predicted() {
        "would be"
    } else {
        subject.agree("is", "are")
    };
    format!(
        "{} {is} {} not local, but {} cannot show what would help. Record about {} times as long \
         at a rate fixed by -F, or at that many times the rate.",
        subject.words,
        percent(shortage.non_local.share()),
        units::counted(shortage.non_local.observed as usize, "sample"),
        shortage.times_longer
    )
}

/// Names some objects, as the subject of a sentence.
pub fn objects(profile: &Profile, objects: &[ObjectIndex]) -> String {
    ObjectsPhrase::new(profile, objects).words
}

/// A finding's objects, as the subject of a sentence.
struct ObjectsPhrase {
    words: String,
    is_plural: bool,
}

impl ObjectsPhrase {
    fn new(profile: &Profile, objects: &[ObjectIndex]) -> ObjectsPhrase {
        let mut names = Vec::new();
        let mut sites = Vec::new();
        for &index in objects {
            names.push(profile.title_of(index));
            sites.extend(profile.objects[index].site);
        }

        let all_have_sites = sites.len() == objects.len();
        let words = if let [only] = &names[..] {
            let object = &profile.objects[objects[0]];
            match object.details().source {
                Some(ObjectSource::SharedAnonymous) if object.variable().is_some() => {
                    format!("The shared segment {only}")
                }
                Some(ObjectSource::SharedAnonymous) if all_have_sites => {
                    format!("The shared segment from {only}")
                }
                _ => only.clone(),
            }
        } else if all_have_sites && let Some(function) = common_function(profile, &sites) {
            format!(
                "{} objects allocated in {function}{}",
                names.len(),
                variables_of(profile, objects)
            )
        } else {
            let list = units::listed(&names, OBJECTS_NAMED);
            format!("{} objects, {list},", names.len())
        };
        ObjectsPhrase {
            words,
            is_plural: objects.len() != 1,
        }
    }

    /// Picks the form of a word that agrees with this subject.
    fn agree(&self, singular: &'static str, plural: &'static str) -> &'static str {
        if self.is_plural { plural } else { singular }
    }
}

/// Returns the objects' variables in brackets, or nothing unless each has one.
fn variables_of(profile: &Profile, objects: &[ObjectIndex]) -> String {
    let variable = |&index: &ObjectIndex| profile.objects[index].variable().map(str::to_owned);
    match objects
        .iter()
        .map(variable)
        .collect::<Option<Vec<String>>>()
    {
        Some(variables) => format!(" ({})", units::listed(&variables, VARIABLES_NAMED)),
        None => String::new(),
    }
}

/// Returns the function that the lines are all in, if there are enough of them to summarise.
fn common_function(profile: &Profile, lines: &[FrameId]) -> Option<String> {
    if lines.len() < LINES_TO_SUMMARISE {
        return None;
    }
    let mut functions = lines
        .iter()
        .map(|&line| profile.stacks.frame(line).function());
    let first = functions.next()?;
    functions.all(|function| function == first).then_some(first)
}

fn misplacement_text(
    diagnosis: &Diagnosis,
    subject: &ObjectsPhrase,
    found: &Misplacement,
) -> String {
    let mut is = subject.agree("is", "are");
    let mut lies = subject.agree("lies", "lie");
    if diagnosis.is_predicted() {
        is = "would be";
        lies = "would lie";
    }
    let are = if diagnosis.is_predicted() {
        "would be"
    } else {
        "are"
    };
    let it = subject.agree("it", "they");
    let subject = &subject.words;

    let users = names::nodes(&found.users);
    let homes = names::nodes(&found.homes);
    let far_users = names::nodes(&found.far_users);
    let far_homes = names::nodes(&found.far_homes);
    match found.pattern {
        Pattern::RemoteAfterAllocation if found.users.len() > 1 => format!(
            "{subject} {is} used from {users}, each block from one of them, but {it} {lies} on \
             {homes}."
        ),
        Pattern::RemoteAfterAllocation => {
            format!("{subject} {lies} on {far_homes} but {is} used from {far_users}.")
        }
        Pattern::Alternating => {
            format!("{subject} {is} used by {users} in turn, and {lies} on {homes}.")
        }
        Pattern::ConcurrentReadMostly => format!(
            "{subject} {is} read by {users} at once, with no write sampled after set-up, and \
             {lies} on {homes}."
        ),
        Pattern::ConcurrentReadWrite => format!(
            "{subject} {is} read and written by {users} at once, with no part that one of them \
             owns, and {lies} on {homes}."
        ),
        Pattern::Partitioned if found.homes.len() > 1 => format!(
            "{subject} {is} split among threads on {users}, each working on its own part, but many \
             of the pages {are} on another part's node."
        ),
        Pattern::Partitioned => format!(
            "{subject} {is} split among threads on {users}, each working on its own part, but \
             {it} {lies} on {homes}."
        ),
        // Only the first of these three is ever the pattern of a finding.
        Pattern::SlowTier | Pattern::Local | Pattern::InsufficientData => {
            let kind = found
                .far_memory
                .map_or("by the hardware's report", |kind| kind.name());
            format!("{subject} {is} hot, but {lies} in slow memory on {far_homes} ({kind}).")
        }
    }
}

/// Says how misplaced pages came to be where they are, if anything is known of that.
fn origin_text(profile: &Profile, finding: &Finding, origin: &PlacementOrigin) -> Option<String> {
    match origin {
        PlacementOrigin::Unknown => None,
        PlacementOrigin::InferredFromAllocator(thread) => Some(format!(
            "No page fault was seen for these pages, so the first touch is inferred: thread {} \
             allocated them.",
            profile.thread(*thread).tid
        )),
        PlacementOrigin::InferredFromSamples => Some(String::from(
            "No page fault was seen for these pages, so the first touch is inferred from the \
             threads that were first sampled on them.",
        )),
        PlacementOrigin::InheritedFrom(object) if finding.objects.contains(object) => {
            Some(String::from(
                "The pages were recycled by the allocator, and keep the nodes that earlier \
                 blocks gave them.",
            ))
        }
        PlacementOrigin::InheritedFrom(object) => Some(format!(
            "The pages were recycled by the allocator, with placement inherited from {}.",
            profile.title_of(*object)
        )),
        PlacementOrigin::FirstTouch(by) => {
            let who = match *by {
                FirstTouchers::Mainly(thread) => format!("Thread {}", profile.thread(thread).tid),
                FirstTouchers::Several(count) => units::counted(count, "thread"),
            };
            let at_lines = at_lines(profile, &finding.first_touched_at);
            Some(format!("{who} touched the pages first{at_lines}."))
        }
        PlacementOrigin::Constrained(constraint) => {
            Some(super::operators::constraint(profile, constraint))
        }
        PlacementOrigin::ThreadsMoved => Some(String::from(
            "The pages lie where they were first touched, and the threads that use them are not \
             there.",
        )),
        PlacementOrigin::HugePages => Some(String::from(
            "The threads fill it in parallel already, but huge pages span their parts, and each \
             lies whole on one node.",
        )),
        PlacementOrigin::NotWhereTouched => Some(String::from(
            "The pages are not on the node that touched them first.",
        )),
        PlacementOrigin::MovedByBalancer => Some(String::from(
            "The pages are not on the node that touched them first, and were seen to move while \
             the kernel's balancer was on.",
        )),
    }
}

/// Returns `, at` and the lines, or nothing if there are none.
fn at_lines(profile: &Profile, lines: &[FrameId]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    if let Some(function) = common_function(profile, lines) {
        return format!(", at {} lines of {function}", lines.len());
    }
    let labels: Vec<String> = lines
        .iter()
        .map(|&line| profile.stacks.frame(line).label())
        .collect();
    format!(", at {}", units::listed(&labels, LINES_NAMED))
}

fn sharing_text(
    profile: &Profile,
    subject: &ObjectsPhrase,
    lines: &ContendedLines,
    which_bytes: &str,
) -> String {
    format!(
        "{} {} {} in which threads use {which_bytes} at once, and write. In the line at {:#x}, {}.",
        subject.words,
        subject.agree("has", "have"),
        units::counted(lines.count, "cache line"),
        lines.busiest.address.0,
        super::sharing::uses(profile, &lines.busiest)
    )
}
