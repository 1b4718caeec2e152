//! A recording's call stacks as it numbers them: addresses in modules, with no names yet.

use memprof_trace::StackId;
use memprof_trace::joined::CodeLocation;
use rustc_hash::FxHashMap;

/// The position of a location among the distinct ones of some [`RecordedStacks`].
pub type LocationId = u32;

/// The tree of a recording's stacks. Id 0 is the empty stack.
#[derive(Default)]
pub struct RecordedStacks {
    locations: Vec<CodeLocation>,
    ids: FxHashMap<CodeLocation, LocationId>,
    /// The stack with id `n` is at position `n - 1`, as its caller and its innermost frame.
    nodes: Vec<(StackId, LocationId)>,
}

impl RecordedStacks {
    /// Takes in the recording's next stack. Locations are numbered in the order of first sight.
    #[inline]
    pub fn add(&mut self, caller: StackId, location: CodeLocation) -> LocationId {
        let known = self.ids.get(&location).copied();
        let id = known.unwrap_or_else(|| self.add_location(location));
        self.nodes.push((caller, id));
        id
    }

    #[cold]
    fn add_location(&mut self, location: CodeLocation) -> LocationId {
        let id = self.locations.len() as LocationId;
        self.locations.push(location);
        self.ids.insert(location, id);
        id
    }

    /// Returns the location that has this id.
    pub fn location(&self, id: LocationId) -> CodeLocation {
        self.locations[id as usize]
    }

    /// Returns the id of a stack's innermost location, unless it is empty or unknown.
    pub fn innermost(&self, stack: StackId) -> Option<LocationId> {
        Some(self.nodes.get(stack.index().checked_sub(1)?)?.1)
    }

    /// Returns a stack's locations, innermost first.
    pub fn locations(&self, mut stack: StackId) -> impl Iterator<Item = CodeLocation> + Clone {
        std::iter::from_fn(move || {
            let &(caller, id) = self.nodes.get(stack.index().checked_sub(1)?)?;
            // A caller always has the lower id, so only damage could make a loop of this.
            stack = if caller < stack {
                caller
            } else {
                StackId::default()
            };
            Some(self.location(id))
        })
    }
}
