//! `memprof doctor --self-test`: profiles a workload whose answers are known.

use crate::output::to_stdout;
use anyhow::{Context, Result, bail};
use memprof_profile::{LoadOptions, Profile, Sample};
use memprof_sampler::sys::process::{affinity, set_affinity};
use memprof_sampler::topology;
use memprof_settings as settings;
use memprof_trace::folder::Folder;
use memprof_trace::sample::MemoryLevel;
use memprof_trace::topology::{Locality, NodeKind};
use memprof_trace::{CpuId, Tid};
use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

/// Each array is known by its size. They are larger than the cache that one core can use.
const READ_BYTES: usize = (256 << 20) + 8;
const WRITTEN_BYTES: usize = (256 << 20) + 16;
const FAR_BYTES: usize = (256 << 20) + 24;
const IDLE_BYTES: usize = (16 << 20) + 32;
const EACH_PART: Duration = Duration::from_millis(1200);
const ENOUGH_SAMPLES: usize = 100;

/// The usable CPUs of each node that has DRAM of its own.
fn sockets() -> Vec<Vec<CpuId>> {
    let allowed = affinity(Tid(0)).unwrap_or_default();
    let nodes = topology::read("/".as_ref())
        .nodes
        .into_iter()
        .filter(|node| node.kind == NodeKind::Dram);
    nodes
        .map(|node| {
            node.cpus
                .into_iter()
                .filter(|cpu| allowed.contains(cpu))
                .collect::<Vec<_>>()
        })
        .filter(|cpus| !cpus.is_empty())
        .collect()
}

#[inline(never)]
fn visit_at_random(array: &mut [u64], visit: impl Fn(&mut u64) -> u64) {
    let (start, mask, mut state, mut sum) =
        (Instant::now(), (1 << array.len().ilog2()) - 1, 1u64, 0u64);
    while start.elapsed() < EACH_PART {
        for _ in 0..100_000 {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            sum = sum.wrapping_add(visit(&mut array[(state >> 33) as usize & mask]));
        }
    }
    black_box(sum);
}

pub fn workload() -> Result<()> {
    let sockets = sockets();
    let far = sockets
        .get(1)
        .map(|cpus| set_affinity(cpus).map(|()| black_box(vec![1u64; FAR_BYTES / 8])))
        .transpose()?;
    sockets.first().map(|cpus| set_affinity(cpus)).transpose()?;
    let idle = black_box(vec![0u64; IDLE_BYTES / 8]);
    let mut read = black_box(vec![1u64; READ_BYTES / 8]);
    let mut written = black_box(vec![1u64; WRITTEN_BYTES / 8]);
    visit_at_random(&mut read, |word| *word);
    visit_at_random(&mut written, |word| std::mem::replace(word, *word + 1));
    far.into_iter()
        .for_each(|mut far| visit_at_random(&mut far, |word| *word));
    black_box((idle, written));
    Ok(())
}

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let (program, path) = (std::env::current_exe()?, scratch.path().join("recording"));
    let mut command = Command::new(&program);
    command
        .args(["record", "--quiet", "--output"])
        .arg(&path)
        .arg("--")
        .arg(&program)
        .arg("self-test-workload");
    if !command.env(settings::RECORD_SELF, "1").status()?.success() {
        bail!("the self-test's workload did not run");
    }
    let profile = Profile::load(&[Folder::open(&path)?], &LoadOptions::default())?;
    let checks = checks(&profile);
    to_stdout(|out| {
        writeln!(
            out,
            "\nSelf-test through {}",
            profile.runs[0].setup.source.name()
        )?;
        let verdict = |passed: Option<bool>| {
            passed.map_or("skip", |passed| if passed { "pass" } else { "FAIL" })
        };
        checks
            .iter()
            .try_for_each(|(passed, text)| writeln!(out, "  {}  {text}", verdict(*passed)))
    })?;
    if checks.iter().any(|(passed, _)| *passed == Some(false)) {
        bail!("the self-test failed; please report it with the output above");
    }
    Ok(())
}

/// Whether each passed, or `None` if this machine cannot show it, and what was seen.
fn checks(profile: &Profile) -> Vec<(Option<bool>, String)> {
    let on = |bytes: usize| -> Vec<&Sample> {
        profile
            .samples
            .iter()
            .filter(|sample| profile.instance_of(sample).size == bytes as u64)
            .collect()
    };
    let (read, written, far) = (on(READ_BYTES), on(WRITTEN_BYTES), on(FAR_BYTES));
    // The earlier samples include those of filling the array.
    let steady = |samples: &[&Sample], test: &dyn Fn(&Sample) -> Option<bool>| {
        let answers: Vec<bool> = samples[samples.len() / 2..]
            .iter()
            .filter_map(|sample| test(sample))
            .collect();
        answers.iter().filter(|&&answer| answer).count() * 100 / answers.len().max(1)
    };
    let share = |text: &str, percent: usize, least: usize| {
        (
            Some(percent >= least),
            format!("{text}: {percent}% (at least {least}%)"),
        )
    };
    let is = |wanted: Locality| {
        move |sample: &Sample| {
            (sample.locality != Locality::Cached).then_some(sample.locality == wanted)
        }
    };
    let allocated = profile.objects.iter().filter_map(|object| object.allocated);
    let sizes = [READ_BYTES, WRITTEN_BYTES, IDLE_BYTES].map(|bytes| {
        allocated
            .clone()
            .any(|allocated| allocated.bytes == bytes as u64)
    });
    let mut checks = vec![
        (
            Some(profile.complete),
            format!("nothing was lost {}", profile.warnings.join("; "))
                .trim_end()
                .to_owned(),
        ),
        (
            Some(sizes == [true; 3]),
            "each array is recorded with its size".into(),
        ),
        (
            Some(read.len().min(written.len()) >= ENOUGH_SAMPLES),
            format!(
                "the busy arrays are sampled: {} and {} samples",
                read.len(),
                written.len()
            ),
        ),
        (
            Some(on(IDLE_BYTES).is_empty()),
            "the untouched array has no samples".into(),
        ),
        share(
            "reads of the array that is only read",
            steady(&read, &|sample| Some(!sample.write)),
            90,
        ),
        share(
            "writes to the array that is updated",
            steady(&written, &|sample| Some(sample.write)),
            10,
        ),
        share(
            "local accesses to the array placed here",
            steady(&read, &is(Locality::Local)),
            90,
        ),
    ];
    checks.push(match sockets().len() {
        0 | 1 => (None, "remote accesses: there is only one node".into()),
        _ => share(
            "remote accesses to the array placed on another node",
            steady(&far, &is(Locality::Remote)),
            50,
        ),
    });
    if read.iter().any(|sample| sample.measured().is_some()) {
        let missed = |sample: &Sample| {
            sample.measured().map(|measured| {
                measured.level > MemoryLevel::L3 && measured.level != MemoryLevel::Other
            })
        };
        let slow = |sample: &Sample| {
            sample
                .measured()
                .filter(|_| missed(sample) == Some(true))
                .map(|measured| measured.latency_cycles >= Some(100))
        };
        checks.push(share(
            "random reads served by memory and not by a cache",
            steady(&read, &missed),
            25,
        ));
        checks.push(share(
            "reads from memory that took 100 cycles or more",
            steady(&read, &slow),
            80,
        ));
    } else {
        checks.push((
            None,
            "memory levels and latency: this source does not measure them".into(),
        ));
    }
    checks
}
