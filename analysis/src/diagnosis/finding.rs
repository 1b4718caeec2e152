//! A finding: something about the program's memory that is worth changing, with its evidence.
//!
//! An object's *set-up* is the first filling of its memory. A *tier* is a class of memory by speed,
//! such as DRAM or the slower CXL.

use super::advice::Advice;
use super::cache_lines::ContendedLine;
use super::first_touch::first_touch_lines;
use super::gain::Gain;
use super::origin::{Cause, PlacementOrigin};
use super::pattern::Pattern;
use super::promise::Promise;
use super::remedy::CopyObstacle;
use crate::counting::{Frequencies, Proportion};
use crate::samples_by_object::SamplesByObject;
use crate::traffic::PhaseName;
use memprof_profile::{FrameId, ObjectIndex, Profile, Sample};
use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;
use std::collections::HashSet;

/// A finding names at most this many of the functions that access its objects.
const MAX_FUNCTIONS: usize = 5;

/// One problem, however many objects it affects.
pub struct Finding {
    /// What the problem is.
    pub detail: FindingDetail,
    /// The objects that have it, the worst first. It is empty if no object is to blame.
    pub objects: Vec<ObjectIndex>,
    /// What could be done about it, in the order in which to try it.
    pub advice: Vec<Advice>,
    /// The share that it rests on. Each kind of [`FindingDetail`] says what it is a share of.
    pub evidence: Proportion,
    /// What its fix would do to the share that is not local, if it is about placement. Without
    /// advice, the fix is the best one that was found not to pay.
    pub promise: Option<Promise>,
    /// What following the advice might save, if it saves time.
    pub gain: Option<Gain>,
    /// The phases in which it holds, the busiest first.
    pub phases: Vec<PhaseName>,
    /// The lines that allocate the objects.
    pub allocated_at: Vec<FrameId>,
    /// The lines that first touched their pages.
    pub first_touched_at: Vec<FrameId>,
    /// The functions that access them most.
    pub accessed_by: Vec<String>,
}

/// The kind of a finding, without its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// See [`FindingDetail::Placement`].
    Placement(Pattern),
    /// See [`FindingDetail::OverloadedNode`].
    OverloadedNode,
    /// See [`FindingDetail::FalseSharing`].
    FalseSharing,
    /// See [`FindingDetail::TrueSharing`].
    TrueSharing,
    /// See [`FindingDetail::SparseUse`].
    SparseUse,
    /// See [`FindingDetail::Reallocated`].
    Reallocated,
    /// See [`FindingDetail::Cold`].
    Cold,
}

/// What a finding has found.
pub enum FindingDetail {
    /// Objects lie on the wrong node or tier. The evidence is the share that was not local of the
    /// samples that they were judged by: those after set-up, and in parallel phases if any.
    Placement(Misplacement),
    /// One node's memory serves far more of the accesses than its own threads make. The evidence is
    /// the share of the samples that went to that node.
    OverloadedNode {
        /// The node that serves them.
        node: NodeId,
        /// The share of the accesses that its own threads make.
        own_share: f64,
        /// The findings about placement already say why.
        is_explained: bool,
    },
    /// Threads fight over cache lines for different bytes. The evidence is the share of all samples
    /// that fell on those lines.
    FalseSharing(ContendedLines),
    /// Threads fight over cache lines for the same bytes. The evidence is the share of all samples
    /// that fell on those lines.
    TrueSharing(ContendedLines),
    /// Hot loops use a small part of each of an array's large elements. The evidence is the share
    /// of all samples that fell on those parts.
    SparseUse(SparseUse),
    /// Blocks are freed and faulted in again, over and over. The evidence is their share of all
    /// minor page faults.
    Reallocated {
        /// The share of the program's CPU time that was spent in the kernel.
        kernel_share: f64,
    },
    /// Large objects are kept but hardly used. The evidence is their share of all samples.
    Cold {
        /// The bytes that the objects take, at most.
        bytes: u64,
    },
}

/// Where some misplaced objects lie, and where they are used. Each list of nodes is in order,
/// leaves out nodes with a trifling share, and is empty if the nodes are not known.
pub struct Misplacement {
    /// How the objects are used.
    pub pattern: Pattern,
    /// The nodes that use them.
    pub users: Vec<NodeId>,
    /// The nodes that have their pages.
    pub homes: Vec<NodeId>,
    /// The nodes that make the accesses that are not local.
    pub far_users: Vec<NodeId>,
    /// The nodes that serve the accesses that are not local.
    pub far_homes: Vec<NodeId>,
    /// The kind of memory that the first such access went to, if its node is known.
    pub far_memory: Option<NodeKind>,
    /// How the pages came to be where they are.
    pub origin: PlacementOrigin,
    /// Why no copy on each node is advised, if the objects seem only to be read.
    pub copy_obstacle: Option<CopyObstacle>,
}

/// Cache lines that threads use at once, and write.
pub struct ContendedLines {
    /// How many lines there are.
    pub count: usize,
    /// The one that has the most samples.
    pub busiest: ContendedLine,
}

/// The part of an object's elements that its hot loops use.
pub struct SparseUse {
    /// The names of the fields, in order.
    pub fields: Vec<String>,
    /// The sum of their sizes.
    pub used_bytes: u64,
}

/// What a finder has concluded, before the code behind it is looked up.
pub(super) struct Conclusion {
    pub detail: FindingDetail,
    pub objects: Vec<ObjectIndex>,
    pub advice: Vec<Advice>,
    pub evidence: Proportion,
    pub gain: Option<Gain>,
}

impl Finding {
    /// Adds the code that allocates, first touches and accesses the objects, going by `samples`.
    pub(super) fn new(profile: &Profile, conclusion: Conclusion, samples: Vec<&Sample>) -> Finding {
        let accessed_by = busiest_functions(profile, &samples);

        let samples = SamplesByObject::new(profile, samples);
        let mut allocated_at = Vec::new();
        let mut first_touched_at = Vec::new();
        for &object in &conclusion.objects {
            let own_samples = samples.of(object).iter().copied();
            allocated_at.extend(profile.objects[object].site);
            first_touched_at.extend(first_touch_lines(profile, object, own_samples));
        }

        Finding {
            detail: conclusion.detail,
            objects: conclusion.objects,
            advice: conclusion.advice,
            evidence: conclusion.evidence,
            promise: None,
            gain: conclusion.gain,
            phases: Vec::new(),
            allocated_at: without_repeated_lines(profile, allocated_at),
            first_touched_at: without_repeated_lines(profile, first_touched_at),
            accessed_by,
        }
    }

    /// Returns what placed the pages, if the finding is about misplaced objects.
    pub fn cause(&self) -> Option<Cause> {
        match &self.detail {
            FindingDetail::Placement(misplacement) => Some(misplacement.origin.cause()),
            _ => None,
        }
    }

    /// Returns the figure by which findings are ranked, the greatest first.
    pub fn importance(&self) -> f64 {
        self.gain.map_or(0.0, Gain::importance)
    }

    /// Returns the kind of finding that this is.
    pub fn topic(&self) -> Topic {
        match &self.detail {
            FindingDetail::Placement(misplacement) => Topic::Placement(misplacement.pattern),
            FindingDetail::OverloadedNode { .. } => Topic::OverloadedNode,
            FindingDetail::FalseSharing(_) => Topic::FalseSharing,
            FindingDetail::TrueSharing(_) => Topic::TrueSharing,
            FindingDetail::SparseUse(_) => Topic::SparseUse,
            FindingDetail::Reallocated { .. } => Topic::Reallocated,
            FindingDetail::Cold { .. } => Topic::Cold,
        }
    }
}

fn without_repeated_lines(profile: &Profile, mut frames: Vec<FrameId>) -> Vec<FrameId> {
    let mut seen = HashSet::new();
    frames.retain(|&frame| seen.insert(profile.stacks.frame(frame).label()));
    frames
}

fn busiest_functions(profile: &Profile, samples: &[&Sample]) -> Vec<String> {
    let mut functions = Frequencies::default();
    for (frame, weight) in accessing_lines(profile, samples).by_value() {
        functions.add(profile.stacks.frame(frame).function(), weight);
    }
    let busiest = functions.by_frequency().into_iter().take(MAX_FUNCTIONS);
    busiest.map(|(function, _)| function).collect()
}

/// Sums the samples' weights by the line of the user's code that made each.
pub fn accessing_lines(profile: &Profile, samples: &[&Sample]) -> Frequencies<FrameId> {
    let mut lines = Frequencies::default();
    for sample in samples {
        if let Some(frame) = profile.stacks.user_frame(sample.stack) {
            lines.add(frame, sample.weight);
        }
    }
    lines
}
