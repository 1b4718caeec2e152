//! Collects the strings, functions and frames that the samples of a pprof file refer to by number.

use super::messages::{PprofFunction, PprofLine, PprofLocation, PprofProfile};
use crate::printable;
use memprof_profile::{FrameId, StackTable};
use rustc_hash::FxHashMap;

/// The tables of a pprof file, while it is being written.
pub struct PprofTables {
    message: PprofProfile,
    string_positions: FxHashMap<String, u64>,
    frame_locations: FxHashMap<FrameId, u64>,
}

impl PprofTables {
    /// Returns tables that have only the empty string, which pprof requires to be first.
    pub fn new() -> PprofTables {
        let mut tables = PprofTables {
            message: PprofProfile::default(),
            string_positions: FxHashMap::default(),
            frame_locations: FxHashMap::default(),
        };
        tables.string("");
        tables
    }

    /// Returns the position of a string, which is added if it is new.
    pub fn string(&mut self, text: &str) -> u64 {
        if let Some(&position) = self.string_positions.get(text) {
            return position;
        }
        let position = self.message.strings.len() as u64;
        self.message.strings.push(printable(text));
        self.string_positions.insert(text.to_owned(), position);
        position
    }

    /// Returns the id of the location for a frame, which is added if it is new.
    pub fn frame_location(&mut self, stacks: &StackTable, id: FrameId) -> u64 {
        if let Some(&location) = self.frame_locations.get(&id) {
            return location;
        }
        let frame = stacks.frame(id);
        let file = frame.source.file.as_deref();
        let location = self.add_location(&frame.function(), file, frame.source.line);
        self.frame_locations.insert(id, location);
        location
    }

    /// Adds a location with a function of its own, and returns the id that both have.
    pub fn add_location(&mut self, function: &str, file: Option<&str>, line: Option<u32>) -> u64 {
        let id = self.message.locations.len() as u64 + 1;
        let name = self.string(function);
        let file = self.string(file.unwrap_or(""));
        let function = PprofFunction { id, name, file };
        self.message.functions.push(function);

        let lines = vec![PprofLine {
            function: id,
            line: line.unwrap_or(0).into(),
        }];
        self.message.locations.push(PprofLocation { id, lines });
        id
    }

    /// Returns the part of the file that has the tables.
    pub fn into_message(self) -> PprofProfile {
        self.message
    }
}
