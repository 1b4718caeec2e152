//! Works out how misplaced pages came to be where they are.
//!
//! Each access that is not local has an explanation of its own, and the commonest one stands for
//! them all. An access's `home` is the node of its page.

use super::constraints::{Constraint, find_constraint};
use crate::counting::{Frequencies, share};
use crate::traffic::{Access, NodeView, frequencies_of, weight_of};
use crate::what_if::{Fix, Placement};
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use memprof_trace::{ProcessId, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A thread that first touched this share of the pages is named as the one that placed them.
const MAIN_TOUCHER_SHARE: f64 = 0.9;

/// How misplaced pages came to be where they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlacementOrigin {
    /// Neither their page faults nor their allocation was seen.
    Unknown,
    /// Their faults were not seen, so this thread, which allocated them, is taken to have touched
    /// them first.
    InferredFromAllocator(ThreadId),
    /// Their faults were not seen, so a prediction takes the threads that were first sampled on them
    /// to have touched them first.
    InferredFromSamples,
    /// The allocator recycled them from this object, which had placed them.
    InheritedFrom(ObjectIndex),
    /// These threads touched them first.
    FirstTouch(FirstTouchers),
    /// The threads that use them touched them first, and have changed node since.
    ThreadsMoved,
    /// The threads fill their own parts, but each huge page lies with one of those that share it.
    HugePages,
    /// They are not on the node from which they were first touched.
    NotWhereTouched,
    /// The same, and the kernel's balancer was seen to move them.
    MovedByBalancer,
    /// This left the kernel no choice.
    Constrained(Constraint),
}

/// Who touched some pages first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstTouchers {
    /// This thread touched nearly all of them.
    Mainly(ThreadId),
    /// This many threads shared the work.
    Several(usize),
}

/// The kind of a [`PlacementOrigin`], as far as it was seen and not only inferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The first touch placed the pages.
    FirstTouch,
    /// An earlier block's first touch did.
    Recycled,
    /// The first touch of another part of their huge page did.
    HugePage,
    /// The kernel's balancer did.
    Balancer,
    /// A memory policy did.
    Policy,
    /// The process's cpuset did.
    Cpuset,
    /// Whoever brought the file into memory did.
    PageCache,
    /// The node that they were wanted on had no room.
    NodeFull,
    /// It is not known what did.
    Unknown,
}

impl PlacementOrigin {
    /// Returns the kind of origin that this is.
    pub fn cause(&self) -> Cause {
        match self {
            PlacementOrigin::FirstTouch(_) | PlacementOrigin::ThreadsMoved => Cause::FirstTouch,
            PlacementOrigin::InheritedFrom(_) => Cause::Recycled,
            PlacementOrigin::HugePages => Cause::HugePage,
            PlacementOrigin::MovedByBalancer => Cause::Balancer,
            PlacementOrigin::Constrained(constraint) => match constraint {
                Constraint::PageCache => Cause::PageCache,
                Constraint::Cpuset(_) => Cause::Cpuset,
                Constraint::MappingPolicy(_) | Constraint::ThreadPolicy(_) => Cause::Policy,
                Constraint::FullNode(_) => Cause::NodeFull,
            },
            PlacementOrigin::Unknown
            | PlacementOrigin::InferredFromAllocator(_)
            | PlacementOrigin::InferredFromSamples
            | PlacementOrigin::NotWhereTouched => Cause::Unknown,
        }
    }
}

/// What one access says of how its page was placed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Explanation {
    FirstTouch,
    Recycled,
    HugePage,
    NotWhereTouched,
    FaultNotSeen,
}

/// Explains some accesses. `fixes` has that of each of their objects, and `has_owners` says that
/// each part has one user.
pub fn find_origin(
    view: &NodeView,
    accesses: &[&Access],
    fixes: &FxHashMap<ObjectIndex, &Fix>,
    has_owners: bool,
) -> PlacementOrigin {
    let profile = view.profile;
    let far = || {
        accesses
            .iter()
            .copied()
            .filter(|access| access.locality.is_non_local())
    };
    let blames_huge_pages = has_owners && is_filled_in_parallel(profile, accesses);
    let joined = if blames_huge_pages {
        joined_pages(profile, accesses)
    } else {
        FxHashSet::default()
    };
    let was_joined =
        |access: &Access| is_displaced(access) && joined.contains(&access.huge_page(profile));

    if let Some(constraint) = main_constraint(view, far(), was_joined) {
        return PlacementOrigin::Constrained(constraint);
    }

    let only_needs_pins = |fix: &&Fix| matches!(fix.placement, Placement::AsTouched);
    if has_owners && fixes.values().all(only_needs_pins) {
        return PlacementOrigin::ThreadsMoved;
    }
    let explanations = frequencies_of(far(), |access| {
        if was_joined(access) {
            return Some(Explanation::HugePage);
        }
        let fix = fixes[&access.block.object];
        Some(explain(
            profile,
            access,
            blames_huge_pages && huge_page_spans_parts(profile, access, fix),
        ))
    });

    match explanations.most_frequent() {
        None => PlacementOrigin::Unknown,
        Some(Explanation::FirstTouch) => PlacementOrigin::FirstTouch(first_touchers(far())),
        Some(Explanation::HugePage) => PlacementOrigin::HugePages,
        Some(Explanation::Recycled) => {
            let owners = frequencies_of(far(), |access| former_owner(profile, access));
            owners
                .most_frequent()
                .map_or(PlacementOrigin::Unknown, PlacementOrigin::InheritedFrom)
        }
        Some(Explanation::NotWhereTouched)
            if far().any(|access| was_moved_by_balancer(profile, access)) =>
        {
            PlacementOrigin::MovedByBalancer
        }
        Some(Explanation::NotWhereTouched) => PlacementOrigin::NotWhereTouched,
        Some(Explanation::FaultNotSeen) => inferred_origin(far()),
    }
}

/// Explains accesses whose faults were mostly not seen.
fn inferred_origin<'a>(far: impl Iterator<Item = &'a Access<'a>> + Clone) -> PlacementOrigin {
    let unseen = far
        .clone()
        .filter(|access| access.sample.first_touch.is_none());
    // Only a prediction names a toucher for such a page.
    let by_allocator = unseen.clone().filter(|access| {
        let touchers = access.placed_by.zip(access.block.allocating_thread);
        touchers.is_none_or(|(toucher, allocator)| toucher == allocator)
    });
    let all_weight = weight_of(unseen.clone());
    if (weight_of(by_allocator) as f64) < MAIN_TOUCHER_SHARE * all_weight as f64 {
        return PlacementOrigin::InferredFromSamples;
    }

    let allocators = frequencies_of(far, |access| access.block.allocating_thread);
    let allocator = allocators.most_frequent();
    allocator.map_or(
        PlacementOrigin::Unknown,
        PlacementOrigin::InferredFromAllocator,
    )
}

/// Returns the constraint that placed the pages of most of these accesses, if one did.
fn main_constraint<'a>(
    view: &NodeView,
    far: impl Iterator<Item = &'a Access<'a>> + Clone,
    was_joined: impl Fn(&Access) -> bool,
) -> Option<Constraint> {
    let constraints = frequencies_of(far.clone(), |access| {
        let has_moved = || was_joined(access) || was_moved_by_balancer(view.profile, access);
        match find_constraint(view, access)? {
            // A node that is full of cached files is common, and need not be why a page is away.
            Constraint::FullNode(_) if has_moved() => None,
            constraint => Some(constraint),
        }
    });
    if 2 * constraints.top_weight() <= weight_of(far) {
        return None;
    }
    constraints.most_frequent()
}

fn explain(profile: &Profile, access: &Access, blames_huge_page: bool) -> Explanation {
    let Some(touch) = access.sample.first_touch else {
        return Explanation::FaultNotSeen;
    };
    if access.placed_by.is_none() {
        // Without the fault's CPU, there is no telling whether it placed the page.
        return match touch.node {
            Some(_) => Explanation::NotWhereTouched,
            None => Explanation::FaultNotSeen,
        };
    }
    if former_owner(profile, access).is_some() {
        Explanation::Recycled
    } else if blames_huge_page {
        Explanation::HugePage
    } else {
        Explanation::FirstTouch
    }
}

/// Only an allocator recycles pages. A stack is announced again as it becomes known better.
fn former_owner(profile: &Profile, access: &Access) -> Option<ObjectIndex> {
    let owner = access.sample.first_touch?.inherited_from?;
    let is_stack = profile.objects[access.block.object].kind == ObjectKind::Stack;
    (!is_stack).then_some(owner as ObjectIndex)
}

/// Tells whether a page is known not to be on the node that touched it first.
fn is_displaced(access: &Access) -> bool {
    let touch_node = access.sample.first_touch.and_then(|touch| touch.node);
    touch_node.is_some() && access.home.is_some() && access.placed_by.is_none()
}

/// Returns the huge pages that the kernel made later, by joining small ones from several nodes. It
/// puts such a page on the node of one of them, so the others end up displaced.
fn joined_pages(profile: &Profile, accesses: &[&Access]) -> FxHashSet<(ProcessId, u64)> {
    let mut by_page: Vec<&Access> = accesses.to_vec();
    by_page.retain(|access| {
        access.home.is_some() && profile.setup_of(access.sample.thread).huge_pages
    });
    by_page.sort_by_key(|access| (access.huge_page(profile), access.id));

    let mut joined = FxHashSet::default();
    for of_page in
        by_page.chunk_by(|left, right| left.huge_page(profile) == right.huge_page(profile))
    {
        let Some(first_displaced) = of_page.iter().position(|access| is_displaced(access)) else {
            continue;
        };
        let home = of_page[first_displaced].home;
        let is_whole_since = of_page[first_displaced..]
            .iter()
            .all(|access| access.home == home);
        let was_touched_from_there = of_page
            .iter()
            .any(|access| access.home == home && access.placed_by.is_some());
        if is_whole_since && was_touched_from_there {
            joined.insert(of_page[0].huge_page(profile));
        }
    }
    joined
}

/// Tells whether an access is to a huge page that also holds another part, or another block.
fn huge_page_spans_parts(profile: &Profile, access: &Access, fix: &Fix) -> bool {
    let bytes = profile.page_size().huge_page_bytes();
    let start = access.sample.address.0 / bytes * bytes;
    let page = start..start.saturating_add(bytes);

    let block = access.block;
    let holds_another_block = page.start < block.start.0 || page.end - block.start.0 > block.size;
    let is_cut = matches!(&fix.placement, Placement::Mapped(map) if map.cuts_within(access, &page));
    access.is_on_huge_page && (holds_another_block || is_cut)
}

/// One thread can win the race for every huge page. So it also counts if other threads were seen
/// to run the function in which it touched them.
fn is_filled_in_parallel(profile: &Profile, accesses: &[&Access]) -> bool {
    let FirstTouchers::Mainly(toucher) = first_touchers(accesses.iter().copied()) else {
        return true;
    };
    // The parallel regions of one function have its name, and differ only in size.
    let function_of = |stack| {
        let frame = profile.stacks.frame(profile.stacks.user_frame(stack)?);
        (!frame.is_library()).then(|| (frame.function(), frame.source.code_bytes))
    };
    let touching = frequencies_of(accesses.iter().copied(), |access| {
        Some(access.sample.first_touch?.code)
    });
    let Some(filling) = touching.most_frequent().and_then(function_of) else {
        return false;
    };

    let by_others = accesses
        .iter()
        .copied()
        .filter(|access| access.sample.thread != toucher);
    let mut stacks = frequencies_of(by_others, |access| Some(access.sample.stack)).by_value();
    stacks.any(|(stack, _)| function_of(stack).as_ref() == Some(&filling))
}

fn first_touchers<'a>(accesses: impl Iterator<Item = &'a Access<'a>>) -> FirstTouchers {
    let touchers: Frequencies<ThreadId> =
        frequencies_of(accesses, |access| Some(access.sample.first_touch?.thread));
    let top_share = share(touchers.top_weight(), touchers.total_weight());
    match touchers.most_frequent() {
        Some(thread) if top_share >= MAIN_TOUCHER_SHARE => FirstTouchers::Mainly(thread),
        _ => FirstTouchers::Several(touchers.distinct()),
    }
}

fn was_moved_by_balancer(profile: &Profile, access: &Access) -> bool {
    let moves = &profile.objects[access.block.object].details().page_moves;
    profile.setup_of(access.sample.thread).numa_balancing && !moves.routes.is_empty()
}
