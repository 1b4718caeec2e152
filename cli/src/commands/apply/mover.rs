//! Counts where a rule's pages lie, and moves those that are elsewhere.
//!
//! It moves one huge page's worth at a time. The program waits for a page only while that page is
//! being copied, and stopping between two steps leaves nothing half done.

use super::blocks::{Block, RuleWork};
use super::layout::BlockLayout;
use crate::{machine, refusals};
use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use memprof_plan::RuleSubject;
use memprof_sampler::pagemap::{PageMap, SeenPages};
use memprof_sampler::sys::memory::{self, SharedPages};
use memprof_sampler::sys::process::was_interrupted;
use memprof_sampler::{procfs, sys};
use memprof_trace::machine::PageSize;
use memprof_trace::topology::Topology;
use memprof_trace::{Address, NodeId, Pid};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// Nothing is moved to a node that has less than one part in this many to spare.
const SPARE_PARTS_OF_A_NODE: u64 = 16;

/// Where the pages that a rule is for lie.
#[derive(Clone, Copy, Default)]
pub struct PageCounts {
    pub resident_bytes: u64,
    /// These are where the rule wants them.
    pub in_place_bytes: u64,
}

/// What became of the pages that a rule is for.
#[derive(Default)]
pub struct MoveResult {
    /// Where they lie once every rule has run, unless the command was interrupted.
    pub after: Option<PageCounts>,
    pub moved_bytes: u64,
    /// The bytes that did not move, by why not.
    pub left: BTreeMap<StayReason, u64>,
    /// Why the rest of them could not even be looked at, if that is so.
    pub failure: Option<String>,
}

/// Why a page did not move.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum StayReason {
    /// Another process has it too.
    Shared,
    /// This node has no room for it.
    NoRoom(NodeId),
    /// The kernel could not let go of it.
    Busy,
    /// The kernel refused the call, for this reason.
    Refused(String),
}

/// What became of one page that was to move.
#[derive(Clone)]
enum PageFate {
    Moved,
    Stayed(StayReason),
    /// It has been freed or swapped out, or its process has ended.
    Gone,
}

/// The pages of one huge page's worth of addresses.
struct Step {
    pid: Pid,
    resident_pages: usize,
    /// These are the ones that are elsewhere, by the node that they belong on.
    strays: BTreeMap<NodeId, Vec<Address>>,
}

/// Moves pages no faster than some rate.
pub struct Mover {
    topology: Topology,
    page_size: PageSize,
    bytes_each_second: u64,
    /// The next step may begin then.
    next_step: Instant,
}

impl Mover {
    pub fn new(bytes_each_second: u64) -> Mover {
        Mover {
            topology: machine::topology(),
            page_size: sys::page_size(),
            bytes_each_second,
            next_step: Instant::now(),
        }
    }

    /// Counts a rule's pages, and moves none.
    pub fn count(&self, work: &RuleWork) -> Result<PageCounts> {
        let mut counts = PageCounts::default();
        for_each_step(&self.topology, work, |step| {
            let strays: usize = step.strays.values().map(Vec::len).sum();
            counts.resident_bytes += self.bytes_of(step.resident_pages);
            counts.in_place_bytes += self.bytes_of(step.resident_pages - strays);
        })
        .map_err(|error| {
            anyhow!(
                "cannot ask where the pages are: {}",
                refusals::of_moving(&error)
            )
        })?;
        Ok(counts)
    }

    /// Carries out each rule in turn. `counts` are those of their pages beforehand.
    pub fn move_all(&mut self, work: &[RuleWork], counts: &[PageCounts]) -> Vec<MoveResult> {
        let to_move = counts
            .iter()
            .map(|counts| counts.resident_bytes - counts.in_place_bytes);
        let style =
            ProgressStyle::with_template("moving {wide_bar} {bytes} of {total_bytes}, {eta} left");
        let progress =
            ProgressBar::new(to_move.sum()).with_style(style.expect("the template is valid"));

        let mut results: Vec<MoveResult> = work
            .iter()
            .map(|rule| self.carry_out(rule, &progress))
            .collect();
        progress.finish_and_clear();

        // A huge page takes its neighbours along, so only a new count tells what is in place.
        for (result, rule) in results.iter_mut().zip(work) {
            result.after = self.count(rule).ok().filter(|_| !was_interrupted());
        }
        results
    }

    fn carry_out(&mut self, work: &RuleWork, progress: &ProgressBar) -> MoveResult {
        // Other rules must leave alone what a process shares with others, such as the C library.
        let is_for_shared = matches!(work.located.rule.subject, RuleSubject::Mappings { .. });
        let mut shared = if is_for_shared {
            SharedPages::Move
        } else {
            SharedPages::Leave
        };

        let mut result = MoveResult::default();
        let topology = self.topology.clone();
        let walk = for_each_step(&topology, work, |step| {
            for (&node, pages) in &step.strays {
                for fate in self.move_to(step.pid, node, pages, &mut shared) {
                    match fate {
                        PageFate::Moved => result.moved_bytes += self.bytes_of(1),
                        PageFate::Stayed(reason) => {
                            *result.left.entry(reason).or_default() += self.bytes_of(1);
                        }
                        PageFate::Gone => {}
                    }
                }
                progress.inc(self.bytes_of(pages.len()));
            }
        });
        result.failure = walk.err().as_ref().map(refusals::of_moving);
        result
    }

    /// Returns the fate of each page.
    fn move_to(
        &mut self,
        pid: Pid,
        node: NodeId,
        pages: &[Address],
        shared: &mut SharedPages,
    ) -> Vec<PageFate> {
        if !self.has_room(node) {
            return vec![PageFate::Stayed(StayReason::NoRoom(node)); pages.len()];
        }

        std::thread::sleep(self.next_step.saturating_duration_since(Instant::now()));
        let seconds = self.bytes_of(pages.len()) as f64 / self.bytes_each_second as f64;
        self.next_step = Instant::now() + Duration::from_secs_f64(seconds);

        let mut attempt = memory::move_pages(pid, pages, node, *shared);
        // Moving other processes' pages needs a privilege. Without it, the rest can still move.
        if *shared == SharedPages::Move
            && attempt
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        {
            *shared = SharedPages::Leave;
            attempt = memory::move_pages(pid, pages, node, *shared);
        }

        // A huge page moves at its first small page, and the kernel then reports errors for the
        // rest.
        let nodes = memory::page_nodes(pid.0, pages).unwrap_or_default();
        let fate_of = |(index, now): (usize, Option<NodeId>)| match (now, &attempt) {
            (None, _) => PageFate::Gone,
            (Some(now), _) if now == node => PageFate::Moved,
            (_, Ok(errors)) => PageFate::Stayed(reason_of(errors[index].as_ref(), node)),
            (_, Err(error)) if error.kind() == ErrorKind::OutOfMemory => {
                PageFate::Stayed(StayReason::NoRoom(node))
            }
            (_, Err(error)) => PageFate::Stayed(StayReason::Refused(refusals::of_moving(error))),
        };
        nodes.into_iter().enumerate().map(fate_of).collect()
    }

    /// Filling a node would make the kernel evict other programs' memory.
    fn has_room(&self, node: NodeId) -> bool {
        let memory_bytes = self.topology.node(node).and_then(|node| node.memory_bytes);
        let least_bytes = memory_bytes.unwrap_or(0) / SPARE_PARTS_OF_A_NODE;
        procfs::available_bytes(node).is_none_or(|bytes| bytes > least_bytes)
    }

    fn bytes_of(&self, pages: usize) -> u64 {
        pages as u64 * self.page_size.bytes()
    }
}

fn reason_of(error: Option<&io::Error>, node: NodeId) -> StayReason {
    match error.map(io::Error::kind) {
        Some(ErrorKind::PermissionDenied) => StayReason::Shared,
        Some(ErrorKind::OutOfMemory) => StayReason::NoRoom(node),
        _ => StayReason::Busy,
    }
}

/// Shows `visit` all of a rule's pages, until the command is interrupted. One that several
/// processes have is shown once.
fn for_each_step(
    topology: &Topology,
    work: &RuleWork,
    mut visit: impl FnMut(Step),
) -> io::Result<()> {
    let mut seen = SeenPages::default();
    for (number, block) in work.blocks.iter().enumerate() {
        let layout = BlockLayout::new(
            &work.located.rule,
            block.pages.clone(),
            number,
            sys::page_size(),
        )
        .with_pages_of(block.reserved_page_bytes);
        let walk = walk_block(topology, block, &layout, &mut seen, &mut visit);
        // A service's workers come and go.
        if walk.is_err() && !procfs::is_gone(block.pid) {
            return walk;
        }
    }
    Ok(())
}

fn walk_block(
    topology: &Topology,
    block: &Block,
    layout: &BlockLayout,
    seen: &mut SeenPages,
    visit: &mut impl FnMut(Step),
) -> io::Result<()> {
    let huge_bytes = sys::page_size().huge_page_bytes();
    let step_bytes = huge_bytes.max(block.reserved_page_bytes);
    let pagemap = PageMap::open(block.pid)?;
    for (piece, mapping) in &block.pieces {
        let mut start = piece.start.max(layout.pages.start);
        let end = piece.end.min(layout.pages.end);
        while start < end && !was_interrupted() {
            let step_end = (start + 1)
                .checked_next_multiple_of(step_bytes)
                .map_or(end, |next| next.min(end));
            let pages = pagemap.unseen_pages(mapping, start..step_end, seen);
            start = step_end;
            if pages.is_empty() {
                continue;
            }

            let mut step = Step {
                pid: block.pid,
                resident_pages: 0,
                strays: BTreeMap::new(),
            };
            for (&page, node) in pages.iter().zip(memory::page_nodes(block.pid.0, &pages)?) {
                let Some(current) = node else { continue };
                let wanted = layout.node_for(page.0, mapping, current, topology);
                step.resident_pages += 1;
                if wanted != current {
                    step.strays.entry(wanted).or_default().push(page);
                }
            }
            visit(step);
        }
    }
    Ok(())
}
