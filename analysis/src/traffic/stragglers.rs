//! Tells a *straggler*, which finishes its part of parallel work while the others wait, from a
//! thread that does serial work.
//!
//! The thread whose memory is farthest is the likeliest to straggle. If its last accesses were
//! taken for serial ones, a badly placed object would be judged mostly by its local users.

use super::access::Access;
use memprof_profile::Profile;
use memprof_trace::StackId;

/// Marks the straggling ones among accesses that are in time order, and whose serial ones are
/// marked. They have a call stack that was seen while another thread was in the same function.
pub fn mark_straggling(profile: &Profile, accesses: &mut [Access]) {
    let mut is_shared_work = vec![false; profile.stacks.stack_count()];
    for (earlier, later) in accesses.iter().zip(accesses.iter().skip(1)) {
        let are_at_once = earlier.is_parallel
            && later.is_parallel
            && earlier.sample.thread != later.sample.thread;
        if are_at_once && end_in_one_function(profile, earlier.sample.stack, later.sample.stack) {
            is_shared_work[earlier.sample.stack.index()] = true;
            is_shared_work[later.sample.stack.index()] = true;
        }
    }

    for access in accesses {
        access.is_straggling = !access.is_parallel && is_shared_work[access.sample.stack.index()];
    }
}

/// A main thread that joins in the work reaches it by other calls than the others do, so only the
/// innermost frames are compared.
fn end_in_one_function(profile: &Profile, left: StackId, right: StackId) -> bool {
    let innermost = |stack| profile.stacks.innermost_frame(stack);
    let (Some(left), Some(right)) = (innermost(left), innermost(right)) else {
        return false;
    };
    let function_of = |frame| profile.stacks.frame(frame).source.function.as_deref();
    left == right || (function_of(left).is_some() && function_of(left) == function_of(right))
}
