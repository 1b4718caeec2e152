//! What the join shares between forks, and what it lets go of when threads and memory end.

use super::*;
use memprof_trace::joined::STAND_IN_TID;
use memprof_trace::snapshot::BlockList;

#[test]
fn a_snapshot_has_the_blocks_that_forks_share_only_once() {
    const BLOCKS: u64 = 20;
    const FAR_AWAY: u64 = 1 << 30;
    let mut join = TwinJoin::new();
    for block in 0..BLOCKS {
        join.allocate(1, block * 32, 24, 0);
    }
    for child in 5..10 {
        join.rare(1, RareEvent::Forking { child });
        join.begin_stream(child, child, Tid(child));
        let pid = Pid(child);
        join.rare(child, RareEvent::Forked { pid, parent: 1 });
    }
    join.allocate(1, FAR_AWAY, 100, 0);

    for joiner in [&join.steady, &join.rebuilt] {
        let live = joiner.live_state();
        let own = live.processes.iter();
        let own = own.map(|process| &process.memory.heap_blocks);
        let stored = own.chain(&live.common.blocks).flat_map(BlockList::iter);
        assert_eq!(stored.count() as u64, BLOCKS + 1);
    }

    join.free(5, 0);
    join.sample(5, 0);
    join.sample(6, 0);
    join.sample(6, FAR_AWAY);
    assert_eq!(join.finish().sizes(), [None, Some(24), None]);
}

#[test]
fn the_blocks_of_ended_threads_are_counted_whenever_they_are_freed() {
    const THREADS: u32 = 1010;
    let mut join = TwinJoin::new();
    for thread in 0..THREADS {
        join.begin_stream(2, 1, Tid(1000 + thread));
        join.allocate(2, 0, 100, 0);
        join.free(2, 0);
        if thread == THREADS - 1 {
            join.allocate(2, 512, 200, 1);
            join.allocate(2, 1024, 300, 1);
        }
        join.rare(2, RareEvent::ThreadEnd);
    }
    join.free(1, 512);
    join.sample(1, 1024);

    let output = join.finish();
    assert_eq!(output.totals(), (u64::from(THREADS) + 2, 300));
    assert_eq!(output.sizes(), [Some(300)]);
    let stand_ins = output.0.iter().filter(|record| match record {
        JoinedRecord::Thread { tid, .. } => *tid == STAND_IN_TID,
        _ => false,
    });
    assert_eq!(stand_ins.count(), 1);
}

#[test]
fn a_pools_objects_and_named_ranges_end_with_the_block_that_holds_them() {
    for size in [256, 1 << 20] {
        let mut join = TwinJoin::new();
        join.allocate(1, 0, size, 0);
        join.map(64, MapKind::Named);
        let object = RareEvent::PoolAllocate {
            address: Address(BASE + 128),
            size: 32,
            pool: b"sessions",
            stack: 1,
        };
        join.rare(1, object);
        for _ in 0..2 {
            join.sample(1, 0);
            join.sample(1, 128);
            join.free(1, 0);
            join.allocate(1, 0, size, 0);
        }
        let expected = [64, 32, size, size].map(Some);
        assert_eq!(join.finish().sizes(), expected);
    }
}

#[test]
fn small_blocks_end_when_their_frees_stop_being_logged() {
    let mut join = TwinJoin::new();
    join.allocate(1, 0, 100, 0);
    join.allocate(1, 8192, 4096, 1);
    join.rare(1, RareEvent::MinSizeRaised(4096));
    join.allocate(2, 512, 100, 0);
    for offset in [0, 512, 8192] {
        join.sample(1, offset);
    }

    let output = join.finish();
    assert_eq!(output.sizes(), [None, None, Some(4096)]);
    assert_eq!(output.totals(), (2, 4096));
}
