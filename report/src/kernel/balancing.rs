//! What automatic NUMA balancing did, from its tracepoints and from the machine's own counters.

use crate::Report;
use crate::section::Section;
use crate::tally::by_weight;
use crate::units::{self, count};
use memprof_profile::{Profile, Run};
use memprof_trace::ThreadId;
use memprof_trace::balancing::{SYSTEM_COUNTS, Tracepoint};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const ONE_NODE: &str = "this machine has one node";
const NONE_SEEN: &str = "it did not happen";
const IS_OFF: &str = "automatic balancing was off";

/// A count that is absent or zero says why.
#[derive(Serialize)]
pub struct Count {
    pub count: Option<u64>,
    reason: Option<String>,
}

#[derive(Serialize)]
struct Swaps {
    within_node: u64,
    across_nodes: u64,
    within_group: u64,
}

#[derive(Serialize)]
struct Spread {
    tasks: usize,
    mean: f64,
    standard_deviation: f64,
    max: u64,
}

#[derive(Serialize)]
struct Skipped {
    reason: String,
    object: Option<String>,
    #[serde(skip)]
    name: String,
    count: u64,
}

#[derive(Serialize)]
struct Migrated {
    reason: String,
    pages: u64,
    failed_pages: u64,
}

#[derive(Serialize)]
pub struct Summary {
    tracepoints: BTreeMap<&'static str, Count>,
    swaps: Option<Swaps>,
    migrations_per_task: Option<Spread>,
    skipped: Vec<Skipped>,
    migrated: Vec<Migrated>,
    system_wide: BTreeMap<&'static str, Count>,
}

fn why_absent(run: &Run, tracepoint: Tracepoint) -> Option<String> {
    match run
        .setup
        .tracepoints
        .iter()
        .find(|attempt| attempt.tracepoint == tracepoint)
    {
        Some(attempt) => attempt.refusal.clone(),
        None if run.setup.topology.only_memory_node().is_some() => Some(ONE_NODE.into()),
        None => Some(format!(
            "the {} source opens no tracepoints",
            run.setup.source.name()
        )),
    }
}

fn counted(profile: &Profile, count: Result<u64, String>, needs_balancing: bool) -> Count {
    let is_off = needs_balancing && profile.runs.iter().all(|run| !run.setup.numa_balancing);
    match count {
        Ok(0) => Count {
            count: Some(0),
            reason: Some(if is_off { IS_OFF } else { NONE_SEEN }.into()),
        },
        Ok(count) => Count {
            count: Some(count),
            reason: None,
        },
        Err(reason) => Count {
            count: None,
            reason: Some(reason),
        },
    }
}

fn tracepoint(profile: &Profile, wanted: Tracepoint) -> Count {
    let fired = profile.kernel.balancing.firings(wanted);
    counted(
        profile,
        profile
            .runs
            .iter()
            .find_map(|run| why_absent(run, wanted))
            .map_or(Ok(fired), Err),
        wanted != Tracepoint::Migrate,
    )
}

/// Ranks on one host all saw the same counter.
fn system_wide(profile: &Profile, index: usize) -> Count {
    let mut by_host: BTreeMap<&str, Option<u64>> = BTreeMap::new();
    for run in &profile.runs {
        let most = by_host.entry(&run.setup.host).or_default();
        *most = run.system.and_then(|counts| counts[index]).max(*most);
    }
    let reason = match profile.runs.iter().find(|run| run.system.is_none()) {
        Some(run) if run.setup.topology.only_memory_node().is_some() => ONE_NODE,
        Some(_) => "it was not read",
        None => "this kernel has no such counter",
    };
    let total = by_host
        .into_values()
        .try_fold(0u64, |total, count| Some(total.saturating_add(count?)));
    counted(
        profile,
        total.ok_or(reason.into()),
        SYSTEM_COUNTS[index].0 != "demotions",
    )
}

/// How often the balancer moved each thread, by itself or as another's partner in a swap.
pub fn migrations(profile: &Profile) -> Option<BTreeMap<ThreadId, u64>> {
    tracepoint(profile, Tracepoint::Move)
        .count
        .and(tracepoint(profile, Tracepoint::Swap).count)?;
    let counted = profile
        .thread_ids()
        .filter(|&id| profile.thread(id).samples + profile.thread(id).balancer_moves > 0);
    Some(
        counted
            .map(|id| (id, profile.thread(id).balancer_moves))
            .collect(),
    )
}

fn spread(counts: Vec<u64>) -> Option<Spread> {
    let (max, tasks) = (*counts.iter().max()?, counts.len());
    let mean = counts.iter().sum::<u64>() as f64 / tasks as f64;
    let variance = counts
        .iter()
        .map(|&count| (count as f64 - mean).powi(2))
        .sum::<f64>()
        / tasks as f64;
    Some(Spread {
        tasks,
        mean,
        standard_deviation: variance.sqrt(),
        max,
    })
}

impl Summary {
    pub fn new(profile: &Profile) -> Summary {
        let totals = &profile.kernel.balancing;
        let skips = totals
            .skips
            .iter()
            .map(|(skip, &count)| ((&skip.reason, skip.object), count));
        let skipped = |((reason, object), count): ((&String, Option<usize>), u64)| {
            let object = object.map(|index| &profile.objects[index]);
            let name = object.map_or("several objects, or none".into(), |object| {
                object.name.to_string()
            });
            Skipped {
                reason: reason.clone(),
                object: object.map(|object| object.id_text()),
                name,
                count,
            }
        };
        Summary {
            tracepoints: Tracepoint::ALL
                .map(|each| (each.name(), tracepoint(profile, each)))
                .into(),
            swaps: tracepoint(profile, Tracepoint::Swap).count.map(|_| Swaps {
                within_node: totals.swaps.within_node,
                across_nodes: totals.swaps.across_nodes,
                within_group: totals.swaps.within_group,
            }),
            migrations_per_task: migrations(profile)
                .and_then(|counts| spread(counts.into_values().collect())),
            skipped: by_weight(skips).into_iter().map(skipped).collect(),
            migrated: totals
                .migrations
                .iter()
                .map(|(reason, each)| Migrated {
                    reason: reason.clone(),
                    pages: each.pages,
                    failed_pages: each.failed_pages,
                })
                .collect(),
            system_wide: SYSTEM_COUNTS
                .iter()
                .enumerate()
                .map(|(index, (name, _))| (*name, system_wide(profile, index)))
                .collect(),
        }
    }

    fn counts(&self) -> impl Iterator<Item = (String, &Count)> {
        let words = [
            "threads moved",
            "threads swapped",
            "threads stuck on the wrong node",
            "ranges that the scanner skipped",
            "page migration calls",
        ];
        let ours = Tracepoint::ALL
            .into_iter()
            .zip(words)
            .map(|(tracepoint, words)| (words.to_owned(), &self.tracepoints[tracepoint.name()]));
        ours.chain(SYSTEM_COUNTS.iter().map(|(name, _)| {
            (
                format!("{}, system-wide", name.replace('_', " ")),
                &self.system_wide[name],
            )
        }))
    }

    /// For a view that has room for one line.
    pub fn line(&self) -> String {
        let known: Vec<String> = self
            .counts()
            .filter_map(|(words, each)| {
                Some(format!(
                    "{} {words}",
                    count(each.count.filter(|&count| count > 0)?)
                ))
            })
            .collect();
        if known.is_empty() {
            format!(
                "none: {}",
                self.tracepoints[Tracepoint::Move.name()]
                    .reason
                    .as_deref()
                    .unwrap_or("")
            )
        } else {
            known.join("; ")
        }
    }
}

pub fn section(report: &Report) -> Section {
    let (summary, mut section) = (Summary::new(report.profile), Section::new("NUMA balancing"));
    if summary
        .counts()
        .all(|(_, each)| each.count.unwrap_or(0) == 0)
    {
        let reasons = Vec::from_iter(
            summary
                .counts()
                .filter_map(|(_, each)| each.reason.clone())
                .collect::<BTreeSet<_>>(),
        );
        let has_cause = reasons.iter().any(|reason| reason != NONE_SEEN);
        reasons
            .iter()
            .filter(|reason| *reason != NONE_SEEN || !has_cause)
            .for_each(|reason| section.text(format!("Nothing was counted: {reason}.")));
        return section;
    }
    let row = |(words, each): (String, &Count)| {
        [
            each.count.map_or("-".into(), count),
            each.reason
                .as_ref()
                .map_or(words.clone(), |reason| format!("{words}: {reason}")),
        ]
    };
    section.table(["count", "event"], summary.counts().map(row));
    if let Some(Swaps {
        within_node,
        across_nodes,
        within_group,
    }) = summary
        .swaps
        .filter(|swaps| swaps.within_node + swaps.across_nodes > 0)
    {
        section.text(format!(
            "Swaps: {within_node} within a node, {across_nodes} across nodes, {within_group} within a NUMA group."
        ));
    }
    if let Some(Spread {
        tasks,
        mean,
        standard_deviation,
        max,
    }) = summary.migrations_per_task.filter(|spread| spread.max > 0)
    {
        section.text(format!(
            "Migrations for each of {}: mean {mean:.1}, standard deviation {standard_deviation:.1}, most {max}.",
            units::counted(tasks, "thread")
        ));
    }
    section.table(
        ["pages migrated", "failed", "reason"],
        summary.migrated.iter().map(|each| {
            [
                count(each.pages),
                count(each.failed_pages),
                each.reason.clone(),
            ]
        }),
    );
    let by_reason = by_weight(
        summary
            .skipped
            .iter()
            .map(|each| (&each.reason, each.count)),
    );
    section.table(
        ["skipped", "reason"],
        by_reason
            .into_iter()
            .map(|(reason, skips)| [count(skips), reason.clone()]),
    );
    section.table(
        ["skipped", "reason", "object"],
        summary.skipped.iter().take(5).map(|each| {
            [
                count(each.count),
                each.reason.clone(),
                each.name.to_string(),
            ]
        }),
    );
    section
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_that_never_moved_count_in_the_spread() {
        let spread = super::spread(vec![0, 0, 4, 4]).unwrap();
        assert_eq!(
            (spread.mean, spread.standard_deviation, spread.max),
            (2.0, 2.0, 4)
        );
    }
}
