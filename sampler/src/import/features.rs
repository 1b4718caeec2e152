//! Reads the *features* of a `perf.data` file: the numbered sections in which it describes its
//! machine and its events.

use super::attribute::EventAttribute;
use super::container::BUILD_IDS_FEATURE;
use crate::decode::{CpuModel, FieldReader, RecordHeader};
use crate::event_specs::{EventMeaning, Role};
use crate::logging::limited_warn;
use crate::sysfs;
use memprof_trace::sample::Setup;
use memprof_trace::topology::{Firmware, Node, NodeKind};
use memprof_trace::{CpuId, NodeId};
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_PAGE_FAULTS_MIN,
    PERF_TYPE_SOFTWARE,
};
use rustc_hash::FxHashMap;

const HOST_NAME_FEATURE: u64 = 3;
const CPU_ID_FEATURE: u64 = 9;
const EVENT_NAMES_FEATURE: u64 = 12;
const NODES_FEATURE: u64 = 14;
const PMUS_FEATURE: u64 = 16;
const FOLDER_FEATURE: u64 = 24;

/// This is as many as any kernel allows, so that a damaged count cannot exhaust memory.
const MAX_NODES: u32 = 1024;
const BUILD_ID_BYTES: u64 = 20;
/// The configs of the store events of Intel's cores, whose samples older kernels call loads.
const INTEL_STORE_CONFIGS: [u64; 3] = [0x02cd, 0x82d0, 0x06d0];

/// What the features that have been read say.
#[derive(Default)]
pub struct PerfDataFeatures {
    /// The host's name, its nodes, and the names of the events.
    pub setup: Setup,
    /// Whether the samples are in other files beside this one.
    pub has_parts: bool,
    /// The vendor, family, model and stepping, as in `AuthenticAMD,25,1,1`.
    cpu_id: String,
    /// The number that the machine gave to AMD's sampling unit.
    ibs_pmu_type: Option<u32>,
    /// The build id of each file, by its path.
    build_ids: FxHashMap<String, Vec<u8>>,
}

impl PerfDataFeatures {
    /// Reads one feature. What can be read of a damaged one is kept.
    pub fn add(&mut self, number: u64, bytes: &[u8]) {
        if self.read(number, FieldReader::new(bytes)).is_none() {
            limited_warn!("feature {number} of the perf.data file is damaged");
        }
    }

    /// Like each method that it calls, this returns `None` if the feature is cut short.
    fn read(&mut self, number: u64, mut fields: FieldReader) -> Option<()> {
        match number {
            HOST_NAME_FEATURE => self.setup.host = read_string(&mut fields)?,
            CPU_ID_FEATURE => self.cpu_id = read_string(&mut fields)?,
            BUILD_IDS_FEATURE => self.read_build_ids(fields)?,
            EVENT_NAMES_FEATURE => self.read_event_names(fields)?,
            NODES_FEATURE => self.read_nodes(fields)?,
            PMUS_FEATURE => self.read_pmus(fields)?,
            FOLDER_FEATURE => self.has_parts = true,
            _ => {}
        }
        Some(())
    }

    fn read_build_ids(&mut self, mut fields: FieldReader) -> Option<()> {
        while !fields.rest().is_empty() {
            let header = RecordHeader::read(&mut fields)?;
            let body_bytes = usize::from(header.bytes).checked_sub(RecordHeader::BYTES)?;
            let mut body = FieldReader::new(fields.take(body_bytes as u64)?);

            let _pid = body.u32()?;
            let build_id = body.take(BUILD_ID_BYTES)?;
            let _padding = body.u32()?;
            self.build_ids.insert(body.text(), build_id.to_vec());
        }
        Some(())
    }

    fn read_event_names(&mut self, mut fields: FieldReader) -> Option<()> {
        let events = fields.u32()?;
        let attribute_bytes = fields.u32()?;
        for _ in 0..events {
            let _attribute = fields.take(attribute_bytes.into())?;
            let id_count = fields.u32()?;
            self.setup.events.push(read_string(&mut fields)?);
            let _ids = fields.take_words(id_count.into())?;
        }
        Some(())
    }

    fn read_nodes(&mut self, mut fields: FieldReader) -> Option<()> {
        let nodes = &mut self.setup.topology.nodes;
        nodes.clear();
        for _ in 0..fields.u32()?.min(MAX_NODES) {
            let id = NodeId(fields.u32()? as u16);
            let total_kib = fields.u64()?;
            let _free_kib = fields.u64()?;
            let cpu_list = read_string(&mut fields)?;
            nodes.push(describe_node(id, total_kib, &cpu_list));
        }
        Some(())
    }

    fn read_pmus(&mut self, mut fields: FieldReader) -> Option<()> {
        for _ in 0..fields.u32()? {
            let pmu_type = fields.u32()?;
            let name = read_string(&mut fields)?;
            if name == "ibs_op" && self.ibs_pmu_type.is_none() {
                self.ibs_pmu_type = Some(pmu_type);
            }
        }
        Some(())
    }

    /// Returns what the samples of one of the file's events mean.
    pub fn meaning(&self, event: &EventAttribute) -> EventMeaning {
        EventMeaning {
            role: self.role(event),
            layout: event.layout,
            period: event.period,
            samples_other_processes: false,
            thinning: Default::default(),
        }
    }

    fn role(&self, event: &EventAttribute) -> Role {
        let is_intel = self.cpu_id.starts_with("GenuineIntel");
        if event.pmu_type == PERF_TYPE_SOFTWARE {
            software_role(event.config)
        } else if Some(event.pmu_type) == self.ibs_pmu_type {
            Role::Ibs
        } else if is_intel && INTEL_STORE_CONFIGS.contains(&event.config) {
            Role::Store
        } else {
            Role::Access
        }
    }

    /// Returns the build id of the file at `path`, which is empty if the features do not give one.
    pub fn build_id(&self, path: &str) -> Vec<u8> {
        self.build_ids.get(path).cloned().unwrap_or_default()
    }

    /// Returns the kind of CPU on which the file was recorded, if the features say.
    pub fn cpu_model(&self) -> Option<CpuModel> {
        let mut parts = self.cpu_id.split(',').map(str::trim);
        let _vendor = parts.next()?;
        Some(CpuModel {
            family: parts.next()?.parse().ok()?,
            model: parts.next()?.parse().ok()?,
        })
    }
}

/// Takes a length, and then that many bytes of text that is padded with NULs.
fn read_string(fields: &mut FieldReader) -> Option<String> {
    Some(FieldReader::new(fields.take_with_length()?).text())
}

fn software_role(config: u64) -> Role {
    match u32::try_from(config) {
        Ok(PERF_COUNT_SW_PAGE_FAULTS | PERF_COUNT_SW_PAGE_FAULTS_MIN) => Role::MinorFault,
        Ok(PERF_COUNT_SW_PAGE_FAULTS_MAJ) => Role::MajorFault,
        // Any other software event is of use only for its reports of mappings and threads.
        _ => Role::Tasks,
    }
}

fn describe_node(id: NodeId, total_kib: u64, cpu_list: &str) -> Node {
    let cpus: Vec<CpuId> = sysfs::parse_list(cpu_list).into_iter().map(CpuId).collect();
    let kind = if total_kib == 0 {
        NodeKind::None
    } else if cpus.is_empty() {
        NodeKind::MemoryOnly
    } else {
        NodeKind::Dram
    };

    Node {
        id,
        kind,
        cpus,
        memory_bytes: total_kib.checked_mul(1024),
        tier: None,
        socket: None,
        local_memory: (kind == NodeKind::Dram).then_some(id),
        distances: Vec::new(),
        firmware: Firmware::default(),
    }
}
