//! The samples on the page. It draws its maps from them, counts them by line, and works out the
//! figures for any time or phase that the reader selects.
//!
//! If the profile has too many, each object's are cut into runs of neighbours in time, and one of
//! each run is drawn at random to stand for it. So each object's weights still add up to its count.

use super::code::CodeTable;
use super::named_phases::NamedPhases;
use super::positions::Positions;
use crate::report::Report;
use memprof_analysis::circumstances::Circumstances;
use memprof_analysis::counting::saturating_sum;
use memprof_profile::{Profile, Sample};
use memprof_trace::NodeId;
use memprof_trace::topology::Locality;
use serde::Serialize;

const MOST_SAMPLES: usize = 100_000;
/// A time is given in this many steps of the run, and an offset in as many of its block.
const STEPS: u16 = 10_000;

/// Each list has an entry for each sample.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SampleTable {
    /// How many steps the run and each block are divided into.
    steps: u16,
    /// Some of them stand for several.
    is_estimated: bool,
    weights: Vec<u64>,
    times: Vec<u16>,
    phases: Vec<Option<u8>>,
    /// The phases that the program named. The list is empty if it named none.
    named_phases: Vec<Option<usize>>,
    objects: Vec<Option<usize>>,
    /// A gather or a scatter has none, because its address is only the array's base.
    offsets: Vec<Option<u16>>,
    threads: Vec<Option<usize>>,
    stacks: Vec<u32>,
    /// These are 1 for a write, and otherwise 0.
    writes: Vec<u8>,
    /// The latencies in cycles. The list is empty if none was measured.
    cycles: Vec<Option<u32>>,
    measured: SampleRoutes,
    predicted: Option<SampleRoutes>,
}

/// The nodes of each sample's thread and page.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SampleRoutes {
    from: Vec<Option<u16>>,
    to: Vec<Option<u16>>,
    /// These are 0 to 4 for local, remote, tiered, cached and unknown, and 5 for a store that is
    /// counted apart.
    places: Vec<u8>,
}

impl SampleRoutes {
    fn push(&mut self, from: Option<NodeId>, to: Option<NodeId>, locality: Locality) {
        self.from.push(from.map(|node| node.0));
        self.to.push(to.map(|node| node.0));
        self.places.push(match locality {
            Locality::Local => 0,
            Locality::Remote => 1,
            Locality::Tiered => 2,
            Locality::Cached => 3,
            Locality::Unknown => 4,
            Locality::Store => 5,
        });
    }
}

impl SampleTable {
    /// Chooses the samples, and describes them.
    pub fn new(
        report: &Report,
        circumstances: &Circumstances,
        named_phases: &NamedPhases,
        positions: &Positions,
        code: &mut CodeTable,
    ) -> SampleTable {
        let profile = report.profile;
        let mut table = SampleTable {
            steps: STEPS,
            predicted: report
                .analysis
                .predicted
                .is_some()
                .then(SampleRoutes::default),
            ..SampleTable::default()
        };
        for Chosen { id, weight } in choose(profile, positions) {
            let sample = &profile.samples[id];
            let known = circumstances.of_samples[id];
            let block_bytes = profile.instance_of(sample).size;
            let offset = step_of(profile.offset_of(sample), block_bytes);

            table.is_estimated |= weight > 1;
            table.weights.push(weight);
            table.times.push(step_of(sample.time.0, profile.duration.0));
            table.phases.push(known.phase);
            if named_phases.count() > 0 {
                table.named_phases.push(named_phases.at(sample.time));
            }
            table
                .objects
                .push(positions.of_object(profile.object_of(sample)));
            table.offsets.push(sample.is_exact.then_some(offset));
            table.threads.push(positions.of_thread(sample.thread));
            table.stacks.push(code.stack(sample.stack));
            table.writes.push(sample.write.into());
            table.cycles.push(sample.latency_cycles());
            table
                .measured
                .push(sample.cpu_node, sample.page_node, sample.locality);
            if let Some(predicted) = &mut table.predicted {
                predicted.push(known.user, known.home, known.locality);
            }
        }
        if table.cycles.iter().all(Option::is_none) {
            table.cycles.clear();
        }
        table
    }
}

fn step_of(part: u64, whole: u64) -> u16 {
    let share = part as f64 / whole.max(1) as f64;
    ((share * f64::from(STEPS)) as u16).min(STEPS - 1)
}

/// A sample that goes onto the page.
struct Chosen {
    /// Its position among the profile's kept samples.
    id: usize,
    /// How many of the run's samples it stands for.
    weight: u64,
}

fn choose(profile: &Profile, positions: &Positions) -> Vec<Chosen> {
    // The last group has the samples of all the objects that are not on the page.
    let mut groups = vec![Vec::new(); positions.objects.len() + 1];
    for (id, sample) in profile.samples.iter().enumerate() {
        let position = positions.of_object(profile.object_of(sample));
        groups[position.unwrap_or(positions.objects.len())].push(id);
    }
    // What a small group leaves of its even share goes to the larger ones.
    groups.sort_by_key(Vec::len);

    // The seed is fixed, so that one recording always gives one page.
    let mut random = fastrand::Rng::with_seed(0);
    let mut chosen = Vec::new();
    for (done, ids) in groups.iter().enumerate() {
        let room = (MOST_SAMPLES - chosen.len()) / (groups.len() - done);
        let runs = room.min(ids.len());
        for run in 0..runs {
            let neighbours = &ids[run * ids.len() / runs..(run + 1) * ids.len() / runs];
            chosen.push(draw_one(&profile.samples, neighbours, &mut random));
        }
    }
    chosen
}

/// Draws by weight. There is at least one of `ids`.
fn draw_one(samples: &[Sample], ids: &[usize], random: &mut fastrand::Rng) -> Chosen {
    let weight = saturating_sum(ids.iter().map(|&id| samples[id].weight));
    let mut left = random.u64(..weight.max(1));
    for &id in ids {
        match left.checked_sub(samples[id].weight) {
            Some(rest) => left = rest,
            None => return Chosen { id, weight },
        }
    }
    Chosen { id: ids[0], weight }
}
