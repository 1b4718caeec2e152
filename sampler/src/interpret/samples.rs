//! What one sample says: an access, a fault, or a deed of the balancer.

use super::{Interpreter, Meaning, Process};
use crate::decode::{Operation, PerfSample, data_source, ibs};
use crate::event_specs::Role;
use crate::recover::{self, PERF_IP_MASK, Recovered, Registers};
use memprof_trace::log::TRUNCATED_FRAME;
use memprof_trace::log::signal_ring::SignalSample;
use memprof_trace::sample::{
    Access, AccessOutcome, AddressEvidence, DataAccess, Fault, FaultDetail, FaultKind, KernelRecord,
};
use memprof_trace::{Address, Pid, Time};

impl Interpreter {
    pub(super) fn sample(
        &mut self,
        time: Time,
        meaning: Meaning,
        sample: &PerfSample,
    ) -> Option<KernelRecord> {
        let (task, period) = (sample.task, sample.period.unwrap_or(meaning.period));
        match meaning.role {
            Role::Tracepoint(tracepoint) => {
                let (_, format) = self
                    .formats
                    .iter()
                    .find(|(known, _)| *known == tracepoint)?;
                return Some(KernelRecord::Balancing(
                    task,
                    format.decode(tracepoint, &sample.raw)?,
                ));
            }
            Role::FaultStart => {
                self.fault_starts.insert(task.tid, (time, sample.address));
                return None;
            }
            role if role.is_fault() => return Some(self.fault(time, meaning, sample)),
            _ if sample.in_kernel && self.is_live => return None,
            _ => {}
        }
        let ibs = (meaning.role == Role::Ibs)
            .then(|| ibs::decode(&sample.raw, self.has_erratum_1293))
            .flatten();
        let operation = ibs.map_or_else(
            || data_source::classify(sample.data_source.unwrap_or(0), sample.latency),
            |ibs| ibs.operation,
        );
        // Most of what IBS tags is arithmetic.
        if meaning.role == Role::Ibs && !operation.is_load && !operation.is_store {
            return None;
        }
        let registers = Registers::from_perf(&sample.registers, meaning.layout.user_registers);
        let mut stack = self.stack(sample, registers);
        let (ip, address) = match meaning.role {
            Role::Tasks | Role::Counter => return None,
            Role::Watch { writes_only } => {
                // The trap comes once the instruction has finished.
                stack[0] = stack[0].wrapping_sub(1);
                let data = DataAccess {
                    address: Address(sample.address),
                    is_exact: true,
                    write: writes_only,
                    evidence: AddressEvidence::Stalled,
                    page_node: None,
                };
                return Some(KernelRecord::Access(
                    task,
                    Access {
                        stack,
                        period,
                        outcome: AccessOutcome::Data(data),
                    },
                ));
            }
            Role::Timer => {
                let thread_pointer = self.thread_pointers.get(&task.tid).map(|address| address.0);
                let outcome = registers.map_or(AccessOutcome::NoAddress, |registers| {
                    self.recover(
                        time,
                        task.pid,
                        &Registers {
                            thread_pointer,
                            ..registers
                        },
                        &sample.stack,
                        &mut stack,
                    )
                });
                return Some(KernelRecord::Access(
                    task,
                    Access {
                        stack,
                        period,
                        outcome,
                    },
                ));
            }
            _ => ibs.map_or((sample.ip, sample.address), |ibs| {
                (ibs.ip.unwrap_or(sample.ip), ibs.address.unwrap_or(0))
            }),
        };
        let Operation {
            is_store, measured, ..
        } = operation;
        // The registers are from the interrupt, a little after the access. Older kernels call some stores loads.
        stack[0] = ip;
        let write = meaning.role == Role::Store || meaning.role != Role::Load && is_store;
        let data = DataAccess {
            address: Address(address),
            is_exact: true,
            write,
            evidence: AddressEvidence::Hardware(measured),
            page_node: None,
        };
        if address != 0 {
            self.ensure_mapped(time, task.pid, address);
        }
        Some(KernelRecord::Access(
            task,
            Access {
                stack,
                period,
                outcome: if address == 0 {
                    AccessOutcome::NoAddress
                } else {
                    AccessOutcome::Data(data)
                },
            },
        ))
    }

    fn stack(&mut self, sample: &PerfSample, registers: Option<Registers>) -> Vec<u64> {
        let Some(registers) = registers.filter(|_| !sample.stack.is_empty()) else {
            return user_call_chain(sample);
        };
        self.notice_stack(sample.task.pid, registers.frame().sp);
        self.process(sample.task.pid)
            .code
            .unwind(registers.frame(), &sample.stack)
    }

    fn fault(&mut self, time: Time, meaning: Meaning, sample: &PerfSample) -> KernelRecord {
        let stack = match sample.registers[..] {
            [ip] if meaning.layout.user_registers == PERF_IP_MASK => vec![ip],
            _ => self.stack(
                sample,
                Registers::from_perf(&sample.registers, meaning.layout.user_registers),
            ),
        };
        let mut fault = Fault {
            address: Address(sample.address),
            kind: FaultKind::Minor,
            stack,
            detail: FaultDetail::default(),
        };
        if meaning.role == Role::FaultStack {
            return KernelRecord::Fault(
                sample.task,
                Fault {
                    kind: FaultKind::Stack {
                        period: sample.period.unwrap_or(meaning.period) as u32,
                    },
                    ..fault
                },
            );
        }
        if !sample.stack.is_empty() {
            self.records.push((
                time,
                KernelRecord::Fault(
                    sample.task,
                    Fault {
                        kind: FaultKind::Stack { period: 1 },
                        ..fault.clone()
                    },
                ),
            ));
        }
        let started = self
            .fault_starts
            .remove(&sample.task.tid)
            .filter(|(_, address)| *address == sample.address);
        let power = |number: u64| number.checked_ilog2().map(|power| power as u8);
        fault.kind = if meaning.role == Role::MajorFault {
            FaultKind::Major
        } else {
            FaultKind::Minor
        };
        fault.detail = FaultDetail {
            in_kernel: sample.in_kernel,
            page_power: sample.page_bytes.and_then(power),
            latency_power: started.and_then(|(start, _)| power(time.since(start))),
        };
        KernelRecord::Fault(sample.task, fault)
    }

    pub fn signal_sample(&mut self, sample: &SignalSample) {
        let SignalSample {
            time, task, period, ..
        } = *sample;
        let registers = Registers::from_signal(&sample.registers);
        if self.process(task.pid).code_generation != sample.code_generation {
            self.processes.insert(
                task.pid,
                Process {
                    code_generation: sample.code_generation,
                    ..Process::default()
                },
            );
        }
        self.process(task.pid).threads.insert(task.tid);
        self.ensure_mapped(time, task.pid, registers.ip);
        let mut stack: Vec<u64> = [registers.ip]
            .into_iter()
            .chain(sample.callers.into_iter().take_while(|&caller| caller != 0))
            .collect();
        let outcome = self.recover(time, task.pid, &registers, &[], &mut stack);
        self.records.push((
            time,
            KernelRecord::Access(
                task,
                Access {
                    stack,
                    period,
                    outcome,
                },
            ),
        ));
    }

    fn recover(
        &mut self,
        time: Time,
        pid: Pid,
        registers: &Registers,
        memory: &[u8],
        stack: &mut [u64],
    ) -> AccessOutcome {
        match recover::recover(registers, memory, &mut self.process(pid).code) {
            Recovered::Access(found) => {
                self.ensure_mapped(time, pid, found.address);
                // The source line to show is the access's, unless running forward has left the function.
                if found.stalled {
                    stack[0] = found.instruction;
                }
                let evidence = if found.stalled {
                    AddressEvidence::Stalled
                } else {
                    AddressEvidence::Upcoming
                };
                AccessOutcome::Data(DataAccess {
                    address: Address(found.address),
                    is_exact: found.is_exact,
                    write: found.write,
                    evidence,
                    page_node: None,
                })
            }
            Recovered::Waiting => AccessOutcome::Waiting,
            Recovered::Nothing => AccessOutcome::NoAddress,
        }
    }
}

/// The sample's instruction, then the user-mode callers from the kernel's own frame-pointer walk, if it made one.
fn user_call_chain(sample: &PerfSample) -> Vec<u64> {
    const USER_CONTEXT: u64 = -512i64 as u64;
    let user = sample
        .call_chain
        .iter()
        .skip_while(|&&entry| entry != USER_CONTEXT)
        .skip(if sample.in_kernel { 1 } else { 2 });
    [sample.ip]
        .into_iter()
        .chain(user.copied().filter(|&entry| entry > TRUNCATED_FRAME))
        .collect()
}
