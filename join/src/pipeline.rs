//! Runs the join's three stages: reading the raw files, joining, and taking the result.
//!
//! With much to do, each gets a thread. The middle stage is not divided further, because it must
//! see everything in order: a block that one thread allocates is freed or sampled in another.

use crate::feed::{Portion, PortionSink};
use crate::joiner::Joiner;
use crate::replay::RecordSink;
use memprof_trace::joined::JoinedRecord;
use std::sync::mpsc;
use std::thread;

/// Output is handed over in lots of about this many records, so that it never piles up.
const RECORDS_IN_A_LOT: usize = 4 << 10;
/// A stage may be this many portions or lots ahead of the next.
const QUEUE_LENGTH: usize = 16;

fn full_lot(joiner: &mut Joiner) -> Option<Vec<JoinedRecord>> {
    (joiner.output_length() >= RECORDS_IN_A_LOT).then(|| joiner.take_output())
}

/// Joins what `read` passes on, on this thread alone. Some output may be left in the joiner.
pub fn run_in_turn<T>(
    joiner: &mut Joiner,
    sink: &mut RecordSink,
    read: impl FnOnce(&mut PortionSink) -> T,
) -> T {
    read(&mut |portion| {
        let slice = portion.join(joiner);
        if let Some(lot) = full_lot(joiner) {
            sink(lot);
        }
        slice
    })
}

/// Does the same, while `read` and the joiner each have a thread of their own.
pub fn run_in_parallel<T: Send>(
    joiner: &mut Joiner,
    sink: &mut RecordSink,
    read: impl FnOnce(&mut PortionSink) -> T + Send,
) -> T {
    let (portion_sender, portions) = mpsc::sync_channel::<Portion>(QUEUE_LENGTH);
    let (slice_sender, spent_slices) = mpsc::channel();
    let (lot_sender, lots) = mpsc::sync_channel(QUEUE_LENGTH);

    // Sending fails only to a stage that has ended. If that was by a panic, the scope passes it on.
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            read(&mut |portion| {
                _ = portion_sender.send(portion);
                spent_slices.try_recv().unwrap_or_default()
            })
        });
        scope.spawn(move || {
            for portion in portions {
                _ = slice_sender.send(portion.join(joiner));
                if let Some(lot) = full_lot(joiner) {
                    _ = lot_sender.send(lot);
                }
            }
        });
        for lot in lots {
            sink(lot);
        }
        reader
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
