//! What a `perf.data` file says about its machine and its events.

use super::container::{Attribute, FEATURE_BUILD_IDS};
use crate::decode::Bytes;
use crate::event_specs::Role;
use crate::interpret::Meaning;
use crate::sysfs;
use memprof_trace::sample::Setup;
use memprof_trace::topology::{Firmware, Node, NodeKind};
use memprof_trace::{CpuId, NodeId};
use rustc_hash::FxHashMap;

const HOST_NAME: u64 = 3;
const CPU_ID: u64 = 9;
const EVENT_NAMES: u64 = 12;
const NODES: u64 = 14;
const PMUS: u64 = 16;
const MAX_NODES: u32 = 1024;

#[derive(Default)]
pub struct Features {
    setup: Setup,
    cpu_id: String,
    ibs_type: Option<u32>,
    build_ids: FxHashMap<String, Vec<u8>>,
}

fn string(bytes: &mut Bytes) -> Option<String> {
    let length = bytes.u32()?;
    Some(Bytes(bytes.take(length.into())?).text())
}

impl Features {
    /// Keeps what can be read of a damaged one.
    pub fn add(&mut self, number: u64, bytes: &[u8]) {
        _ = self.try_add(number, &mut Bytes(bytes));
    }

    fn try_add(&mut self, number: u64, bytes: &mut Bytes) -> Option<()> {
        match number {
            HOST_NAME => self.setup.host = string(bytes)?,
            CPU_ID => self.cpu_id = string(bytes)?,
            FEATURE_BUILD_IDS => loop {
                let length = bytes.take(6).and(bytes.u16())?;
                let entry = bytes.take(u64::from(length).checked_sub(8)?)?;
                self.build_ids
                    .insert(Bytes(entry.get(28..)?).text(), entry[4..24].to_vec());
            },
            EVENT_NAMES => {
                let (count, attribute_bytes) = (bytes.u32()?, bytes.u32()?);
                for _ in 0..count {
                    let ids = bytes.take(attribute_bytes.into()).and(bytes.u32())?;
                    self.setup.events.push(string(bytes)?);
                    bytes.skip_words(ids.into())?;
                }
            }
            NODES => {
                self.setup.topology.nodes.clear();
                for _ in 0..bytes.u32()?.min(MAX_NODES) {
                    let (id, kilobytes, _, cpus) =
                        (bytes.u32()?, bytes.u64()?, bytes.u64()?, string(bytes)?);
                    self.setup
                        .topology
                        .nodes
                        .push(node(NodeId(id as u16), kilobytes, &cpus));
                }
            }
            PMUS => {
                for _ in 0..bytes.u32()? {
                    let (number, name) = (bytes.u32()?, string(bytes)?);
                    self.ibs_type = self.ibs_type.or((name == "ibs_op").then_some(number));
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn role(&self, attribute: &Attribute) -> Role {
        const SOFTWARE: u32 = 1;
        match (attribute.pmu_type, attribute.config) {
            (SOFTWARE, 2 | 5) => Role::MinorFault,
            (SOFTWARE, 6) => Role::MajorFault,
            (SOFTWARE, _) => Role::Tasks,
            (number, _) if Some(number) == self.ibs_type => Role::Ibs,
            // The store events of Intel's cores, whose samples older kernels call loads.
            (_, 0x02cd | 0x82d0 | 0x06d0) if self.cpu_id.starts_with("GenuineIntel") => Role::Store,
            _ => Role::Access,
        }
    }

    pub fn meaning(&self, attribute: &Attribute) -> Meaning {
        Meaning {
            role: self.role(attribute),
            layout: attribute.layout,
            period: attribute.period,
            system_wide: false,
        }
    }

    /// Empty if the file does not give one.
    pub fn build_id(&self, path: &str) -> Vec<u8> {
        self.build_ids.get(path).cloned().unwrap_or_default()
    }

    /// The family and model, as `/proc/cpuinfo` would give them.
    pub fn cpu_description(&self) -> String {
        let part = |index| self.cpu_id.split(',').nth(index).unwrap_or("");
        format!("cpu family: {}\nmodel: {}", part(1), part(2))
    }

    pub fn into_setup(self) -> Setup {
        self.setup
    }
}

fn node(id: NodeId, kilobytes: u64, cpus: &str) -> Node {
    let cpus: Vec<CpuId> = sysfs::parse_list(cpus).into_iter().map(CpuId).collect();
    let kind = match (kilobytes, cpus.is_empty()) {
        (0, _) => NodeKind::None,
        (_, true) => NodeKind::MemoryOnly,
        (_, false) => NodeKind::Dram,
    };
    let (memory_bytes, local_memory) = (
        kilobytes.checked_mul(1024),
        (kind == NodeKind::Dram).then_some(id),
    );
    Node {
        id,
        kind,
        cpus,
        memory_bytes,
        tier: None,
        socket: None,
        local_memory,
        distances: Vec::new(),
        firmware: Firmware::default(),
    }
}
