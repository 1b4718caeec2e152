//! Predicts where pages would lie if the kernel handed out huge pages wherever it could.
//!
//! A huge page goes, whole, to the node of the first thread that touches any part of it.

use super::access::Access;
use memprof_profile::{ObjectKind, Profile};
use memprof_trace::{Address, NodeId, ProcessId, ThreadId};
use rustc_hash::FxHashMap;

/// The setting for transparent huge pages on the machine that a prediction is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HugePageSetting {
    /// Pages have the sizes that they had in the recording.
    #[default]
    AsRecorded,
    /// All anonymous memory is in huge pages.
    Always,
    /// None is.
    Never,
}

/// The first touch that places a huge page.
#[derive(Clone, Copy)]
struct DecidingTouch {
    address: Address,
    thread: Option<ThreadId>,
    home: Option<NodeId>,
}

/// Gives all the accesses to each huge page one home. Their homes are those of small pages so far.
///
/// The order of the faults is not kept. But threads fill their parts upwards, so the one whose part
/// begins in a huge page gets there long before the one whose part ends in it. The highest address
/// therefore decides.
pub fn merge_into_huge_pages(profile: &Profile, accesses: &mut [Access]) {
    let mut touches: FxHashMap<(ProcessId, u64), DecidingTouch> = FxHashMap::default();
    for access in accesses.iter() {
        let Some(page) = huge_page_of(profile, access) else {
            continue;
        };
        let touch = DecidingTouch {
            address: access.sample.address,
            thread: access.placed_by,
            home: access.home,
        };
        let deciding = touches.entry(page).or_insert(touch);
        if touch.address > deciding.address {
            *deciding = touch;
        }
    }

    for access in accesses {
        if let Some(page) = huge_page_of(profile, access) {
            access.placed_by = touches[&page].thread;
            access.home = touches[&page].home;
            access.is_on_huge_page = true;
        }
    }
}

/// Returns `None` for the kinds of memory that the setting leaves in small pages.
fn huge_page_of(profile: &Profile, access: &Access) -> Option<(ProcessId, u64)> {
    let kind = profile.objects[access.block.object].kind;
    if matches!(
        kind,
        ObjectKind::File | ObjectKind::Stack | ObjectKind::Binary
    ) {
        return None;
    }
    Some(access.huge_page(profile))
}
