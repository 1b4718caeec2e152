//! What the page shows. Every list is bounded, so that the page stays small however large the run.

use crate::diagnosis::{Diagnosis, first_touch_lines};
use crate::flame::{Metric, Tree};
use crate::series::TIME_BINS;
use crate::tally::{by_frequency, most_frequent};
use crate::{Report, json};
use memprof_profile::{Allocated, FrameId, ObjectIndex, ObjectKind, Sample};
use memprof_trace::ThreadId;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};

const COSTLIEST_OBJECTS: usize = 1000;
const LARGEST_SITES: usize = 100;
const MAPPED_OBJECTS: usize = 60;
const DOTS_FOR_EACH: usize = 2500;
const THREADS: usize = 128;
const FRAMES: usize = 24;
const FLAME_NODES: usize = 5000;
const LISTED: usize = 200;
const TEXT_CHARACTERS: usize = 200;
/// Powers of two in cycles.
const LATENCY_BINS: usize = 16;

fn shortened(text: &str) -> String {
    text.char_indices().nth(TEXT_CHARACTERS).map_or_else(
        || text.to_owned(),
        |(end, _)| format!("{}...", &text[..end]),
    )
}

struct Page<'a> {
    report: &'a Report<'a>,
    /// Each source line once, in order of first use.
    lines: HashMap<FrameId, usize>,
    /// The busiest threads, in order of creation.
    threads: Vec<ThreadId>,
}

pub fn page(report: &Report) -> Value {
    let profile = report.profile;
    let mut threads: Vec<ThreadId> = (0..profile.threads.len())
        .map(ThreadId::at)
        .filter(|id| !profile.threads[id.index()].samples.eq(&0))
        .collect();
    let thread_count = threads.len();
    threads.sort_by_key(|id| std::cmp::Reverse(profile.threads[id.index()].samples));
    threads.truncate(THREADS);
    threads.sort();
    let (mut page, shown) = (
        Page {
            report,
            lines: HashMap::new(),
            threads,
        },
        shown_objects(report),
    );
    let (summary, bounded) = (json::summary(report), |list: &Value| {
        list.as_array()
            .into_iter()
            .flatten()
            .take(LISTED)
            .cloned()
            .collect::<Value>()
    });
    let objects: Value = shown
        .iter()
        .enumerate()
        .map(|(rank, &index)| page.object(index, rank < MAPPED_OBJECTS))
        .collect();
    let (measured, predicted) = (
        page.diagnosis(&report.measured),
        report
            .predicted
            .as_ref()
            .map(|predicted| page.diagnosis(predicted)),
    );
    json!({
        "title": shortened(&report.title()), "headline": report.headline(), "complete": profile.complete,
        "warnings": bounded(&summary["warnings"]), "method": summary["method"], "seconds": profile.duration.0 as f64 / 1e9,
        "nodes": summary["nodes"], "matrix": summary["matrix"], "phases": bounded(&summary["phases"]),
        "counters": counters(report), "costUnit": summary["cost_unit"],
        "measured": measured, "predicted": predicted,
        "objects": objects, "objectCount": report.ranking.len(),
        "threads": page.timelines(&shown), "threadCount": thread_count,
        "overTime": report.places_over_time(profile.samples.iter()).into_iter().map(|places| json!(places.counts())).collect::<Value>(),
        "heap": report.heap_over_time(),
        "latency": latency(report, profile.samples.iter()),
        "flames": Metric::ALL.map(|metric| flame(report, metric)),
        "tiering": report.tiering.as_ref().map(|tiering| json!({"points": tiering.points, "caveat": tiering.caveat()})),
        "diff": report.diff.as_ref().map(diff),
        "faults": summary["faults"],
        "kernel": report.kernel_sections().collect::<Vec<_>>(),
        "ranks": crate::ranks::Ranks::new(report).map(|ranks| ranks.section()),
        "lines": page.source_lines(),
    })
}

/// The most costly objects, those in findings, and the leading heap sites, in rank order.
fn shown_objects(report: &Report) -> Vec<ObjectIndex> {
    let findings = report.measured.findings.iter().chain(
        report
            .predicted
            .iter()
            .flat_map(|predicted| &predicted.findings),
    );
    let mut shown: BTreeSet<ObjectIndex> = findings
        .flat_map(|finding| finding.objects.iter().copied())
        .take(COSTLIEST_OBJECTS)
        .collect();
    shown.extend(report.ranking.iter().take(COSTLIEST_OBJECTS));
    let heap = report
        .ranking
        .iter()
        .map(|&index| (index, &report.profile.objects[index]))
        .filter(|(_, object)| object.kind == ObjectKind::Heap);
    let mut sites: Vec<(ObjectIndex, Allocated)> = heap
        .filter_map(|(index, object)| Some((index, object.allocated?)))
        .collect();
    for field in [
        |site: &Allocated| site.count,
        |site: &Allocated| site.peak_bytes,
        |site: &Allocated| site.unfreed_bytes,
    ] {
        sites.sort_by_key(|(_, site)| std::cmp::Reverse(field(site)));
        shown.extend(sites.iter().take(LARGEST_SITES).map(|(index, _)| index));
    }
    report
        .ranking
        .iter()
        .copied()
        .filter(|index| shown.contains(index))
        .collect()
}

impl Page<'_> {
    fn line_numbers(&mut self, frames: impl Iterator<Item = FrameId>, most: usize) -> Vec<usize> {
        frames
            .take(most)
            .map(|frame| {
                let next = self.lines.len();
                *self.lines.entry(frame).or_insert(next)
            })
            .collect()
    }

    fn source_lines(&self) -> Vec<Value> {
        let mut lines = vec![Value::Null; self.lines.len()];
        for (&id, &number) in &self.lines {
            let frame = self.report.profile.stacks.frame(id);
            lines[number] = json!([shortened(&frame.label()), frame.source.text]);
        }
        lines
    }

    fn diagnosis(&mut self, diagnosis: &Diagnosis) -> Value {
        let objects = &self.report.profile.objects;
        let finding = |finding: &crate::diagnosis::Finding| {
            json!({
                "pattern": finding.name(), "text": finding.text, "evidence": finding.evidence.sentence(), "advice": finding.advice,
                "objects": finding.objects.iter().take(LISTED).map(|&index| objects[index].id_text()).collect::<Value>(),
                "allocatedAt": self.line_numbers(finding.allocated_at.iter().copied(), LISTED),
                "firstTouchedAt": self.line_numbers(finding.first_touched_at.iter().copied(), LISTED),
                "accessedBy": finding.accessed_by,
            })
        };
        let findings: Value = diagnosis
            .findings
            .iter()
            .take(LISTED)
            .map(finding)
            .collect();
        json!({"nodes": diagnosis.nodes, "assumption": diagnosis.assumption, "allClear": diagnosis.all_clear(), "places": diagnosis.places.counts(), "findings": findings})
    }

    fn object(&mut self, index: ObjectIndex, with_maps: bool) -> Value {
        let (report, profile) = (self.report, self.report.profile);
        let (mut object, samples) = (json::object(report, index, false), report.samples_of(index));
        let accessed = by_frequency(
            samples
                .iter()
                .filter_map(|sample| profile.stacks.user_frame(sample.stack)),
        );
        object["name"] = shortened(&profile.objects[index].name).into();
        (object["advice"], object["predicted"]) = (Value::Null, report.predicted.as_ref().map_or(Value::Null, |predicted| {
            json!({"remote": predicted.verdict(index).places.remote, "pattern": predicted.verdict(index).pattern})
        }));
        object["page_moves"] = report
            .page_moves
            .get(&index)
            .map(|moves| moves.describe())
            .into();
        object["residency"] = report.measured.residency(index).into();
        object["stack"] = self
            .line_numbers(
                profile.stacks.frame_ids(profile.objects[index].stack),
                FRAMES,
            )
            .into();
        object["firstTouchedAt"] = self
            .line_numbers(
                first_touch_lines(profile, index, samples.iter().copied()).into_iter(),
                5,
            )
            .into();
        let lines = self.line_numbers(accessed.iter().map(|(frame, _)| *frame), 6);
        object["accessedAt"] = lines
            .into_iter()
            .zip(accessed)
            .map(|(line, (_, count))| json!([line, count]))
            .collect();
        if with_maps && !samples.is_empty() {
            object["maps"] = self.maps(samples);
        }
        object
    }

    /// Each dot is a time and an offset, both in thousandths, a thread's row, the CPU's node, and 1 for a write.
    fn maps(&self, samples: &[&Sample]) -> Value {
        let profile = self.report.profile;
        let thousandths =
            |part: u64, whole: u64| (part as f64 / whole.max(1) as f64 * 1000.0).min(999.0) as u32;
        let dot = |sample: &&Sample| {
            let instance = profile.instance_of(sample);
            let offset = thousandths(
                sample.address.0.wrapping_sub(instance.start.0),
                instance.size,
            );
            json!([
                thousandths(sample.time.0, profile.duration.0),
                offset,
                self.threads.binary_search(&sample.thread).ok(),
                sample.cpu_node,
                u8::from(sample.write)
            ])
        };
        let mut homes: HashMap<_, [u32; TIME_BINS]> = HashMap::new();
        samples.iter().for_each(|sample| {
            homes.entry(sample.page_node).or_insert([0; _])[self.report.time_bin(sample.time)] += 1
        });
        let mut homes = Vec::from_iter(homes);
        homes.sort();
        json!({
            "dots": samples.iter().filter(|sample| sample.is_exact).step_by(samples.len().div_ceil(DOTS_FOR_EACH)).map(dot).collect::<Value>(),
            "blockBytes": samples.iter().map(|sample| profile.instance_of(sample).size).max(),
            "blocks": by_frequency(samples.iter().map(|sample| sample.instance)).len(),
            "homes": homes.into_iter().map(|(node, bins)| json!([node, &bins[..]])).collect::<Value>(),
            "latency": latency(self.report, samples.iter().copied()),
        })
    }

    /// For each thread and time bin: its usual node, and the row of its usual object.
    fn timelines(&self, shown: &[ObjectIndex]) -> Value {
        let (report, profile) = (self.report, self.report.profile);
        let rows: HashMap<ObjectIndex, usize> = shown
            .iter()
            .enumerate()
            .map(|(row, &index)| (index, row))
            .collect();
        let mut touched: HashMap<(ThreadId, usize), Vec<usize>> = HashMap::new();
        for sample in &profile.samples {
            touched
                .entry((sample.thread, report.time_bin(sample.time)))
                .or_default()
                .extend(rows.get(&profile.instance_of(sample).object));
        }
        let timeline = |&id: &ThreadId| {
            let (thread, mut nodes) = (&profile.threads[id.index()], vec![Vec::new(); TIME_BINS]);
            thread.stays.iter().for_each(|stay| {
                nodes[report.time_bin(stay.start)]
                    .extend(stay.node.map(|node| (node, u64::from(stay.samples))))
            });
            json!({
                "label": format!("{} {}", thread.tid, thread.name),
                "nodes": nodes.into_iter().map(|nodes| crate::tally::by_weight(nodes.into_iter()).first().map(|(node, _)| *node)).collect::<Vec<_>>(),
                "objects": (0..TIME_BINS).map(|bin| most_frequent(touched.get(&(id, bin))?.iter())).collect::<Vec<_>>(),
            })
        };
        self.threads.iter().map(timeline).collect()
    }
}

/// Samples by power of two of cycles, then by time. `None` if no latency was measured.
fn latency<'a>(
    report: &Report,
    samples: impl Iterator<Item = &'a Sample>,
) -> Option<Vec<Vec<u32>>> {
    let mut bins = None;
    for (sample, cycles) in
        samples.filter_map(|sample| Some((sample, sample.hardware()?.latency_cycles?)))
    {
        let row = (cycles.max(1).ilog2() as usize).min(LATENCY_BINS - 1);
        bins.get_or_insert_with(|| vec![vec![0; TIME_BINS]; LATENCY_BINS])[row]
            [report.time_bin(sample.time)] += 1;
    }
    bins
}

fn counters(report: &Report) -> Value {
    let counter = |counter: &crate::series::Counter| {
        let mut bins = vec![Vec::new(); TIME_BINS];
        let mut start = 0;
        for &(seconds, rate) in &counter.rates {
            let end = report
                .time_bin(memprof_trace::Time((seconds * 1e9) as u64))
                .max(start);
            bins[start..=end]
                .iter_mut()
                .for_each(|bin| bin.extend(rate));
            start = end;
        }
        let means: Vec<Option<f64>> = bins
            .iter()
            .map(|rates| {
                (!rates.is_empty())
                    .then(|| (rates.iter().sum::<f64>() / rates.len() as f64).round())
            })
            .collect();
        json!({"name": counter.name, "socket": counter.socket, "scaled": counter.scaled, "rates": means})
    };
    report.counters().iter().take(LISTED).map(counter).collect()
}

fn diff(diff: &crate::Diff) -> Value {
    let mut stacks = Vec::from_iter(&diff.stacks);
    stacks.sort_by_key(|(_, [before, after])| std::cmp::Reverse(before.max(after)));
    let stack = |(path, weights): (&String, _)| {
        json!([
            path.split(';')
                .take(4 * FRAMES)
                .map(shortened)
                .collect::<Value>(),
            weights
        ])
    };
    json!({
        "headline": diff.headline(), "warnings": diff.warnings, "objects": diff.objects[..diff.objects.len().min(LISTED)],
        "title": diff.metric.title(), "unit": diff.metric.unit(), "stacks": stacks.into_iter().take(2 * LISTED).map(stack).collect::<Value>(),
    })
}

fn flame(report: &Report, metric: Metric) -> Value {
    let tree = Tree::new(report, metric).pruned(FLAME_NODES);
    let nodes: Value = tree
        .nodes
        .iter()
        .map(|node| json!([node.parent, node.name, node.total]))
        .collect();
    json!({"name": metric.name(), "title": metric.title_for(report.profile), "unit": metric.unit(), "names": tree.names.iter().map(|name| shortened(name)).collect::<Value>(), "nodes": nodes})
}
