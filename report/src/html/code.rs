//! Stores each frame and each call stack that the page refers to once, and numbers them.

use memprof_profile::{FrameId, Profile};
use memprof_trace::StackId;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// A name on the page has at most this many characters, and then an ellipsis.
const LONGEST_NAME: usize = 300;
/// A stack's entry takes about this many bytes of JSON.
const BYTES_OF_A_STACK: usize = 12;
/// A frame takes about this many, besides its texts.
const BYTES_OF_A_FRAME: usize = 90;
/// This is the first frame. It stands for the callers of a stack for which there is no room.
const CALLERS_LEFT_OUT: &str = "[callers left out of this page]";

/// Returns the text, cut short if it is very long.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns how many bytes of the page a text takes, where each `<` is written as six.
pub fn bytes_of_text(text: &str) -> usize {
    text.len() + 5 * text.matches('<').count()
}

/// The frames and the stacks. A stack is one frame on top of its caller's stack, which is earlier.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CodeData {
    frames: Vec<FrameData>,
    /// The caller of each stack. Stack 0 is the empty one.
    callers: Vec<u32>,
    /// The innermost frame of each stack.
    stack_frames: Vec<u32>,
}

/// One line of one function.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FrameData {
    function: String,
    /// Its file and line, or its module, in brackets. It is empty if the function says all.
    place: String,
    /// The position of its source file.
    file: Option<usize>,
    line: Option<u32>,
    /// It is the program's own code, and not a library's.
    is_own: bool,
}

/// Builds a [`CodeData`] as frames and stacks are asked for.
pub struct CodeTable<'a> {
    profile: &'a Profile,
    data: CodeData,
    /// The frames, in the order in which they were asked for.
    pub frames: Vec<FrameId>,
    /// The paths of their source files, by position.
    pub paths: Vec<&'a str>,
    frame_positions: FxHashMap<FrameId, u32>,
    stack_positions: FxHashMap<StackId, u32>,
    /// The stack that stands for those of each line, once there is no room for more.
    cut_stacks: FxHashMap<Option<u32>, u32>,
    file_positions: FxHashMap<&'a str, usize>,
    /// About how many bytes of JSON all this takes.
    pub bytes: usize,
    limit: usize,
}

impl<'a> CodeTable<'a> {
    /// Returns a table that has only the empty stack, and no room for another.
    pub fn new(profile: &'a Profile) -> CodeTable<'a> {
        let left_out = FrameData {
            function: CALLERS_LEFT_OUT.to_owned(),
            ..FrameData::default()
        };
        CodeTable {
            profile,
            data: CodeData {
                frames: vec![left_out],
                callers: vec![0],
                stack_frames: vec![0],
            },
            frames: Vec::new(),
            paths: Vec::new(),
            frame_positions: FxHashMap::default(),
            stack_positions: FxHashMap::from_iter([(StackId::default(), 0)]),
            cut_stacks: FxHashMap::default(),
            file_positions: FxHashMap::default(),
            bytes: 0,
            limit: 0,
        }
    }

    /// Lets the stacks that are asked for from now on take this many bytes.
    pub fn allow(&mut self, bytes: usize) {
        self.limit = self.bytes + bytes;
    }

    /// Tells whether another whole stack may be added.
    pub fn has_room(&self) -> bool {
        self.bytes < self.limit
    }

    /// Returns the position of a frame, which is added if it is new.
    pub fn frame(&mut self, id: FrameId) -> u32 {
        if let Some(&position) = self.frame_positions.get(&id) {
            return position;
        }
        let frame = self.profile.stacks.frame(id);
        let function = frame.function();
        let label = frame.label();
        let source = &frame.source;
        let path = source.file.as_deref().filter(|_| source.line.is_some());
        let data = FrameData {
            place: shortened(label.strip_prefix(&function).unwrap_or("").trim()),
            function: shortened(&function),
            file: path.map(|path| self.file(path)),
            line: source.line,
            is_own: frame.is_the_users(),
        };
        self.bytes += BYTES_OF_A_FRAME + bytes_of_text(&data.function) + data.place.len();
        self.bytes += source.text.as_ref().map_or(0, String::len);

        let position = self.data.frames.len() as u32;
        self.data.frames.push(data);
        self.frames.push(id);
        self.frame_positions.insert(id, position);
        position
    }

    /// Returns the position of each of some frames.
    pub fn frame_list(&mut self, ids: impl IntoIterator<Item = FrameId>) -> Vec<u32> {
        ids.into_iter().map(|id| self.frame(id)).collect()
    }

    fn file(&mut self, path: &'a str) -> usize {
        *self.file_positions.entry(path).or_insert_with(|| {
            self.paths.push(path);
            self.paths.len() - 1
        })
    }

    /// Returns the position of a stack. With no room for it, only its own line is kept.
    pub fn stack(&mut self, stack: StackId) -> u32 {
        let table = &self.profile.stacks;
        if !self.has_room() && !self.stack_positions.contains_key(&stack) {
            let line = table.user_frame(stack).map(|id| self.frame(id));
            return self.cut_stack(line);
        }

        let mut missing = Vec::new();
        let mut known = stack;
        while !self.stack_positions.contains_key(&known)
            && let Some((frame, caller)) = table.split(known)
        {
            missing.push((known, frame));
            known = caller;
        }
        let mut position = self.stack_positions.get(&known).copied().unwrap_or(0);
        for (id, frame) in missing.into_iter().rev() {
            let frame = self.frame(frame);
            position = self.push_stack(position, frame);
            self.stack_positions.insert(id, position);
        }
        position
    }

    /// With no line, this is the stack that has only the mark for what is left out.
    fn cut_stack(&mut self, line: Option<u32>) -> u32 {
        if let Some(&position) = self.cut_stacks.get(&line) {
            return position;
        }
        let caller = line.map_or(0, |_| self.cut_stack(None));
        let position = self.push_stack(caller, line.unwrap_or(0));
        self.cut_stacks.insert(line, position);
        position
    }

    fn push_stack(&mut self, caller: u32, frame: u32) -> u32 {
        self.bytes += BYTES_OF_A_STACK;
        self.data.callers.push(caller);
        self.data.stack_frames.push(frame);
        self.data.callers.len() as u32 - 1
    }

    /// Returns all that was asked for.
    pub fn finish(self) -> CodeData {
        self.data
    }
}
