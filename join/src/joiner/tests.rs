//! The join on made-up events.

use super::Joiner;
use memprof_trace::joined::*;
use memprof_trace::log::event::{HeapEvent, LogEvent, MapKind, RareEvent};
use memprof_trace::sample::*;
use memprof_trace::*;

const BASE: u64 = 0x10_0000;

struct Run {
    joiner: Joiner,
    now: u64,
}

impl Run {
    /// Process 1 with streams 1 and 2. Slots 0 and 1 hold different stacks.
    fn new() -> Run {
        let mut run = Run {
            joiner: Joiner::new(Time(0), 0),
            now: 0,
        };
        run.rare(
            1,
            RareEvent::Writer {
                image: 1,
                tid: Tid(1),
            },
        );
        run.rare(
            1,
            RareEvent::Start {
                pid: Pid(1),
                command: b"app",
            },
        );
        run.rare(
            2,
            RareEvent::Writer {
                image: 1,
                tid: Tid(2),
            },
        );
        for stream in [1, 2] {
            run.rare(
                stream,
                RareEvent::Stack {
                    slot: 0,
                    kept: 0,
                    frames: &[9; 8],
                },
            );
            run.rare(
                stream,
                RareEvent::Stack {
                    slot: 1,
                    kept: 1,
                    frames: &[9; 8],
                },
            );
        }
        run
    }

    fn event(&mut self, stream: u32, event: LogEvent) {
        self.now += 10;
        self.joiner.event(stream, Time(self.now), event);
    }

    fn rare(&mut self, stream: u32, event: RareEvent) {
        self.event(stream, LogEvent::Rare(event));
    }

    fn allocate(&mut self, stream: u32, offset: u64, size: u64, stack: u16) {
        self.event(
            stream,
            LogEvent::Common(HeapEvent::Allocate {
                address: Address(BASE + offset),
                size,
                stack,
            }),
        );
    }

    fn free(&mut self, stream: u32, offset: u64) {
        self.event(
            stream,
            LogEvent::Common(HeapEvent::Free {
                address: Address(BASE + offset),
            }),
        );
    }

    fn map(&mut self, length: u64) {
        self.rare(
            1,
            RareEvent::Map {
                start: Address(BASE),
                length,
                kind: MapKind::Anonymous,
                label: b"",
                stack: Some(0),
            },
        );
    }

    /// Its node is answered a microsecond later.
    fn sample(&mut self, pid: u32, offset: u64) {
        self.now += 10;
        let page_node = Some(PageNode {
            node: NodeId(1),
            answered_at: Time(self.now + 1000),
        });
        let data = DataAccess {
            address: Address(BASE + offset),
            is_exact: true,
            write: false,
            evidence: AddressEvidence::Stalled,
            page_node,
        };
        let access = Access {
            stack: vec![7],
            period: 1,
            outcome: AccessOutcome::Data(data),
        };
        self.joiner.record(
            Time(self.now),
            KernelRecord::Access(
                Task {
                    pid: Pid(pid),
                    tid: Tid(pid + 100),
                    cpu: None,
                },
                access,
            ),
        );
    }

    fn finish(mut self) -> Vec<JoinedRecord> {
        self.joiner.advance(Time(self.now + 2000));
        self.joiner.finish(true);
        std::mem::take(self.joiner.output())
    }
}

/// Each sample's object size and node, in time order.
fn samples(output: &[JoinedRecord]) -> Vec<(Option<u64>, Option<NodeId>)> {
    let mut samples: Vec<_> = output
        .iter()
        .filter_map(|record| {
            if let JoinedRecord::Sample(sample) = record {
                Some(sample)
            } else {
                None
            }
        })
        .collect();
    samples.sort_by_key(|sample| sample.time);
    let describe = |sample: &JoinedSample| match sample.subject {
        SampleSubject::Data { data, instance, .. } => (
            instance.map(|instance| instance.size),
            data.page_node.map(|page| page.node),
        ),
        other => panic!("{other:?}"),
    };
    samples.into_iter().map(describe).collect()
}

fn sizes(output: &[JoinedRecord]) -> Vec<Option<u64>> {
    samples(output).into_iter().map(|(size, _)| size).collect()
}

/// Allocations, and bytes never freed.
fn totals(output: &[JoinedRecord]) -> (u64, u64) {
    let sites = output.iter().flat_map(|record| {
        if let JoinedRecord::Interval(interval) = record {
            &interval.sites[..]
        } else {
            &[]
        }
    });
    sites.fold((0, 0), |(count, live), site| {
        (
            count + site.allocations,
            live.wrapping_add(site.bytes).wrapping_sub(site.freed_bytes),
        )
    })
}

#[test]
fn a_sample_goes_to_the_innermost_object_alive_at_its_time() {
    let mut run = Run::new();
    run.map(1 << 20);
    for size in [100, 50_000] {
        run.allocate(1, 64, size, 0);
        run.sample(1, 64 + size - 1);
        run.sample(1, 64 + size);
        run.free(1, 64);
    }
    run.sample(1, 64);
    assert_eq!(
        sizes(&run.finish()),
        [100, 1 << 20, 50_000, 1 << 20, 1 << 20].map(Some)
    );
}

#[test]
fn a_partial_unmap_leaves_the_rest_and_voids_a_late_answer() {
    let mut run = Run::new();
    run.map(3 * 4096);
    run.sample(1, 0);
    run.sample(1, 4096);
    run.rare(
        1,
        RareEvent::Unmap {
            start: Address(BASE + 4096),
            length: 4096,
        },
    );
    run.sample(1, 8192);
    let (output, whole, node) = (run.finish(), Some(3 * 4096), Some(NodeId(1)));
    assert_eq!(
        samples(&output),
        [(whole, node), (whole, None), (whole, node)]
    );
    assert_eq!(totals(&output), (1, 2 * 4096));
}

#[test]
fn a_child_has_the_heap_as_it_was_at_the_fork_and_does_not_count_it_again() {
    let mut run = Run::new();
    run.allocate(1, 0, 100, 0);
    run.rare(1, RareEvent::Forking { child: 2 });
    run.free(1, 0);
    run.rare(
        3,
        RareEvent::Writer {
            image: 2,
            tid: Tid(5),
        },
    );
    run.rare(
        3,
        RareEvent::Forked {
            pid: Pid(5),
            parent: 1,
        },
    );
    run.sample(5, 50);
    run.sample(1, 50);
    run.free(3, 0);
    let output = run.finish();
    assert_eq!(
        (sizes(&output), totals(&output)),
        (vec![Some(100), None], (1, 0))
    );
}

#[test]
fn a_failed_realloc_leaves_the_block_alive() {
    let mut run = Run::new();
    run.allocate(1, 0, 100, 0);
    run.free(1, 0);
    run.rare(1, RareEvent::Undo);
    run.sample(1, 50);
    let output = run.finish();
    assert_eq!(
        (sizes(&output), totals(&output)),
        (vec![Some(100)], (1, 100))
    );
}

#[test]
fn events_of_two_threads_that_are_stamped_out_of_order_still_pair_up() {
    let mut run = Run::new();
    run.free(2, 0);
    run.allocate(1, 0, 100, 0);
    run.allocate(1, 512, 200, 0);
    run.allocate(1, 512, 300, 1);
    run.free(2, 512);
    assert_eq!(totals(&run.finish()), (3, 300));
}

#[test]
fn the_peak_lists_what_was_alive_then() {
    let mut run = Run::new();
    run.allocate(1, 0, 100, 0);
    run.allocate(1, 512, 200, 1);
    run.free(1, 512);
    run.allocate(1, 1024, 150, 0);
    let peak = run.finish().into_iter().find_map(|record| {
        if let JoinedRecord::ProcessEnd(end) = record {
            Some(end.peak)
        } else {
            None
        }
    });
    assert_eq!(
        peak.unwrap()
            .iter()
            .map(|(_, _, bytes)| *bytes)
            .collect::<Vec<_>>(),
        [100, 200]
    );
}
