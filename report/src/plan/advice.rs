//! The placement and the pinning that answer each finding.

use super::Placement;
use crate::Report;
use crate::diagnosis::{Access, Diagnosis, Finding, Pattern, Topic, View};
use crate::tally::{by_frequency, most_frequent};
use crate::units::share;
use memprof_plan::{MAX_PARTS, PlanAction, PlanRule, RuleSubject};
use memprof_profile::{ObjectIndex, Profile};
use memprof_trace::{NodeId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// One node with this share of an object's accesses decides where all its blocks go.
const MAIN_USER: f64 = 0.85;
/// A split is worked out on this many slices of a block, which suits two, three, four, five, six or eight equal parts.
const SLICES: usize = 240;

#[derive(Default)]
pub struct Advice {
    pub placements: BTreeMap<ObjectIndex, Placement>,
    /// The first finding that needs a thread on a node decides where it runs.
    pub seats: BTreeMap<ThreadId, NodeId>,
    pub remarks: Vec<String>,
    pub has_cold_objects: bool,
}

impl Advice {
    pub fn new(report: &Report, diagnosis: &Diagnosis) -> Advice {
        let profile = report.profile;
        let view = match diagnosis.assumption {
            Some(_) => View::predicted(profile, diagnosis.nodes as u16),
            None => View::measured(profile),
        };
        let (mut advice, steady) = (Advice::default(), view.steady_by_object(profile));
        for finding in &diagnosis.findings {
            let of = |object: &ObjectIndex| steady.get(object).map_or(&[][..], Vec::as_slice);
            let accesses: Vec<Access> = finding.objects.iter().flat_map(of).copied().collect();
            advice.answer(report, &view, finding, &accesses, &|object| {
                of(&object).to_vec()
            });
        }
        advice
    }

    fn answer<'a>(
        &mut self,
        report: &Report,
        view: &View,
        finding: &Finding,
        all: &[Access],
        own: &dyn Fn(ObjectIndex) -> Vec<Access<'a>>,
    ) {
        let users: BTreeSet<NodeId> = all.iter().filter_map(|access| access.node).collect();
        let reason = format!("{}.", finding.name());
        let for_all = match finding.topic {
            Topic::Placement(Pattern::RemoteAfterAllocation | Pattern::SlowTier) => {
                let is_slow = finding.topic == Topic::Placement(Pattern::SlowTier);
                self.seat(
                    all.iter()
                        .filter(|access| !is_slow && view.unpinned.contains(&access.sample.thread)),
                );
                for &object in &finding.objects {
                    let placement = self.near_users(report.profile, object, &own(object), &reason);
                    match placement.or_else(|| is_slow.then(|| Placement::new(PlanAction::Prefer, users.clone(), &reason))) {
                        Some(placement) => _ = self.placements.insert(object, placement),
                        None => self.remarks.push(format!(
                            "{} is left alone: its blocks belong on different nodes, in no order that a plan can follow. Have each thread allocate its own.",
                            report.profile.objects[object].name
                        )),
                    }
                }
                return;
            }
            Topic::Placement(Pattern::Partitioned) => self.split(report.profile, view, all),
            Topic::Placement(Pattern::ConcurrentReadMostly) => {
                let reason = format!(
                    "{reason} A copy for each node would be better, but needs a change to the source, so this interleaves instead."
                );
                Placement::new(PlanAction::Interleave, users, reason)
            }
            Topic::Placement(Pattern::ConcurrentReadWrite)
                if finding
                    .advice
                    .iter()
                    .any(|advice| advice.action == "interleave") =>
            {
                Placement::new(PlanAction::Interleave, users, reason)
            }
            Topic::Placement(Pattern::Alternating) => {
                let Some(node) = most_frequent(
                    all.iter()
                        .filter_map(|access| access.home)
                        .filter(|home| users.contains(home)),
                )
                .or(users.first().copied()) else {
                    return;
                };
                all.iter()
                    .for_each(|access| _ = self.seats.entry(access.sample.thread).or_insert(node));
                Placement::new(
                    PlanAction::Prefer,
                    [node],
                    format!("{reason} Its threads are pinned there too."),
                )
            }
            _ if finding.advice.is_empty() => return,
            Topic::Cold => return self.has_cold_objects = true,
            _ => {
                return self.remarks.push(format!(
                    "No rule answers the {} finding; see memreport's advice.",
                    finding.name()
                ));
            }
        };
        if !for_all.nodes.is_empty() {
            self.placements.extend(
                finding
                    .objects
                    .iter()
                    .map(|&object| (object, for_all.clone())),
            );
        }
    }

    /// Keeps each thread on the node where it mostly ran.
    fn seat<'a>(&mut self, accesses: impl Iterator<Item = &'a Access<'a>>) {
        for ((thread, node), _) in
            by_frequency(accesses.filter_map(|access| Some((access.sample.thread, access.node?))))
        {
            self.seats.entry(thread).or_insert(node);
        }
    }

    fn node_of(&self, access: &Access) -> Option<NodeId> {
        self.seats
            .get(&access.sample.thread)
            .copied()
            .or(access.node)
    }

    fn near_users(
        &self,
        profile: &Profile,
        object: ObjectIndex,
        accesses: &[Access],
        reason: &str,
    ) -> Option<Placement> {
        let users = by_frequency(accesses.iter().filter_map(|access| self.node_of(access)));
        let is_most = |count: u64| share(count, accesses.len() as u64) >= MAIN_USER;
        let &(main, count) = users.first()?;
        if is_most(count) {
            return Some(Placement::new(PlanAction::Prefer, [main], reason));
        }
        let is_allocators = |access: &&Access| {
            profile.instance_of(access.sample).allocator == Some(access.sample.thread)
        };
        if is_most(accesses.iter().filter(is_allocators).count() as u64) {
            return Some(Placement::new(PlanAction::Local, [], reason));
        }
        let mut blocks: Vec<&[Access]> = accesses
            .chunk_by(|left, right| left.sample.instance == right.sample.instance)
            .collect();
        blocks.sort_by_key(|block| profile.instance_of(block[0].sample).born);
        let all_were_seen = profile.objects[object].allocated?.count == blocks.len() as u64
            && (2..=MAX_PARTS).contains(&blocks.len());
        let nodes: Option<Vec<NodeId>> = blocks
            .iter()
            .map(|block| most_frequent(block.iter().filter_map(|access| self.node_of(access))))
            .collect();
        nodes.filter(|_| all_were_seen).map(|nodes| {
            Placement::new(
                PlanAction::InTurn,
                nodes,
                format!("{reason} Each block goes to its own user."),
            )
        })
    }

    fn split(&mut self, profile: &Profile, view: &View, accesses: &[Access]) -> Placement {
        let slice = |access: &Access| {
            let instance = profile.instance_of(access.sample);
            let offset = u128::from(access.sample.address.0.wrapping_sub(instance.start.0));
            (offset * SLICES as u128 / u128::from(instance.size.max(1))).min(SLICES as u128 - 1)
                as usize
        };
        // Where a free thread happened to run says nothing, so those are dealt out in the order of their parts.
        let mut free: BTreeMap<ThreadId, Vec<usize>> = BTreeMap::new();
        for access in accesses
            .iter()
            .filter(|access| view.unpinned.contains(&access.sample.thread))
        {
            free.entry(access.sample.thread)
                .or_default()
                .push(slice(access));
        }
        let mut free: Vec<(usize, ThreadId)> = free
            .into_iter()
            .map(|(thread, slices)| (slices.iter().sum::<usize>() / slices.len(), thread))
            .collect();
        free.sort();
        let nodes = view.cpu_nodes(profile);
        for (position, (_, thread)) in free.iter().enumerate() {
            nodes
                .get(position * nodes.len() / free.len())
                .into_iter()
                .for_each(|&node| _ = self.seats.entry(*thread).or_insert(node));
        }
        self.seat(accesses.iter());
        let mut users = vec![Vec::new(); SLICES];
        accesses
            .iter()
            .filter(|access| access.sample.is_exact)
            .for_each(|access| users[slice(access)].extend(self.node_of(access)));
        let (nodes, weights) = parts(
            &users
                .into_iter()
                .map(|users| most_frequent(users.into_iter()))
                .collect::<Vec<_>>(),
        );
        Placement {
            weights,
            ..Placement::new(
                PlanAction::Split,
                nodes,
                "partitioned. Each part goes to the node of its threads, which are pinned below.",
            )
        }
    }
}

/// Each run of slices with one owner: its node, and its length unless all are about equal.
fn parts(owners: &[Option<NodeId>]) -> (Vec<NodeId>, Vec<u8>) {
    let nearest = |slice: usize| {
        let known = owners
            .iter()
            .enumerate()
            .filter_map(|(index, owner)| Some((index.abs_diff(slice), (*owner)?)));
        known.min().map(|(_, owner)| owner)
    };
    let filled: Vec<NodeId> = (0..owners.len()).filter_map(nearest).collect();
    // A lone slice is a stray sample.
    let smooth = |slice: usize| {
        most_frequent(
            filled[slice.saturating_sub(1)..(slice + 2).min(filled.len())]
                .iter()
                .copied(),
        )
    };
    let smoothed: Vec<NodeId> = (0..filled.len()).filter_map(smooth).collect();
    let (nodes, lengths): (Vec<NodeId>, Vec<u8>) = smoothed
        .chunk_by(|left, right| left == right)
        .map(|run| (run[0], run.len() as u8))
        .unzip();
    let is_even = lengths
        .iter()
        .all(|&length| usize::from(length).abs_diff(owners.len() / lengths.len()) <= 3);
    (nodes, if is_even { Vec::new() } else { lengths })
}

/// One rule for each program and node.
pub fn pins(report: &Report, seats: &BTreeMap<ThreadId, NodeId>) -> Vec<(String, PlanRule)> {
    let profile = report.profile;
    let mut numbered: BTreeMap<(Option<String>, u32), NodeId> = BTreeMap::new();
    for (&thread, &node) in seats {
        // Tids are handed out in order, but wrap around.
        let (own, pid) = (
            &profile.threads[thread.index()],
            profile.process_of(thread).pid.0,
        );
        let age = |thread: &memprof_profile::Thread| thread.tid.0.wrapping_sub(pid);
        let earlier = profile
            .threads
            .iter()
            .filter(|other| other.process == own.process && age(other) < age(own));
        numbered
            .entry((
                profile.process_of(thread).program.clone(),
                earlier.count() as u32,
            ))
            .or_insert(node);
    }
    let mut groups: BTreeMap<(Option<String>, NodeId), Vec<u32>> = BTreeMap::new();
    numbered.into_iter().for_each(|((program, number), node)| {
        groups.entry((program, node)).or_default().push(number)
    });
    let rule = |((program, node), threads)| {
        let rule = PlanRule {
            program,
            subject: RuleSubject::Threads(threads),
            action: PlanAction::Pin,
            nodes: vec![node],
            weights: Vec::new(),
        };
        (
            "Threads count in order of creation, and 0 is the main thread.".to_owned(),
            rule,
        )
    };
    groups.into_iter().map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_fills_gaps_ignores_strays_and_keeps_uneven_weights() {
        let owners = |edge: usize| -> Vec<_> {
            (0..SLICES)
                .map(|slice| {
                    (slice % 7 != 3).then_some(NodeId((slice >= edge || slice == 20).into()))
                })
                .collect()
        };
        assert_eq!(parts(&owners(121)), (vec![NodeId(0), NodeId(1)], vec![]));
        assert_eq!(
            parts(&owners(60)),
            (vec![NodeId(0), NodeId(1)], vec![60, 180])
        );
    }
}
