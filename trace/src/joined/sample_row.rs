//! The stored form of a joined sample: one CBOR byte string, with the fields packed in a row.
//!
//! Samples are nearly all of a long recording, and as forty CBOR items each they would take several
//! times as long to read. Numbers here have their full width, little-endian. An optional value is a
//! byte of 0, or a byte of 1 and then the value.
//!
//! **A new field goes at the very end of the row**, and must mean "absent" when it is all zeros. An
//! older reader stops before it, and a newer reader gets zeros where an older row has ended.
//!
//! A sample's subject is what its thread was doing. If that was an access, the instance is the
//! block or mapping that it fell on, and the placing fault is the first touch of its page.

use super::objects::JoinedInstance;
use super::samples::{JoinedSample, PageOwner, PlacingFault, SampleSubject, SharedHome};
use crate::sample::{AddressEvidence, DataAccess, HardwareDetail, MemoryLevel, PageNode, Thinning};
use crate::{Address, CpuId, NodeId, OriginId, ProcessId, StackId, ThreadId, Time};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

/// No row that this build writes is longer.
const MAX_ROW_BYTES: usize = 176;

// These say what the sampled thread was doing.
const NO_ADDRESS: u8 = 0;
const WAITING: u8 = 1;
const PROFILER: u8 = 2;
const DATA: u8 = 3;

// These say how an address is known.
const UPCOMING: u8 = 0;
const STALLED: u8 = 1;
const HARDWARE: u8 = 2;

impl<C> Encode<C> for JoinedSample {
    fn encode<W: encode::Write>(
        &self,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        let mut row = RowWriter {
            bytes: [0; MAX_ROW_BYTES],
            length: 0,
        };
        row.sample(self);
        encoder.bytes(&row.bytes[..row.length])?;
        Ok(())
    }
}

impl<'a, C> Decode<'a, C> for JoinedSample {
    #[inline]
    fn decode(decoder: &mut Decoder<'a>, _: &mut C) -> Result<Self, decode::Error> {
        Ok(RowReader(decoder.bytes()?).sample())
    }
}

struct RowWriter {
    bytes: [u8; MAX_ROW_BYTES],
    length: usize,
}

impl RowWriter {
    fn sample(&mut self, sample: &JoinedSample) {
        self.u64(sample.time.0);
        self.u32(sample.thread.0);
        self.optional(sample.cpu, |row, cpu| row.u32(cpu.0));
        self.u32(sample.stack.0);
        self.u64(sample.period);
        match sample.subject {
            SampleSubject::NoAddress => self.u8(NO_ADDRESS),
            SampleSubject::Waiting => self.u8(WAITING),
            SampleSubject::Profiler => self.u8(PROFILER),
            SampleSubject::Data {
                data,
                instance,
                first_touch,
                holder,
                shared,
            } => {
                self.u8(DATA);
                self.data(data);
                self.optional(instance, Self::instance);
                self.optional(first_touch, Self::placing_fault);
                self.u8(first_touch.is_some_and(|fault| fault.is_huge).into());
                self.optional(holder, Self::instance);
                self.optional(shared, |row, home| {
                    row.u32(home.process.0);
                    row.u64(home.shift);
                });
            }
        }
        self.u8(sample.thinning.0);
    }

    fn data(&mut self, data: DataAccess) {
        self.u64(data.address.0);
        self.u8(data.is_exact.into());
        self.u8(data.write.into());
        match data.evidence {
            AddressEvidence::Upcoming => self.u8(UPCOMING),
            AddressEvidence::Stalled => self.u8(STALLED),
            AddressEvidence::Hardware(detail) => {
                self.u8(HARDWARE);
                self.u8(detail.level as u8);
                self.optional(detail.latency_cycles, Self::u32);
                self.u8(detail.hitm.into());
                self.u8(detail.tlb_miss.into());
            }
        }
        self.optional(data.page_node, |row, page| {
            row.put(page.node.0.to_le_bytes());
            row.u64(page.answered_at.0);
        });
    }

    fn instance(&mut self, instance: JoinedInstance) {
        self.u32(instance.origin.0);
        self.u64(instance.start.0);
        self.u64(instance.size);
        self.u64(instance.born.0);
        self.optional(instance.allocating_thread, |row, thread| row.u32(thread.0));
    }

    fn placing_fault(&mut self, fault: PlacingFault) {
        self.u32(fault.thread.0);
        self.optional(fault.cpu, |row, cpu| row.u32(cpu.0));
        self.u32(fault.code.0);
        self.optional(fault.owner, |row, owner| {
            row.u32(owner.origin.0);
            row.u64(owner.born.0);
        });
    }

    fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.u8(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    fn u8(&mut self, value: u8) {
        self.put([value]);
    }

    fn u32(&mut self, value: u32) {
        self.put(value.to_le_bytes());
    }

    fn u64(&mut self, value: u64) {
        self.put(value.to_le_bytes());
    }

    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes[self.length..self.length + N].copy_from_slice(&bytes);
        self.length += N;
    }
}

/// The unread part of a row. A struct's fields are evaluated in the order in which they are written
/// below, which is therefore the order of the row.
struct RowReader<'a>(&'a [u8]);

impl RowReader<'_> {
    #[inline]
    fn sample(&mut self) -> JoinedSample {
        JoinedSample {
            time: Time(self.u64()),
            thread: ThreadId(self.u32()),
            cpu: self.optional(|row| CpuId(row.u32())),
            stack: StackId(self.u32()),
            period: self.u64(),
            // What a later release adds here still counts as a sample, with no address.
            subject: self.subject().unwrap_or_else(|| self.skip_the_rest()),
            thinning: Thinning(self.u8()),
        }
    }

    #[cold]
    fn skip_the_rest(&mut self) -> SampleSubject {
        self.0 = &[];
        SampleSubject::NoAddress
    }

    #[inline]
    fn subject(&mut self) -> Option<SampleSubject> {
        match self.u8() {
            NO_ADDRESS => Some(SampleSubject::NoAddress),
            WAITING => Some(SampleSubject::Waiting),
            PROFILER => Some(SampleSubject::Profiler),
            DATA => self.access(),
            _ => None,
        }
    }

    #[inline]
    fn access(&mut self) -> Option<SampleSubject> {
        let data = self.data()?;
        let instance = self.optional(Self::instance);
        let fault = self.optional(Self::placing_fault);
        let is_huge = self.bool();
        Some(SampleSubject::Data {
            data,
            instance,
            first_touch: fault.map(|fault| PlacingFault { is_huge, ..fault }),
            holder: self.optional(Self::instance),
            shared: self.optional(|row| SharedHome {
                process: ProcessId(row.u32()),
                shift: row.u64(),
            }),
        })
    }

    #[inline]
    fn data(&mut self) -> Option<DataAccess> {
        Some(DataAccess {
            address: Address(self.u64()),
            is_exact: self.bool(),
            write: self.bool(),
            evidence: match self.u8() {
                UPCOMING => AddressEvidence::Upcoming,
                STALLED => AddressEvidence::Stalled,
                HARDWARE => AddressEvidence::Hardware(self.hardware_detail()),
                _ => return None,
            },
            page_node: self.optional(|row| PageNode {
                node: NodeId(u16::from_le_bytes(row.take())),
                answered_at: Time(row.u64()),
            }),
        })
    }

    #[inline]
    fn hardware_detail(&mut self) -> HardwareDetail {
        let level = MemoryLevel::ALL.get(usize::from(self.u8()));
        HardwareDetail {
            level: level.copied().unwrap_or(MemoryLevel::Other),
            latency_cycles: self.optional(Self::u32),
            hitm: self.bool(),
            tlb_miss: self.bool(),
        }
    }

    #[inline]
    fn instance(&mut self) -> JoinedInstance {
        JoinedInstance {
            origin: OriginId(self.u32()),
            start: Address(self.u64()),
            size: self.u64(),
            born: Time(self.u64()),
            allocating_thread: self.optional(|row| ThreadId(row.u32())),
        }
    }

    #[inline]
    fn placing_fault(&mut self) -> PlacingFault {
        PlacingFault {
            thread: ThreadId(self.u32()),
            cpu: self.optional(|row| CpuId(row.u32())),
            code: StackId(self.u32()),
            owner: self.optional(|row| PageOwner {
                origin: OriginId(row.u32()),
                born: Time(row.u64()),
            }),
            // This comes later in the row.
            is_huge: false,
            may_be_hinting: false,
            raced_until: None,
        }
    }

    #[inline]
    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.bool() { Some(read(self)) } else { None }
    }

    #[inline]
    fn bool(&mut self) -> bool {
        self.u8() != 0
    }

    #[inline]
    fn u8(&mut self) -> u8 {
        u8::from_le_bytes(self.take())
    }

    #[inline]
    fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.take())
    }

    #[inline]
    fn u64(&mut self) -> u64 {
        u64::from_le_bytes(self.take())
    }

    /// Gives zeros once the row has ended.
    #[inline]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self.0.split_first_chunk().unwrap_or((&[0; N], &[]));
        self.0 = rest;
        *bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a sample in which everything is present, and no two numbers are alike.
    fn full_sample(level: MemoryLevel) -> JoinedSample {
        let detail = HardwareDetail {
            level,
            latency_cycles: Some(1),
            hitm: true,
            tlb_miss: false,
        };
        let data = DataAccess {
            address: Address(2),
            is_exact: false,
            write: true,
            evidence: AddressEvidence::Hardware(detail),
            page_node: Some(PageNode {
                node: NodeId(3),
                answered_at: Time(4),
            }),
        };
        let instance = JoinedInstance {
            origin: OriginId(5),
            start: Address(6),
            size: 7,
            born: Time(8),
            allocating_thread: Some(ThreadId(9)),
        };
        let fault = PlacingFault {
            thread: ThreadId(10),
            cpu: Some(CpuId(11)),
            code: StackId(12),
            owner: Some(PageOwner {
                origin: OriginId(13),
                born: Time(14),
            }),
            is_huge: true,
            may_be_hinting: false,
            raced_until: None,
        };
        let holder = JoinedInstance {
            size: 20,
            ..instance
        };
        JoinedSample {
            time: Time(15),
            thread: ThreadId(16),
            cpu: Some(CpuId(17)),
            stack: StackId(18),
            period: 19,
            thinning: Thinning(21),
            subject: SampleSubject::Data {
                shared: Some(SharedHome {
                    process: ProcessId(u32::MAX),
                    shift: u64::MAX,
                }),
                data,
                instance: Some(instance),
                first_touch: Some(fault),
                holder: Some(holder),
            },
        }
    }

    #[test]
    fn every_kind_of_sample_reads_back() {
        let mut samples = Vec::from(MemoryLevel::ALL.map(full_sample));
        let others = [
            SampleSubject::NoAddress,
            SampleSubject::Waiting,
            SampleSubject::Profiler,
        ];
        for subject in others {
            samples.push(JoinedSample {
                cpu: None,
                subject,
                ..samples[0]
            });
        }
        let bytes = minicbor::to_vec(&samples).unwrap();
        let decoded: Vec<JoinedSample> = minicbor::decode(&bytes).unwrap();
        assert_eq!(decoded, samples);
    }

    #[test]
    fn a_row_that_ends_early_lacks_its_last_fields() {
        const HOLDER_BYTES: usize = 34;
        const SHARED_BYTES: usize = 13;
        const THINNING_BYTES: usize = 1;
        let mut sample = full_sample(MemoryLevel::L2);
        let bytes = minicbor::to_vec(sample).unwrap();
        let row = Decoder::new(&bytes).bytes().unwrap();
        let shorter = &row[..row.len() - HOLDER_BYTES - SHARED_BYTES - THINNING_BYTES];
        sample.thinning = Thinning::default();

        if let SampleSubject::Data { holder, shared, .. } = &mut sample.subject {
            *holder = None;
            *shared = None;
        }
        assert_eq!(RowReader(shorter).sample(), sample);
    }
}
