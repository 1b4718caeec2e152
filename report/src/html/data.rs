//! Gathers all that a report's page shows.

use super::cache_lines::{self, CacheLineData};
use super::changes::{DiffData, TieringData};
use super::code::{CodeData, CodeTable, bytes_of_text, shortened};
use super::findings::{self, FindingData};
use super::flames::{self, FlameData};
use super::heap::{HeapData, LesserSites};
use super::kernel::{CountersData, FaultsData};
use super::machine::MachineData;
use super::named_phases::NamedPhases;
use super::objects::{self, ObjectData};
use super::positions::Positions;
use super::ranks::JobData;
use super::samples::SampleTable;
use super::sources::{self, SourceFile, SourceText};
use super::threads::{self, ThreadData};
use super::verdict::VerdictData;
use crate::report::Report;
use crate::section::Section;
use crate::wording::{self, names, terms};
use memprof_analysis::circumstances::Circumstances;
use memprof_analysis::diagnosis::PhaseName;
use memprof_profile::Profile;
use serde::Serialize;
use std::io;

/// The rows of a diff, and then the heap's lesser sites, get what is left of this many bytes.
const BYTES_OF_THE_DATA: usize = 9_000_000;
/// The stacks of the objects may take this many bytes, and so may those of the samples.
const BYTES_OF_STACKS: usize = 1_000_000;
const LEADING_OBJECTS: usize = 6;

/// Everything that a report's page shows.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReportData {
    run: RunData,
    verdict: VerdictData,
    measured: MachineData,
    predicted: Option<MachineData>,
    findings: Vec<FindingData>,
    finding_count: usize,
    objects: Vec<ObjectData>,
    /// The few objects for the first screen.
    leading_objects: Vec<usize>,
    /// How many objects there are, on the page or not.
    object_count: usize,
    lesser_sites: LesserSites,
    heap: HeapData,
    cache_lines: Vec<CacheLineData>,
    cache_line_count: usize,
    threads: Vec<ThreadData>,
    thread_count: usize,
    job: Option<JobData>,
    samples: SampleTable,
    phases: PhasesData,
    flames: Vec<FlameData>,
    code: CodeData,
    files: Vec<SourceFile>,
    faults: Option<FaultsData>,
    kernel: Vec<Section>,
    counters: CountersData,
    diff: Option<DiffData>,
    tiering: Option<TieringData>,
    terms: HardwareTerms,
}

/// What was run, and how it was measured.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RunData {
    title: String,
    headline: String,
    resident: Option<String>,
    /// The flags by which the report is of only a part of the run.
    filter: Vec<String>,
    seconds: f64,
    is_complete: bool,
    warnings: Vec<String>,
    method: Vec<String>,
    /// The word for what shares are of: samples, loads or stores.
    accesses: &'static str,
    /// Costs are cycles of latency, and not nanoseconds stalled.
    has_hardware_samples: bool,
    /// The user has asked for a page with no source.
    hides_source: bool,
}

/// The phases that were inferred, and those that the program named.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct PhasesData {
    /// The names of the inferred ones, the busiest first.
    inferred: Vec<String>,
    /// The names that the program gave, in order of first use.
    named: Vec<String>,
    /// How many different names it gave.
    named_count: usize,
}

/// What the hardware's words mean.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HardwareTerms {
    hitm: &'static str,
    tlb_miss: &'static str,
    latency: &'static str,
}

impl ReportData {
    /// The order matters: the lines that are asked for first are the first to get their source.
    pub fn new(report: &Report, source: SourceText) -> io::Result<ReportData> {
        let profile = report.profile;
        let analysis = &report.analysis;
        let predicted = analysis.predicted.as_ref();
        let measured_machine = MachineData::new(report, &analysis.measured);
        let predicted_machine = predicted.map(|predicted| MachineData::new(report, predicted));
        let positions = Positions::new(report);
        let circumstances = Circumstances::new(analysis);
        let named_phases = NamedPhases::new(&profile.phases);

        let mut code = CodeTable::new(profile);
        let findings = findings::list(report, &circumstances.phases, &positions, &mut code);
        let cache_lines = cache_lines::list(report, &positions, &mut code);
        code.allow(BYTES_OF_STACKS);
        let objects = objects::list(report, &positions, &mut code);
        code.allow(BYTES_OF_STACKS);
        let samples =
            SampleTable::new(report, &circumstances, &named_phases, &positions, &mut code);

        let leading = report.leading_objects(LEADING_OBJECTS).into_iter();
        let diff = report.diff.as_ref();
        let tiering = report.tiering.as_ref();
        let mut data = ReportData {
            run: run(report, source),
            verdict: VerdictData::new(report),
            measured: measured_machine,
            predicted: predicted_machine,
            findings,
            finding_count: analysis.ranked_findings().len(),
            objects,
            leading_objects: leading
                .filter_map(|index| positions.of_object(index))
                .collect(),
            object_count: report.ranking.len(),
            lesser_sites: LesserSites::default(),
            heap: HeapData::new(report, &mut code),
            cache_lines,
            cache_line_count: analysis.measured.contended_lines.len(),
            threads: threads::list(report, &circumstances, &positions),
            thread_count: positions.thread_count,
            job: JobData::new(report, &positions),
            samples,
            phases: phases(profile, &circumstances.phases, &named_phases),
            flames: flames::list(report, &positions, &mut code),
            code: CodeData::default(),
            files: Vec::new(),
            faults: FaultsData::new(report),
            kernel: wording::kernel_sections(report),
            counters: CountersData::new(report),
            diff: diff.map(|diff| DiffData::new(report, diff, &positions, &mut code)),
            tiering: tiering.map(|tiering| TieringData::new(profile, tiering)),
            terms: HardwareTerms {
                hitm: terms::HITM,
                tlb_miss: terms::TLB_MISS,
                latency: terms::LATENCY,
            },
        };

        let taken =
            bytes_of_text(&serde_json::to_string(&data)?) + code.bytes + sources::MOST_BYTES;
        code.allow(BYTES_OF_THE_DATA.saturating_sub(taken));
        if let Some((on_page, diff)) = data.diff.as_mut().zip(diff) {
            on_page.add_rows(diff, &mut code);
        }
        data.lesser_sites = LesserSites::new(profile, &positions.lesser_sites, &mut code);
        data.files = sources::gather(profile, &code, source);
        data.code = code.finish();
        Ok(data)
    }
}

fn run(report: &Report, source: SourceText) -> RunData {
    let profile = report.profile;
    RunData {
        title: shortened(&wording::overview::title(profile)),
        headline: wording::overview::headline(report),
        resident: wording::residency::of_program(profile),
        filter: report.filter_flags.clone(),
        seconds: profile.duration.0 as f64 / 1e9,
        is_complete: profile.complete,
        warnings: profile.warnings.clone(),
        method: wording::method::notes(report),
        accesses: report.measured_accesses(),
        has_hardware_samples: report.has_hardware_samples(),
        hides_source: source == SourceText::None,
    }
}

fn phases(profile: &Profile, inferred: &[PhaseName], named: &NamedPhases) -> PhasesData {
    let name = |phase| shortened(&names::phase(profile, phase));
    PhasesData {
        inferred: inferred.iter().map(name).collect(),
        named: named.names().map(shortened).collect(),
        named_count: named.count(),
    }
}
