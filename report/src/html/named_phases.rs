//! Numbers the phases that the program named. A name that is given again means the same phase.

use memprof_profile::Phase;
use memprof_trace::Time;
use rustc_hash::FxHashMap;

/// The page offers this many names to choose from.
const MOST_NAMES: usize = 500;

/// The stretches of a run that have names.
pub struct NamedPhases<'a> {
    stretches: &'a [Phase],
    /// Each name once, in order of first use.
    names: Vec<&'a str>,
    /// The position in `names` of each stretch's.
    positions: Vec<usize>,
}

impl<'a> NamedPhases<'a> {
    /// `stretches` are in time order.
    pub fn new(stretches: &'a [Phase]) -> NamedPhases<'a> {
        let mut names = Vec::new();
        let mut positions = Vec::new();
        let mut by_name = FxHashMap::default();
        for stretch in stretches {
            positions.push(*by_name.entry(&stretch.name).or_insert_with(|| {
                names.push(stretch.name.as_str());
                names.len() - 1
            }));
        }
        NamedPhases {
            stretches,
            names,
            positions,
        }
    }

    /// Returns the names that the page offers.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.names.iter().copied().take(MOST_NAMES)
    }

    /// Returns how many different names there are.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// Returns the position of the name that held at a time, if one had been given.
    pub fn at(&self, time: Time) -> Option<usize> {
        let begun = self
            .stretches
            .partition_point(|stretch| stretch.start <= time);
        Some(self.positions[begun.checked_sub(1)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_in_the_phase_of_its_very_nanosecond() {
        let stretch = |start, name: &str| Phase {
            start: Time(start),
            name: name.into(),
        };
        let stretches = [
            stretch(10, "exchange"),
            stretch(11, "compute"),
            stretch(90, "exchange"),
        ];
        let phases = NamedPhases::new(&stretches);
        assert_eq!(Vec::from_iter(phases.names()), ["exchange", "compute"]);
        let found = [9, 10, 11, 89, 90].map(|time| phases.at(Time(time)));
        assert_eq!(found, [None, Some(0), Some(1), Some(1), Some(0)]);
    }
}
