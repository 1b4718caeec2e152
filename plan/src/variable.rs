//! How a plan names a static variable: by its symbol, and perhaps some of that symbol's bytes.
//!
//! The arrays of a Fortran COMMON block have one symbol between them, so one of those reads
//! `grid_[8000..16000]`.
//!
//! Nothing here allocates, because `libmemprof.so` calls it.

use crate::site;
use std::ops::Range;

/// A variable, as a rule names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedVariable<'a> {
    /// Its symbol, still mangled.
    pub symbol: &'a str,
    from: u64,
    to: u64,
}

impl NamedVariable<'_> {
    /// Reads `symbol` or `symbol[from..to]`.
    #[inline]
    pub fn parse(text: &str) -> Option<NamedVariable<'_>> {
        let mut variable = NamedVariable {
            symbol: text,
            from: 0,
            to: u64::MAX,
        };
        if let Some((symbol, bytes)) = text.strip_suffix(']').and_then(|rest| rest.split_once('['))
            && let Some((from, to)) = bytes.split_once("..")
        {
            variable.symbol = symbol;
            variable.from = from.parse().ok()?;
            variable.to = to.parse().ok()?;
        }
        (site::is_symbol(variable.symbol) && variable.from < variable.to).then_some(variable)
    }

    /// Returns its addresses, given those of its whole symbol.
    #[inline]
    pub fn within(self, whole: Range<u64>) -> Range<u64> {
        let at = |offset: u64| whole.start.saturating_add(offset).min(whole.end);
        at(self.from)..at(self.to)
    }
}

/// Returns the name of some bytes of a symbol.
pub fn name_of_part(symbol: &str, bytes: &Range<u64>) -> String {
    format!("{symbol}[{}..{}]", bytes.start, bytes.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_never_reaches_beyond_its_symbol() {
        let within = |text: &str| Some(NamedVariable::parse(text)?.within(1000..1100));
        assert_eq!(within("grid_"), Some(1000..1100));
        assert_eq!(within(&name_of_part("grid_", &(8..40))), Some(1008..1040));
        assert_eq!(within("grid_[80..400]"), Some(1080..1100));
        for faulty in ["grid_[40..8]", "grid_[..8]", "[0..8]"] {
            assert_eq!(within(faulty), None);
        }
    }
}
