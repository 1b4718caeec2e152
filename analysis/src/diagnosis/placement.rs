//! Makes a finding of each set of misplaced objects that has one cause and one pattern.
//!
//! An access's `user` is the node of its thread, and its `home` is the node of its page. A long run
//! keeps only some samples, each weighted by how many it stands for. Shares go by weight, but
//! whether there are enough samples goes by how many were kept.

use super::advice::{Advice, Hindrance};
use super::constraints::Constraint;
use super::finding::{Conclusion, Finding, FindingDetail, Misplacement};
use super::gain::{RunTime, Saving};
use super::grouping::Group;
use super::operators::{self, Users};
use super::origin::{PlacementOrigin, find_origin};
use super::overload::replay_all_memory_on;
use super::pattern::Pattern;
use super::promise::{Promise, effects_by_phase};
use super::remedy::{Proposal, ProposedFix, all_accesses, main_nodes, main_users};
use super::whole_process::{WholeProcess, find_whole_process};
use crate::counting::{Frequencies, Proportion, count_distinct};
use crate::traffic::{Access, frequencies_of, weight_of, weighted_places};
use crate::what_if::{Fix, Placement, WhatIf};
use memprof_profile::{Object, ObjectIndex, ObjectKind, Profile};
use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A line of source with one of these words probably both allocates and fills a container.
const CONTAINER_WORDS: [&str; 4] = ["resize", "vector", "vec!", "assign"];
/// Huge pages blur the edges of parts that are smaller than this many of them.
const HUGE_PAGES_IN_A_SAFE_PART: u64 = 8;

/// Returns the findings that a proposal's fixes answer.
pub fn find_misplaced(
    what_if: &WhatIf,
    time: &RunTime,
    groups: &[Group],
    proposal: &Proposal,
) -> Vec<Finding> {
    let judged_by_first_object: FxHashMap<ObjectIndex, &[&Access]> = groups
        .iter()
        .map(|group| (group.objects[0], &group.judged[..]))
        .collect();
    let all_non_local = weighted_places(&what_if.view.accesses).non_local();

    let whole_process = proposal
        .fixes
        .first()
        .and_then(|_| find_whole_process(what_if));
    // One command then answers every object, whatever code has made it.
    let moves_as_one = whole_process
        .as_ref()
        .is_some_and(|whole| what_if.view.profile.processes[whole.process.index()].lives_on);

    let mut alike: BTreeMap<_, Vec<&ProposedFix>> = BTreeMap::new();
    for proposed in &proposal.fixes {
        let cause = if moves_as_one { "" } else { &proposed.cause };
        let key = (cause, proposed.pattern, FixKind::of(proposed));
        alike.entry(key).or_default().push(proposed);
    }

    let mut findings = Vec::new();
    for ((_, pattern, kind), fixes) in alike {
        let of_groups = fixes
            .iter()
            .map(|proposed| judged_by_first_object[&proposed.objects[0]]);
        let misplaced = MisplacedObjects {
            what_if,
            pattern,
            kind,
            is_gathered: proposal.gathered_on.is_some(),
            whole_process: whole_process.as_ref(),
            judged: of_groups.flatten().copied().collect(),
            fixes,
        };
        findings.push(misplaced.finding(time, all_non_local));
    }
    findings
}

/// What a fix asks the user to do. The groups of one finding agree in this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FixKind {
    Nothing,
    OnlyPin,
    Place,
    Spread,
    Copy,
    MoveEachTurn,
}

impl FixKind {
    fn of(proposed: &ProposedFix) -> FixKind {
        match &proposed.fix.placement {
            _ if !proposed.pays => FixKind::Nothing,
            Placement::AsTouched => FixKind::OnlyPin,
            Placement::Over(nodes) if nodes.len() > 1 => FixKind::Spread,
            Placement::Copied => FixKind::Copy,
            placement if placement.moves_pages() => FixKind::MoveEachTurn,
            Placement::Over(_) | Placement::WithAllocator | Placement::Mapped(_) => FixKind::Place,
        }
    }
}

/// The objects of one finding.
struct MisplacedObjects<'m, 'a> {
    what_if: &'m WhatIf<'a>,
    pattern: Pattern,
    kind: FixKind,
    /// The threads take turns, and are all to run on one node.
    is_gathered: bool,
    /// The program's one working process, if all of that belongs on one node.
    whole_process: Option<&'m WholeProcess>,
    /// The accesses that the objects were judged by.
    judged: Vec<&'m Access<'m>>,
    /// The busiest group's comes first.
    fixes: Vec<&'m ProposedFix>,
}

impl MisplacedObjects<'_, '_> {
    fn finding(&self, time: &RunTime, all_non_local: u64) -> Finding {
        let view = self.what_if.view;
        let mut saving = Saving::new(view);
        let mut fixes_by_object: FxHashMap<ObjectIndex, &Fix> = FxHashMap::default();
        let mut objects = Vec::new();
        for proposed in &self.fixes {
            saving.add(
                time,
                self.what_if,
                &proposed.fix,
                all_accesses(view, &proposed.objects),
            );
            fixes_by_object.extend(
                proposed
                    .objects
                    .iter()
                    .map(|&object| (object, &proposed.fix)),
            );
            objects.extend(&proposed.objects);
        }
        objects.sort_by_cached_key(|&object| {
            Reverse(weighted_places(view.accesses_of(object)).non_local())
        });

        let accesses: Vec<&Access> = all_accesses(view, &objects).collect();
        let promise = Promise {
            non_local_before: saving.before.non_local_share(),
            non_local_after: saving.after.non_local_share(),
            busiest_before: saving.before.busiest_share(),
            busiest_after: saving.after.busiest_share(),
            share_of_all_non_local: saving.before.non_local / all_non_local.max(1) as f64,
            by_phase: effects_by_phase(self.what_if, &fixes_by_object, &accesses),
        };
        let misplacement = self.misplacement(&fixes_by_object);
        let origin = misplacement.origin.clone();
        let places = weighted_places(self.judged.iter().copied());
        let only_spreads = self.kind == FixKind::Spread && self.pattern != Pattern::SlowTier;
        let conclusion = Conclusion {
            detail: FindingDetail::Placement(misplacement),
            objects,
            // The advice depends on the lines of source, which the finding looks up.
            advice: Vec::new(),
            evidence: Proportion {
                part: places.non_local(),
                whole: places.known(),
                observed: self.judged.len() as u64,
            },
            gain: (self.kind != FixKind::Nothing).then(|| saving.gain(time, only_spreads)),
        };

        let samples = self.judged.iter().map(|access| access.sample);
        let mut finding = Finding::new(view.profile, conclusion, samples.collect());
        // A fault on a page that is cached already only maps it.
        if origin == PlacementOrigin::Constrained(Constraint::PageCache) {
            finding.first_touched_at.clear();
        }
        let with_the_problem = promise
            .by_phase
            .iter()
            .filter(|effect| effect.has_the_problem());
        finding.phases = with_the_problem.map(|effect| effect.name.clone()).collect();
        finding.promise = Some(promise);
        finding.advice = self.advice(time, &finding, &origin);
        finding
    }

    /// Returns the judged accesses that are not local.
    fn far_accesses(&self) -> impl Iterator<Item = &Access<'_>> {
        let accesses = self.judged.iter().copied();
        accesses.filter(|access| access.locality.is_non_local())
    }

    fn misplacement(&self, fixes: &FxHashMap<ObjectIndex, &Fix>) -> Misplacement {
        let judged = || self.judged.iter().copied();
        let has_owners = matches!(
            self.pattern,
            Pattern::RemoteAfterAllocation | Pattern::Partitioned
        );
        let far_users = main_nodes(frequencies_of(self.far_accesses(), |access| access.user));
        // The node that only hands blocks over is not one of their users.
        let has_one_user =
            self.pattern == Pattern::RemoteAfterAllocation && self.owners().len() == 1;
        Misplacement {
            pattern: self.pattern,
            users: if has_one_user {
                far_users.clone()
            } else {
                main_nodes(frequencies_of(judged(), |access| access.user))
            },
            homes: main_nodes(frequencies_of(judged(), |access| access.home)),
            far_users,
            far_homes: main_nodes(frequencies_of(self.far_accesses(), |access| access.home)),
            far_memory: self
                .far_accesses()
                .find_map(|access| self.kind_of_home(access)),
            origin: find_origin(self.what_if.view, &self.judged, fixes, has_owners),
            copy_obstacle: self.fixes[0].copy_obstacle,
        }
    }

    /// Returns the nodes that the fixes give the blocks to.
    fn owners(&self) -> Vec<NodeId> {
        let mut owners = Frequencies::default();
        for proposed in &self.fixes {
            for access in all_accesses(self.what_if.view, &proposed.objects) {
                if let Some(node) = self.what_if.node_for(&proposed.fix.placement, access) {
                    owners.add(node, access.sample.weight);
                }
            }
        }
        main_nodes(owners)
    }

    fn kind_of_home(&self, access: &Access) -> Option<NodeKind> {
        let topology = &self
            .what_if
            .view
            .profile
            .setup_of(access.sample.thread)
            .topology;
        Some(topology.node(access.home?)?.kind)
    }

    /// What undoes the cause comes first, and then what an operator can do to a running program.
    fn advice(&self, time: &RunTime, finding: &Finding, origin: &PlacementOrigin) -> Vec<Advice> {
        let profile = self.what_if.view.profile;
        let in_source = self.advice_on_source(finding, origin);
        let Some(users) = Users::of(profile, &self.judged).filter(|_| !in_source.is_empty()) else {
            return in_source;
        };
        let far: Vec<&Access> = self.far_accesses().collect();
        let against_cause = operators::against_cause(origin, &main_users(self.what_if, &far));
        let whole_process = self
            .whole_process
            .filter(|_| self.pattern != Pattern::SlowTier);

        let mut advice = Vec::from_iter(against_cause.clone());
        match origin {
            // Nothing else can work until that has been done.
            PlacementOrigin::Constrained(Constraint::Cpuset(_) | Constraint::FullNode(_)) => {
                return advice;
            }
            // Neither a first touch nor a policy moves a page that is cached already.
            PlacementOrigin::Constrained(Constraint::PageCache) => {
                advice.extend(self.advice_on_threads());
                advice.push(Advice::MoveCachedFile {
                    is_interleaved: self.kind == FixKind::Spread,
                    is_predicted: self.what_if.view.assumption.is_some(),
                    running: users.running.clone(),
                });
            }
            // The memory is allocated and filled by its user already.
            PlacementOrigin::Constrained(_) if self.pattern == Pattern::RemoteAfterAllocation => {
                advice.extend(self.advice_on_threads());
                if against_cause == Some(Advice::ChangeThreadPolicy) {
                    advice.extend(
                        whole_process
                            .into_iter()
                            .flat_map(|whole| operators::for_whole_process(profile, whole)),
                    );
                }
            }
            _ => advice.extend(self.with_operators_steps(time, in_source, &users, whole_process)),
        }

        let runtime = operators::runtime_with_switch(profile, &finding.objects, &users);
        if let Some(runtime) = runtime.filter(|_| whole_process.is_none()) {
            advice.push(Advice::UseSwitchOf(runtime, users.busiest));
        }
        advice
    }

    /// Returns the advice to interleave a whole process, unless that would harm its other objects.
    fn start_interleaved(&self, time: &RunTime, users: &Users) -> Option<Advice> {
        let nodes = main_users(self.what_if, &self.judged);
        replay_all_memory_on(self.what_if, time, &nodes)?;
        Some(Advice::StartInterleaved {
            process: users.busiest,
            nodes,
        })
    }

    fn with_operators_steps(
        &self,
        time: &RunTime,
        mut advice: Vec<Advice>,
        users: &Users,
        whole_process: Option<&WholeProcess>,
    ) -> Vec<Advice> {
        let profile = self.what_if.view.profile;
        let objects = || {
            self.fixes
                .iter()
                .flat_map(|proposed| &proposed.objects)
                .map(|&index| &profile.objects[index])
        };
        if let Some(whole) = whole_process {
            if !users.running.is_empty() {
                advice.clear();
            }
            advice.extend(operators::for_whole_process(profile, whole));
        } else if advice == [Advice::Interleave] && objects().all(Object::is_shared) {
            advice = vec![Advice::InterleaveSegment {
                is_predicted: self.what_if.view.assumption.is_some(),
                running: users.running.clone(),
            }];
            advice.extend(self.start_interleaved(time, users));
        } else if !users.running.is_empty()
            && self.what_if.view.assumption.is_none()
            && self.can_be_applied()
        {
            advice.insert(0, Advice::ApplyPlan(users.running.clone()));
        }
        advice
    }

    /// Tells whether moving pages once would carry the fix out.
    fn can_be_applied(&self) -> bool {
        let profile = self.what_if.view.profile;
        let is_placeable = |access: &&Access| {
            let kind = profile.objects[access.block.object].kind;
            kind != ObjectKind::Stack && access.block.size >= profile.page_size().huge_page_bytes()
        };
        let judged = || self.judged.iter().copied();
        matches!(self.kind, FixKind::Place | FixKind::Spread | FixKind::Copy)
            && 2 * weight_of(judged().filter(is_placeable)) > weight_of(judged())
    }

    fn advice_on_source(&self, finding: &Finding, origin: &PlacementOrigin) -> Vec<Advice> {
        let far: Vec<&Access> = self.far_accesses().collect();
        let far_users = main_users(self.what_if, &far);
        // With no CPUs in the samples there is no fix to replay, but any DRAM is nearer than this.
        if self.pattern == Pattern::SlowTier && far_users.is_empty() {
            return vec![Advice::Promote { users: far_users }];
        }

        let mut advice = Vec::from_iter(self.advice_on_threads());
        match (self.kind, self.pattern) {
            (FixKind::Nothing | FixKind::OnlyPin, _) => {}
            (_, Pattern::SlowTier) => advice.push(Advice::Promote { users: far_users }),
            (FixKind::Spread, _) => advice.push(Advice::Interleave),
            (FixKind::Copy, _) => advice.push(Advice::Replicate),
            (FixKind::MoveEachTurn, _) => advice.push(Advice::MigrateEachTurn),
            (FixKind::Place, _) if *origin == PlacementOrigin::HugePages => {
                advice.push(Advice::SmallPages)
            }
            (FixKind::Place, Pattern::Partitioned) if !self.is_gathered => {
                advice.push(Advice::ParallelFirstTouch {
                    hindrance: hindrance(self.what_if.view.profile, finding, origin),
                    needs_small_pages: self.has_small_parts_on_huge_pages(),
                });
            }
            (FixKind::Place, _) => {
                let users = match &self.fixes[0].fix.placement {
                    Placement::Over(nodes) => nodes.clone(),
                    _ => self.owners(),
                };
                advice.push(Advice::Bind { users });
                advice.push(Advice::MigrateOnce);
            }
        }
        advice
    }

    fn advice_on_threads(&self) -> Option<Advice> {
        let view = self.what_if.view;
        let judged = || self.judged.iter().copied();
        let by_free_threads = judged().filter(|access| view.is_free(access.sample.thread));
        match self.kind {
            FixKind::Nothing | FixKind::Spread | FixKind::MoveEachTurn => None,
            _ if self.is_gathered => Some(Advice::PinTurnTakersTogether),
            FixKind::OnlyPin => Some(Advice::PinThreadsOnly),
            _ => (weight_of(by_free_threads) * 2 > weight_of(judged()))
                .then_some(Advice::PinThreadsFirst),
        }
    }

    /// Tells whether huge pages would undo a parallel first touch.
    fn has_small_parts_on_huge_pages(&self) -> bool {
        let huge_page_bytes = self.what_if.view.profile.page_size().huge_page_bytes();
        let parts = count_distinct(self.judged.iter().map(|access| access.user)) as u64;
        let is_affected = |access: &&Access| {
            access.is_on_huge_page
                && access.block.size / parts < HUGE_PAGES_IN_A_SAFE_PART * huge_page_bytes
        };
        let judged = || self.judged.iter().copied();
        weight_of(judged().filter(is_affected)) * 2 > weight_of(judged())
    }
}

/// Returns what would keep a parallel loop that is merely added from placing the pages.
fn hindrance(profile: &Profile, finding: &Finding, origin: &PlacementOrigin) -> Option<Hindrance> {
    match origin {
        PlacementOrigin::InheritedFrom(_) => Some(Hindrance::RecycledPages),
        PlacementOrigin::NotWhereTouched
        | PlacementOrigin::MovedByBalancer
        | PlacementOrigin::Constrained(_) => Some(Hindrance::PlacedOtherwise),
        _ => is_filled_when_allocated(profile, finding).then_some(Hindrance::FilledWhenAllocated),
    }
}

fn is_filled_when_allocated(profile: &Profile, finding: &Finding) -> bool {
    for &line in &finding.first_touched_at {
        let source = &profile.stacks.frame(line).source;
        let text = source.text.as_deref().unwrap_or("");
        let fills_a_container = CONTAINER_WORDS.iter().any(|word| text.contains(word));
        if fills_a_container || finding.allocated_at.contains(&line) {
            return true;
        }
    }
    false
}
