//! Gives each sample, page fault and act of the kernel's balancer the object that it fell on.
//!
//! An instance is one block or mapping, and its origin is what it shares with the rest of its
//! object, such as the call stack that allocated it. A block is logged only as `calloc` or
//! `realloc` returns, after the call has touched it. So an access to the allocator's memory is held
//! back, and goes to its thread's next block if it lies there.

use super::catalog::Catalog;
use super::process::ProcessState;
use super::settings::JoinSettings;
use super::space::Holder;
use memprof_trace::balancing::{Balancing, PageMove};
use memprof_trace::joined::{
    FaultSite, JoinedInstance, JoinedRecord, JoinedSample, ObjectKey, OriginKind, PageOwner,
    PlacingFault, SampleSubject, SharedHome,
};
use memprof_trace::sample::{Access, AccessOutcome, AddressEvidence, DataAccess, Fault, Task};
use memprof_trace::snapshot::PendingAccess;
use memprof_trace::{Address, StackId, Time};

/// One record of the kernel's while it is being attributed.
pub struct Attribution<'a> {
    /// The process that the record is about.
    pub process: &'a mut ProcessState,
    pub catalog: &'a mut Catalog,
    pub settings: JoinSettings,
    /// The record's time.
    pub now: Time,
}

/// What was at an address.
struct Occupant {
    instance: Option<JoinedInstance>,
    /// The address is in no block, but the allocator may be about to return one that holds it.
    may_become_block: bool,
}

impl Attribution<'_> {
    /// Attributes one sample.
    pub fn access(&mut self, task: Task, access: &Access) {
        let mut sample = JoinedSample {
            time: self.now,
            thread: self.process.thread(task.tid, self.now, self.catalog),
            cpu: task.cpu,
            stack: StackId::default(),
            period: access.period,
            subject: SampleSubject::Profiler,
            thinning: access.thinning,
        };
        if self.is_in_profiler(&access.stack) {
            self.pass_on(sample);
            return;
        }

        let mut must_wait = false;
        sample.subject = match access.outcome {
            AccessOutcome::NoAddress => SampleSubject::NoAddress,
            AccessOutcome::Waiting | AccessOutcome::Spinning(_) => SampleSubject::Waiting,
            AccessOutcome::Data(data) => {
                let occupant = self.occupant(data.address);
                if self.is_profilers_memory(data.address, &occupant) {
                    self.pass_on(sample);
                    return;
                }
                must_wait = occupant.may_become_block;
                SampleSubject::Data {
                    data,
                    instance: occupant.instance,
                    first_touch: self.placing_fault(data.address),
                    holder: self.holder_of(occupant.instance, data.address),
                    shared: self.shared_home(data.address),
                }
            }
        };
        sample.stack = self.process.stack(&access.stack, self.catalog);
        if let Some(frame) = access.large_frame
            && let Some(code) = self.process.outermost_location(&access.stack)
        {
            self.catalog.output.push(JoinedRecord::LargeFrame {
                time: sample.time,
                thread: sample.thread,
                code,
                frame,
            });
        }
        if let AccessOutcome::Spinning(address) = access.outcome {
            self.spin(sample, address);
        }
        if must_wait {
            let pending = PendingAccess::Sample(sample);
            self.process.hold_for_next_block(pending, self.catalog);
        } else {
            self.pass_on(sample);
        }
    }

    fn pass_on(&mut self, sample: JoinedSample) {
        let output = &mut self.catalog.output;
        self.process.unconfirmed.pass_on(sample, self.now, output);
    }

    /// Passes on what a waiting thread was reading. That counts in no total of accesses.
    fn spin(&mut self, mut sample: JoinedSample, address: Address) {
        let instance = self.occupant(address).instance;
        sample.subject = SampleSubject::Data {
            data: DataAccess {
                address,
                is_exact: true,
                write: false,
                evidence: AddressEvidence::Upcoming,
                page_node: None,
            },
            instance,
            first_touch: None,
            holder: None,
            shared: self.shared_home(address),
        };
        self.catalog.output.push(JoinedRecord::Spin(sample));
    }

    /// Attributes one page fault, and remembers it as the one that placed its page. A record whose
    /// kind is not counted only gives the call stack of a fault that has a record of its own.
    pub fn fault(&mut self, task: Task, fault: &Fault) {
        let occupant = self.occupant(fault.address);
        if self.is_in_profiler(&fault.stack)
            || self.process.space.is_profiler(fault.address.0)
            || self.is_profilers_memory(fault.address, &occupant)
        {
            if fault.kind.is_counted() {
                let faults = fault.detail.stands_for.unwrap_or(1).into();
                self.process.profiler_faults = self.process.profiler_faults.saturating_add(faults);
            }
            return;
        }
        let thread = self.process.thread(task.tid, self.now, self.catalog);
        let stack = self.process.stack(&fault.stack, self.catalog);

        if fault.kind.is_counted() {
            let settled = occupant.instance.filter(|_| !occupant.may_become_block);
            let placing = PlacingFault {
                thread,
                cpu: task.cpu,
                code: stack,
                owner: settled.map(PageOwner::from),
                is_huge: false,
                may_be_hinting: self.may_be_hinting(fault.address, settled),
                raced_until: None,
            };
            self.note_placement(fault, placing, settled);
        } else if self.process.space.heap.find(fault.address.0).is_none() {
            self.catalog.output.push(JoinedRecord::FaultOutsideBlocks {
                thread,
                address: fault.address,
                stack,
            });
        }

        let space = &self.process.space;
        let site = FaultSite {
            object: occupant
                .instance
                .map(|instance| space.object_key(instance, fault.address)),
            thread,
            stack,
            kind: fault.kind,
            detail: fault.detail,
        };
        if occupant.may_become_block {
            let pending = PendingAccess::Fault {
                time: self.now,
                address: fault.address,
                site,
            };
            self.process.hold_for_next_block(pending, self.catalog);
        } else {
            self.process.count_fault(site);
        }
    }

    /// Passes on an act of the balancer, with the object if it passed over one.
    pub fn balancing(&mut self, task: Task, event: Balancing) {
        let skipped_object = match event {
            Balancing::Skipped { start, length, .. } => self.object_filling(start, length),
            _ => None,
        };
        let thread = self.process.thread(task.tid, self.now, self.catalog);
        self.catalog.output.push(JoinedRecord::Balancing {
            time: self.now,
            thread,
            event,
            skipped_object,
        });
    }

    /// Passes on the move of a page, if it is part of an object.
    pub fn page_move(&mut self, moved: PageMove) {
        let Some(instance) = self.occupant(moved.address).instance else {
            return;
        };
        // `since` is when the page was last seen on its old node. An object that was born after
        // that has a new page at the same address, so nothing has moved.
        if instance.born > moved.since {
            return;
        }
        self.catalog.output.push(JoinedRecord::PageMove {
            time: self.now,
            moved,
            object: self.process.space.object_key(instance, moved.address),
        });
    }

    fn is_in_profiler(&self, stack: &[u64]) -> bool {
        let instruction = stack.first();
        instruction.is_some_and(|&address| self.process.space.is_profiler(address))
    }

    /// The library also reaches its variables and its log through libc, as with `memcpy`, so the
    /// instruction alone does not tell whose access it is. A recording that does not mark the
    /// profiler's mappings keeps the counts that its own release gave.
    fn is_profilers_memory(&self, address: Address, occupant: &Occupant) -> bool {
        let (Some(instance), Some(own)) = (occupant.instance, self.catalog.own_memory()) else {
            return false;
        };
        instance.origin == own || self.process.space.is_profiler(address.0)
    }

    fn occupant(&mut self, address: Address) -> Occupant {
        // Only the preloaded library gives a process an image number.
        let has_library = self.process.image.is_some();
        let sees_blocks = self.process.has_its_blocks_seen();
        let ProcessState { space, ledger, .. } = &*self.process;
        match space.holder(address.0, ledger, &self.catalog.segments) {
            // The program did not map this, and no block is there, so it is the allocator's.
            Some(Holder::Untracked(mapping)) if sees_blocks => {
                let kind = if self.process.skips_small_blocks(self.settings) {
                    OriginKind::SmallBlocks
                } else {
                    OriginKind::Allocator
                };
                let origin = self.catalog.origin_without_stack(kind, "");
                Occupant {
                    instance: Some(JoinedInstance { origin, ..mapping }),
                    may_become_block: true,
                }
            }
            Some(Holder::Object(instance) | Holder::Untracked(instance)) => Occupant {
                instance: Some(instance),
                may_become_block: false,
            },
            None => Occupant {
                instance: None,
                may_become_block: has_library,
            },
        }
    }

    /// Returns the object in the middle of a range, if it is at least half as large as the range.
    fn object_filling(&mut self, start: Address, length: u64) -> Option<ObjectKey> {
        let middle = Address(start.0.wrapping_add(length / 2));
        let instance = self.occupant(middle).instance?;
        // An executable or a library is given the size 0, since its variables are not known yet.
        let is_module = instance.size == 0;
        if !is_module && instance.size < length / 2 {
            return None;
        }
        Some(self.process.space.object_key(instance, middle))
    }

    /// Returns the block or mapping around `inner`, if that is a pool's object or a named range.
    /// A plan can place only the whole of that.
    fn holder_of(&self, inner: Option<JoinedInstance>, address: Address) -> Option<JoinedInstance> {
        if !self.catalog.is_pool(inner?.origin) {
            return None;
        }
        let ProcessState { space, ledger, .. } = &*self.process;
        let outer = space.outer_holder(address.0, ledger, &self.catalog.segments)?;
        Some(outer.instance())
    }

    fn shared_home(&self, address: Address) -> Option<SharedHome> {
        self.catalog
            .segments
            .home(self.process.space.shared_view(address)?)
    }
}
