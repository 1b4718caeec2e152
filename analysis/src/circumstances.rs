//! Says of each kept sample what the diagnosis knows and the profile does not: its phase, and the
//! nodes on which a prediction imagines it.

use crate::analysis::Analysis;
use crate::traffic::{Access, PhaseName, by_phase};
use memprof_trace::NodeId;
use memprof_trace::topology::Locality;

/// A phase is listed if it has this share of the samples, so there are at most a hundred.
const LEAST_SHARE: f64 = 0.01;

/// The phases of a run, and the circumstances of each kept sample.
pub struct Circumstances {
    /// The phases, the busiest first.
    pub phases: Vec<PhaseName>,
    /// There is an entry for each of the profile's kept samples, in the same order.
    pub of_samples: Vec<SampleCircumstances>,
}

/// One sample's phase, and its nodes: the imagined ones, if there is a prediction.
#[derive(Clone, Copy)]
pub struct SampleCircumstances {
    /// The position of its phase in [`Circumstances::phases`], unless that is a minor one.
    pub phase: Option<u8>,
    /// The node whose memory is local to its thread.
    pub user: Option<NodeId>,
    /// The node that has its page.
    pub home: Option<NodeId>,
    /// Where the page is, seen from the thread. What the verdict leaves out counts as cached.
    pub locality: Locality,
}

impl Circumstances {
    /// Works them out for all the kept samples.
    pub fn new(analysis: &Analysis) -> Circumstances {
        let view = analysis.view();
        let mut accesses: Vec<&Access> = view.accesses.iter().collect();
        accesses.sort_unstable_by_key(|access| access.id);

        let mut of_samples = Vec::with_capacity(accesses.len());
        for access in &accesses {
            of_samples.push(SampleCircumstances {
                phase: None,
                user: access.user,
                home: access.home,
                locality: match access.locality {
                    Locality::Store => Locality::Store,
                    _ => Locality::Cached,
                },
            });
        }
        for access in analysis.predicted_or_measured().headline_accesses(&view) {
            of_samples[access.id as usize].locality = access.locality;
        }

        let mut phases = Vec::new();
        for (position, phase) in (0..).zip(by_phase(view.profile, &accesses, LEAST_SHARE)) {
            for access in phase.accesses {
                of_samples[access.id as usize].phase = Some(position);
            }
            phases.push(phase.name);
        }
        Circumstances { phases, of_samples }
    }
}
