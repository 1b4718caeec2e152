//! Call stacks by source line, with inlined calls spelt out. Stacks that read the same are one stack.

use memprof_trace::StackId;
use memprof_trace::symbols::SourceFrame;
use rustc_hash::FxHashMap;

pub type FrameId = u32;

/// Stands as the module of the frames past a limit.
pub(super) const TRUNCATED: &str = "[deeper frames not recorded]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub source: SourceFrame,
    /// The file name of its executable or library.
    pub module: String,
    /// Only where there is no line to tell one call from another.
    pub address: Option<u64>,
}

impl Frame {
    pub fn file_name(&self) -> Option<&str> {
        self.source
            .file
            .as_deref()
            .and_then(|path| path.rsplit('/').next())
    }

    /// The function without template arguments, or else where the code is.
    pub fn function(&self) -> String {
        match (&self.source.function, self.address) {
            (Some(function), _) => super::short_function(function),
            (None, Some(address)) => format!("{}+{address:#x}", self.module),
            (None, None) => self.module.clone(),
        }
    }

    /// `function (file:line)`, or as much of that as is known.
    pub fn label(&self) -> String {
        match (self.file_name(), self.source.line, &self.source.function) {
            (Some(file), Some(line), _) => format!("{} ({file}:{line})", self.function()),
            (_, _, Some(_)) => format!("{} ({})", self.function(), self.module),
            _ => self.function(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    caller: StackId,
    frame: FrameId,
}

#[derive(Default)]
pub struct Code {
    frames: Vec<Frame>,
    frame_ids: FxHashMap<Frame, FrameId>,
    /// Stack `n` is node `n - 1`.
    nodes: Vec<Node>,
    stack_ids: FxHashMap<(StackId, FrameId), StackId>,
}

impl Code {
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as FrameId - 1
        })
    }

    pub fn deepen(&mut self, caller: StackId, frame: FrameId) -> StackId {
        *self.stack_ids.entry((caller, frame)).or_insert_with(|| {
            self.nodes.push(Node { caller, frame });
            StackId::at(self.nodes.len())
        })
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// The innermost frame, and the stack of its callers.
    pub fn split(&self, stack: StackId) -> Option<(FrameId, StackId)> {
        self.nodes
            .get(stack.index().checked_sub(1)?)
            .map(|node| (node.frame, node.caller))
    }

    /// Innermost first.
    pub fn frame_ids(&self, stack: StackId) -> impl Iterator<Item = FrameId> + Clone {
        std::iter::successors(self.split(stack), |&(_, caller)| self.split(caller))
            .map(|(frame, _)| frame)
    }

    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        self.frame_ids(stack).map(|id| self.frame(id))
    }

    /// The innermost frame that is not the standard library's, or else the innermost.
    pub fn user_frame(&self, stack: StackId) -> Option<FrameId> {
        self.frame_ids(stack)
            .find(|&id| !self.frame(id).is_library() && self.frame(id).module != TRUNCATED)
            .or(self.frame_ids(stack).next())
    }

    /// A hash of each stack that does not depend on addresses, paths or the order of discovery.
    pub(super) fn stable_hashes(&self) -> Vec<u64> {
        let of_frame = |frame: &Frame| {
            let SourceFrame { function, line, .. } = &frame.source;
            stable_hash(
                0,
                format!(
                    "{function:?} {:?} {line:?} {:?}",
                    frame.file_name(),
                    frame.address
                )
                .as_bytes(),
            )
        };
        let (frames, mut hashes) = (
            self.frames.iter().map(of_frame).collect::<Vec<_>>(),
            vec![0],
        );
        for node in &self.nodes {
            hashes.push(stable_hash(
                hashes[node.caller.index()],
                &frames[node.frame as usize].to_le_bytes(),
            ));
        }
        hashes
    }
}

/// FNV-1a, finished so that every bit counts. Object ids depend on it, so it must never change.
pub(super) fn stable_hash(seed: u64, bytes: &[u8]) -> u64 {
    let hash = bytes
        .iter()
        .fold(seed ^ 0xcbf2_9ce4_8422_2325, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
