//! Call stacks by source line, with inlined calls spelt out. Stacks that read the same are one.
//!
//! The stacks form a tree: each is its caller's stack with one more frame. A stack's id is always
//! greater than its caller's, and id 0 is the empty stack.

use crate::frame::Frame;
use crate::hash::stable_hash;
use crate::interner::Interner;
use memprof_trace::StackId;
use memprof_trace::symbols::SourceFrame;

/// The position of a frame in a [`StackTable`].
pub type FrameId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StackNode {
    caller: StackId,
    frame: FrameId,
}

/// All the frames and call stacks of a profile.
#[derive(Default)]
pub struct StackTable {
    frames: Interner<Frame>,
    /// This says of each frame whether it is the user's own code, which is slow to work out.
    is_the_users: Vec<bool>,
    /// The stack with id `n` is at position `n - 1`.
    nodes: Interner<StackNode>,
}

impl StackTable {
    /// Returns the id of a frame, which is added if it is new.
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        let id = self.frames.position(frame);
        if id as usize == self.is_the_users.len() {
            self.is_the_users.push(self.frame(id).is_the_users());
        }
        id
    }

    /// Returns the id of the stack that is `caller` with one more frame.
    pub fn add_stack(&mut self, caller: StackId, frame: FrameId) -> StackId {
        let node = StackNode { caller, frame };
        // Most stacks come right after their callers. They are found there, and need no index.
        let position = match self.nodes.values().get(caller.index()) {
            None => self.nodes.push_unindexed(node),
            Some(next) if *next == node => caller.0,
            Some(_) => self.nodes.position(node),
        };
        StackId(position + 1)
    }

    /// Adds all of another table's stacks. Returns the id that each has here, by its id there.
    pub fn absorb(&mut self, other: &StackTable) -> Vec<StackId> {
        let mut frames = Vec::new();
        for frame in other.frames.values() {
            frames.push(self.add_frame(frame.clone()));
        }
        let mut stacks = vec![StackId::default()];
        for node in other.nodes.values() {
            let caller = stacks[node.caller.index()];
            stacks.push(self.add_stack(caller, frames[node.frame as usize]));
        }
        stacks
    }

    /// Frees the memory that only adding needs. Nothing may be added after this.
    pub fn finish(&mut self) {
        self.frames.drop_index();
        self.nodes.drop_index();
    }

    /// Gives a module another name. Call it only after [`Self::finish`].
    pub fn rename_module(&mut self, old: &str, new: &str) {
        for frame in self.frames.values_mut() {
            if frame.module == old {
                frame.module = new.to_owned();
            }
        }
    }

    /// Returns the frame that has this id.
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames.values()[id as usize]
    }

    /// Returns how many frames there are. Their ids count from 0.
    pub fn frame_count(&self) -> usize {
        self.frames.values().len()
    }

    /// Returns how many stacks there are, the empty one included. Their ids count from 0.
    pub fn stack_count(&self) -> usize {
        self.nodes.values().len() + 1
    }

    /// Returns a stack's innermost frame and the stack of its callers, unless it is empty.
    pub fn split(&self, stack: StackId) -> Option<(FrameId, StackId)> {
        let node = self.nodes.values().get(stack.index().checked_sub(1)?)?;
        Some((node.frame, node.caller))
    }

    /// Returns the id of a stack's innermost frame, unless it is empty.
    pub fn innermost_frame(&self, stack: StackId) -> Option<FrameId> {
        self.frame_ids(stack).next()
    }

    /// Returns the ids of a stack's frames, innermost first.
    pub fn frame_ids(&self, stack: StackId) -> impl Iterator<Item = FrameId> + Clone {
        let outward = std::iter::successors(self.split(stack), |&(_, caller)| self.split(caller));
        outward.map(|(frame, _)| frame)
    }

    /// Returns a stack's frames, innermost first.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        self.frame_ids(stack).map(|id| self.frame(id))
    }

    /// Returns the innermost frame that is not a standard library's, if there is one.
    pub fn own_frame(&self, stack: StackId) -> Option<FrameId> {
        self.frame_ids(stack)
            .find(|&id| self.is_the_users[id as usize])
    }

    /// Returns the innermost frame that is not a standard library's, or else the innermost of all.
    pub fn user_frame(&self, stack: StackId) -> Option<FrameId> {
        self.own_frame(stack)
            .or_else(|| self.innermost_frame(stack))
    }

    /// Returns for each stack whether any of its frames is wanted. It is empty if none is.
    pub fn having(&self, is_wanted: impl Fn(&Frame) -> bool) -> Vec<bool> {
        let wanted: Vec<bool> = self.frames.values().iter().map(is_wanted).collect();
        if !wanted.contains(&true) {
            return Vec::new();
        }
        let mut answers = vec![false];
        for node in self.nodes.values() {
            answers.push(answers[node.caller.index()] || wanted[node.frame as usize]);
        }
        answers
    }

    /// Returns a hash of each stack, by its id. The hashes do not depend on where the code was
    /// loaded or built, or on the order in which the stacks were added.
    pub fn stable_hashes(&self) -> Vec<u64> {
        let frame_hashes: Vec<u64> = self.frames.values().iter().map(frame_hash).collect();
        let mut hashes = Vec::with_capacity(self.stack_count());
        hashes.push(0);
        for node in self.nodes.values() {
            let frame = frame_hashes[node.frame as usize];
            hashes.push(stable_hash(
                hashes[node.caller.index()],
                &frame.to_le_bytes(),
            ));
        }
        hashes
    }
}

/// Objects' ids depend on this text, so it must never change.
fn frame_hash(frame: &Frame) -> u64 {
    let SourceFrame { function, line, .. } = &frame.source;
    let file = frame.file_name();
    let address = frame.address;
    let text = format!("{function:?} {file:?} {line:?} {address:?}");
    stable_hash(0, text.as_bytes())
}
