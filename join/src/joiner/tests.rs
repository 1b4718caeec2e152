//! The join on made-up events. Every test also runs with the joiner rebuilt from a stored snapshot
//! after each event, and must give the same records either way.
//!
//! A stream is a part of the library's log that one thread writes, and an image is the library's
//! number for a process. Each step takes 10 ns, so all of a test's events are close enough to count
//! as a race, and come before any sample's page is looked up.

mod endings;

use super::{JoinHistory, Joiner, ProgramState};
use memprof_trace::joined::{JoinedRecord, SampleSubject};
use memprof_trace::log::LogPosition;
use memprof_trace::log::event::{HeapEvent, LogEvent, MapKind, RareEvent};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{
    Access, AccessOutcome, AddressEvidence, DataAccess, Fault, FaultDetail, FaultKind,
    KernelRecord, Note, PageNode, Setup, Task, Thinning,
};
use memprof_trace::snapshot::Snapshot;
use memprof_trace::{Address, ClockPoint, NodeId, Pid, ThreadId, Tid, Time};

const BASE: u64 = 0x10_0000;

/// Feeds the same events to two joiners, of which one is rebuilt after each.
struct TwinJoin {
    page_size: PageSize,
    steady: Joiner,
    rebuilt: Joiner,
    rebuilt_output: Vec<JoinedRecord>,
    now: Time,
}

impl TwinJoin {
    fn new() -> TwinJoin {
        TwinJoin::with_pages(PageSize::FOUR_KIB)
    }

    /// Starts process 1, whose threads 1 and 2 write streams 1 and 2. In each stream, slots 0 and 1
    /// hold different stacks.
    fn with_pages(page_size: PageSize) -> TwinJoin {
        let mut join = TwinJoin {
            page_size,
            steady: Joiner::new(Time(0), 0, page_size),
            rebuilt: Joiner::new(Time(0), 0, page_size),
            rebuilt_output: Vec::new(),
            now: Time(0),
        };
        let pid = Pid(1);
        let command = b"app";
        join.begin_stream(1, 1, Tid(1));
        join.rare(1, RareEvent::Start { pid, command });
        join.begin_stream(2, 1, Tid(2));
        for stream in [1, 2] {
            for slot in [0, 1] {
                let frames = &[9; 8];
                let kept = slot;
                join.rare(stream, RareEvent::Stack { slot, kept, frames });
            }
        }
        join
    }

    fn step(&mut self, work: impl Fn(&mut Joiner, Time)) {
        self.now = self.now.plus(10);
        work(&mut self.steady, self.now);
        work(&mut self.rebuilt, self.now);

        self.rebuilt_output.extend(self.rebuilt.take_output());
        let snapshot = Snapshot {
            joined_bytes: 0,
            samples_position: None,
            log_position: LogPosition::default(),
            clock: ClockPoint::default(),
            live: self.rebuilt.live_state(),
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checkpoint");
        snapshot.write(&path).unwrap();
        let snapshot = Snapshot::read(&path).unwrap().unwrap();

        let mut history = JoinHistory::default();
        history.learn(&self.rebuilt_output);
        self.rebuilt = Joiner::new(Time(0), 0, self.page_size);
        self.rebuilt.restore(snapshot.live, history);
    }

    fn event(&mut self, stream: u32, event: LogEvent) {
        self.step(|joiner, now| joiner.add_log_event(stream, now, event));
    }

    fn rare(&mut self, stream: u32, event: RareEvent) {
        self.event(stream, LogEvent::Rare(event));
    }

    fn begin_stream(&mut self, stream: u32, image: u32, tid: Tid) {
        self.rare(stream, RareEvent::Writer { image, tid });
    }

    fn allocate(&mut self, stream: u32, offset: u64, size: u64, stack: u16) {
        let event = HeapEvent::Allocate {
            address: Address(BASE + offset),
            size,
            stack,
        };
        self.event(stream, LogEvent::Common(event));
    }

    fn free(&mut self, stream: u32, offset: u64) {
        let address = Address(BASE + offset);
        self.event(stream, LogEvent::Common(HeapEvent::Free { address }));
    }

    fn map(&mut self, length: u64, kind: MapKind) {
        let event = RareEvent::Map {
            backing: None,
            start: Address(BASE),
            length,
            kind,
            label: b"",
            stack: Some(0),
        };
        self.rare(1, event);
    }

    fn unmap(&mut self, offset: u64, length: u64) {
        let start = Address(BASE + offset);
        self.rare(1, RareEvent::Unmap { start, length });
    }

    /// Samples a thread that never allocates.
    fn sample(&mut self, pid: u32, offset: u64) {
        self.sample_thread(pid, pid + 100, offset);
    }

    /// The sample's page is found on node 1 a microsecond later.
    fn sample_thread(&mut self, pid: u32, tid: u32, offset: u64) {
        self.step(|joiner, now| {
            let data = DataAccess {
                address: Address(BASE + offset),
                is_exact: true,
                write: false,
                evidence: AddressEvidence::Stalled,
                page_node: Some(PageNode {
                    node: NodeId(1),
                    answered_at: now.plus(1000),
                }),
            };
            let access = Access {
                large_frame: None,
                thinning: Thinning::default(),
                stack: vec![7],
                period: 1,
                outcome: AccessOutcome::Data(data),
            };
            joiner.add_kernel_record(now, KernelRecord::Access(task(pid, tid), access));
        });
    }

    fn fault(&mut self, offset: u64) {
        self.fault_by(1, offset, FaultDetail::default());
    }

    fn fault_by(&mut self, tid: u32, offset: u64, detail: FaultDetail) {
        self.step(|joiner, now| {
            let fault = Fault {
                address: Address(BASE + offset),
                kind: FaultKind::Minor,
                stack: vec![7],
                detail,
            };
            joiner.add_kernel_record(now, KernelRecord::Fault(task(1, tid), fault));
        });
    }

    fn finish(mut self) -> JoinOutput {
        self.step(|joiner, now| joiner.advance_to(now.plus(2000)));
        self.steady.finish(ProgramState::Ended);
        self.rebuilt.finish(ProgramState::Ended);
        self.rebuilt_output.extend(self.rebuilt.take_output());

        let output = JoinOutput::in_fixed_order(self.steady.take_output());
        assert_eq!(output, JoinOutput::in_fixed_order(self.rebuilt_output));
        output
    }
}

fn task(pid: u32, tid: u32) -> Task {
    Task {
        pid: Pid(pid),
        tid: Tid(tid),
        cpu: None,
    }
}

#[derive(Debug, PartialEq)]
struct JoinOutput(Vec<JoinedRecord>);

impl JoinOutput {
    /// Puts the samples last and in time order, and sorts the lists whose order means nothing.
    fn in_fixed_order(mut records: Vec<JoinedRecord>) -> JoinOutput {
        for record in &mut records {
            if let JoinedRecord::Interval(interval) = record {
                interval
                    .sites
                    .sort_by_key(|site| (site.origin, site.thread));
                interval.faults.sort_by_key(|fault| format!("{fault:?}"));
            }
        }
        records.sort_by_key(|record| match record {
            JoinedRecord::Sample(sample) => Some(sample.time),
            _ => None,
        });
        JoinOutput(records)
    }

    fn subjects(&self) -> impl Iterator<Item = SampleSubject> {
        self.0.iter().filter_map(|record| match record {
            JoinedRecord::Sample(sample) => Some(sample.subject),
            _ => None,
        })
    }

    /// Returns the size of the object that each sample fell on.
    fn sizes(&self) -> Vec<Option<u64>> {
        let size = |subject| match subject {
            SampleSubject::Data { instance, .. } => instance.map(|instance| instance.size),
            other => panic!("{other:?}"),
        };
        self.subjects().map(size).collect()
    }

    fn page_nodes(&self) -> Vec<Option<NodeId>> {
        let node = |subject| match subject {
            SampleSubject::Data { data, .. } => data.page_node.map(|page| page.node),
            other => panic!("{other:?}"),
        };
        self.subjects().map(node).collect()
    }

    /// Returns the thread that first touched each sample's page, if that is known.
    fn first_touchers(&self) -> Vec<Option<ThreadId>> {
        let toucher = |subject| match subject {
            SampleSubject::Data { first_touch, .. } => first_touch.map(|touch| touch.thread),
            other => panic!("{other:?}"),
        };
        self.subjects().map(toucher).collect()
    }

    fn has_first_touch(&self) -> Vec<bool> {
        self.first_touchers().iter().map(Option::is_some).collect()
    }

    /// Returns the number of allocations, and the bytes that were never freed.
    fn totals(&self) -> (u64, u64) {
        let mut allocations = 0;
        let mut unfreed_bytes: u64 = 0;
        for record in &self.0 {
            let JoinedRecord::Interval(interval) = record else {
                continue;
            };
            for site in &interval.sites {
                allocations += site.allocations;
                unfreed_bytes =
                    unfreed_bytes.wrapping_add(site.bytes.wrapping_sub(site.freed_bytes));
            }
        }
        (allocations, unfreed_bytes)
    }

    fn bytes_at_peak(&self) -> Vec<u64> {
        let end = self.0.iter().find_map(|record| match record {
            JoinedRecord::ProcessEnd(end) => Some(end),
            _ => None,
        });
        end.unwrap().peak.iter().map(|site| site.bytes).collect()
    }
}

#[test]
fn a_sample_goes_to_the_innermost_object_alive_at_its_time() {
    let mut join = TwinJoin::new();
    join.map(1 << 20, MapKind::Anonymous);
    for size in [100, 50_000] {
        join.allocate(1, 64, size, 0);
        join.sample(1, 64 + size - 1);
        join.sample(1, 64 + size);
        join.free(1, 64);
    }
    join.sample(1, 64);
    let expected = [100, 1 << 20, 50_000, 1 << 20, 1 << 20].map(Some);
    assert_eq!(join.finish().sizes(), expected);
}

#[test]
fn a_partial_unmap_leaves_the_rest_and_voids_a_late_answer() {
    let mut join = TwinJoin::new();
    join.map(3 * 4096, MapKind::Anonymous);
    join.sample(1, 0);
    join.sample(1, 4096);
    join.unmap(4096, 4096);
    join.sample(1, 8192);

    let output = join.finish();
    let node = Some(NodeId(1));
    assert_eq!(output.sizes(), [Some(3 * 4096); 3]);
    assert_eq!(output.page_nodes(), [node, None, node]);
    assert_eq!(output.totals(), (1, 2 * 4096));
}

#[test]
fn a_child_has_the_heap_as_it_was_at_the_fork_and_does_not_count_it_again() {
    let mut join = TwinJoin::new();
    join.allocate(1, 0, 100, 0);
    join.rare(1, RareEvent::Forking { child: 2 });
    join.free(1, 0);
    join.begin_stream(3, 2, Tid(5));
    let pid = Pid(5);
    join.rare(3, RareEvent::Forked { pid, parent: 1 });
    join.sample(5, 50);
    join.sample(1, 50);
    join.free(3, 0);

    let output = join.finish();
    assert_eq!(output.sizes(), [Some(100), None]);
    assert_eq!(output.totals(), (1, 0));
}

#[test]
fn a_failed_realloc_leaves_the_block_alive() {
    let mut join = TwinJoin::new();
    join.allocate(1, 0, 100, 0);
    join.free(1, 0);
    join.rare(1, RareEvent::Undo);
    join.sample(1, 50);

    let output = join.finish();
    assert_eq!(output.sizes(), [Some(100)]);
    assert_eq!(output.totals(), (1, 100));
}

#[test]
fn a_failed_unmap_leaves_the_mapping_alive() {
    let mut join = TwinJoin::new();
    join.map(8192, MapKind::Anonymous);
    join.unmap(0, 4096);
    join.rare(1, RareEvent::Undo);
    join.sample(1, 50);

    let output = join.finish();
    assert_eq!(output.sizes(), [Some(8192)]);
    assert_eq!(output.totals(), (1, 8192));
}

#[test]
fn events_of_two_threads_that_are_stamped_out_of_order_still_pair_up() {
    let mut join = TwinJoin::new();
    join.free(2, 0);
    join.allocate(1, 0, 100, 0);
    join.allocate(1, 512, 200, 0);
    join.allocate(1, 512, 300, 1);
    join.free(2, 512);
    assert_eq!(join.finish().totals(), (3, 300));
}

#[test]
fn the_peak_lists_what_was_alive_then() {
    let mut join = TwinJoin::new();
    join.allocate(1, 0, 100, 0);
    join.allocate(1, 512, 200, 1);
    join.free(1, 512);
    join.allocate(1, 1024, 150, 0);
    assert_eq!(join.finish().bytes_at_peak(), [100, 200]);
}

#[test]
fn what_happens_inside_calloc_goes_to_the_block_that_it_returns() {
    let mut join = TwinJoin::new();
    join.map(1 << 20, MapKind::Arena);
    join.fault(5000);
    join.sample_thread(1, 1, 5000);
    join.sample_thread(1, 1, 50_000);
    join.allocate(1, 64, 10_000, 0);

    let output = join.finish();
    assert_eq!(output.sizes(), [Some(10_000), Some(1 << 20)]);
    assert_eq!(output.has_first_touch(), [true, false]);
}

#[test]
fn a_fault_places_a_page_of_the_recorded_machines_size() {
    for (bytes, is_same_page) in [(4 << 10, false), (64 << 10, true)] {
        let mut join = TwinJoin::with_pages(PageSize::from_bytes(bytes).unwrap());
        join.map(1 << 20, MapKind::Anonymous);
        join.fault(0);
        join.sample(1, 60 << 10);
        join.sample(1, 64 << 10);
        assert_eq!(join.finish().has_first_touch(), [is_same_page, false]);
    }
}

#[test]
fn with_balancing_on_a_fault_that_may_be_hinting_is_no_first_touch() {
    const PAGE: u64 = 4096;
    const LONGER_THAN_THE_SCAN_DELAY_NS: u64 = 2_000_000_000;

    let mut join = TwinJoin::new();
    join.step(|joiner, now| {
        let setup = Setup {
            numa_balancing: true,
            ..Setup::default()
        };
        joiner.add_kernel_record(now, KernelRecord::Note(Note::Setup(Box::new(setup))));
    });
    join.allocate(1, 0, 2 * PAGE, 0);
    join.allocate(1, 2 * PAGE, PAGE, 0);
    join.fault(0);
    join.fault(2 * PAGE);

    join.now = join.now.plus(LONGER_THAN_THE_SCAN_DELAY_NS);
    join.free(1, 2 * PAGE);
    join.allocate(1, 2 * PAGE, 2 * PAGE, 1);
    // These are a page that was seen to be touched, one that a system call may have filled, one
    // that was recycled, and a fresh one of a new block.
    for page in 0..4 {
        join.fault(page * PAGE);
        join.sample(1, page * PAGE);
    }
    assert_eq!(join.finish().has_first_touch(), [true, false, false, true]);
}

#[test]
fn a_huge_page_is_placed_by_the_thread_that_wins_the_race_for_it() {
    const HUGE_PAGE: u64 = 2 << 20;
    const SECOND_NS: u64 = 1_000_000_000;
    let huge = FaultDetail {
        page_power: Some(21),
        ..FaultDetail::default()
    };

    let mut join = TwinJoin::new();
    join.allocate(1, 0, 2 * HUGE_PAGE, 0);
    join.fault_by(1, HUGE_PAGE, huge);
    join.sample(1, HUGE_PAGE);
    join.fault_by(2, HUGE_PAGE + 8, huge);
    join.sample(1, HUGE_PAGE);
    // This is so much later that the page must have been given back meanwhile.
    join.now = join.now.plus(SECOND_NS);
    join.fault_by(2, HUGE_PAGE + 8, huge);
    join.sample(1, HUGE_PAGE);

    let touchers = join.finish().first_touchers();
    assert!(touchers.iter().all(Option::is_some));
    assert_eq!(touchers[1], touchers[0]);
    assert_ne!(touchers[2], touchers[0]);
}
