//! Checks what this build makes of a file that `--save` wrote, perhaps on another machine: which
//! events it would choose there, and how it decodes the samples.

use super::checks::{self, SelfTestCheck};
use super::evidence::{EVIDENCE_VERSION, Evidence, KnownAccesses, SourceEvidence, Trial};
use anyhow::{Context, Result, ensure};
use memprof_sampler::decode::{CpuModel, HardwareAccess};
use memprof_sampler::event_specs::Tuning;
use memprof_sampler::sources;
use memprof_trace::sample::{HardwareDetail, Source};
use std::path::{Component, Path};

/// IBS tags every operation of the loop, of which few are on the array.
const ENOUGH_ACCESSES: usize = 10;

/// Returns the checks of the file at `path`.
pub fn check(path: &Path) -> Result<Vec<SelfTestCheck>> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let evidence: Evidence = serde_json::from_slice(&bytes).with_context(|| {
        format!("{name} is not a file from `memprof doctor --self-test --save`")
    })?;
    ensure!(
        evidence.evidence <= EVIDENCE_VERSION,
        "{name} is from a later memprof; upgrade this one"
    );

    let pmus = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    unpack_pmus(&evidence, pmus.path())?;
    let cpu = evidence
        .cpu
        .map(|(family, model)| CpuModel { family, model });

    let mut checks = Vec::new();
    for source in [Source::Pebs, Source::Ibs] {
        let mut of_source = match evidence.sources.get(source.name()) {
            Some(Ok(saved)) => check_source(source, saved, pmus.path(), cpu),
            Some(Err(reason)) => vec![SelfTestCheck::skipped(reason)],
            None => Vec::new(),
        };
        for check in &mut of_source {
            check.text = format!("{}: {}", source.name(), check.text);
        }
        checks.extend(of_source);
    }
    Ok(checks)
}

fn unpack_pmus(evidence: &Evidence, folder: &Path) -> Result<()> {
    for (name, text) in &evidence.pmus {
        let is_inside = Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_inside,
            "the file is damaged: {name:?} is not the path of a PMU's file"
        );
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

fn check_source(
    source: Source,
    saved: &SourceEvidence,
    pmus: &Path,
    cpu: Option<CpuModel>,
) -> Vec<SelfTestCheck> {
    let chosen = sources::access_events(source, pmus, Tuning::default()).unwrap_or_default();
    let is_chosen = |event| {
        chosen
            .iter()
            .any(|spec| &(spec.pmu_type, spec.config) == event)
    };
    let mut checks = vec![SelfTestCheck::that(
        saved.events.iter().all(is_chosen),
        "the events that opened there are still chosen",
    )];

    let mut local = Vec::new();
    let mut remote = None;
    for trial in &saved.trials {
        let measured = accesses_to_array(trial, source, cpu);
        let what = match trial.accesses {
            KnownAccesses::LocalLoads => "loads from local memory",
            KnownAccesses::RemoteLoads => "loads from another node",
            KnownAccesses::Stores => "stores",
        };
        let text = format!(
            "{what} have their addresses: {} of {} samples",
            measured.len(),
            trial.samples.len()
        );
        checks.push(SelfTestCheck::that(
            measured.len() >= ENOUGH_ACCESSES,
            &text,
        ));
        match trial.accesses {
            KnownAccesses::LocalLoads => local = measured,
            KnownAccesses::RemoteLoads => remote = Some(measured),
            KnownAccesses::Stores => {}
        }
    }
    checks.extend(checks::of_misses(&local, remote.as_deref()));
    checks
}

/// Returns what the CPU measured of those samples that are the trial's own accesses.
fn accesses_to_array(trial: &Trial, source: Source, cpu: Option<CpuModel>) -> Vec<HardwareDetail> {
    let is_the_trials = |access: &HardwareAccess| {
        let is_on_array = access
            .address
            .is_some_and(|address| trial.addresses.contains(&address.0));
        is_on_array && access.write == (trial.accesses == KnownAccesses::Stores)
    };
    let samples = trial.samples.iter();
    samples
        .filter_map(|sample| sample.restore(source).access(cpu))
        .filter(is_the_trials)
        .map(|access| access.measured)
        .collect()
}
