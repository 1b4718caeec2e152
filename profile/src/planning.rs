//! What a placement plan needs to know of an object: the calls that allocate it, and its size over time.

use super::Frame;
use super::raw::Raw;
use memprof_plan::site::{self, BUILD_ID_BYTES, BUILD_PREFIX};
use memprof_trace::joined::CodeLocation;
use memprof_trace::{StackId, Time};

const PERIODS: usize = 64;

/// The most bytes that were alive in each equal part of the run.
pub type Footprint = [u64; PERIODS];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub symbol: String,
    /// Of the return address.
    pub offset: u64,
}

/// Innermost first, without the system's libraries, which an upgrade would change.
pub type MachineSite = Vec<Call>;

/// A site's live bytes during one interval, and at its end.
#[derive(Clone, Copy)]
pub struct Level {
    pub time: Time,
    pub highest: u64,
    pub last: u64,
}

impl Raw {
    pub(super) fn machine_site(&self, stack: StackId) -> MachineSite {
        let node = |stack: StackId| {
            self.stacks
                .get(stack.index().checked_sub(1)?)
                .filter(|(caller, _)| *caller < stack)
        };
        std::iter::successors(node(stack), |(caller, _)| node(*caller))
            .filter_map(|(_, location)| self.call(*location))
            .collect()
    }

    fn call(&self, location: CodeLocation) -> Option<Call> {
        let CodeLocation::Module(module, address) = location else {
            return None;
        };
        let names = self.symbols.get(module.index())?;
        let in_module = Frame {
            module: names.module.path.rsplit('/').next()?.to_owned(),
            ..Frame::default()
        };
        let named = names
            .code
            .get(&address)
            .and_then(|frames| frames.last()?.symbol.clone());
        let by_build = || {
            let id: String = names
                .module
                .build_id
                .iter()
                .take(BUILD_ID_BYTES)
                .map(|byte| format!("{byte:02x}"))
                .collect();
            (!id.is_empty()).then(|| (format!("{BUILD_PREFIX}{id}"), 0))
        };
        let (symbol, start) = named
            .filter(|(symbol, _)| site::is_symbol(symbol))
            .or_else(by_build)?;
        (!in_module.is_library()).then_some(Call {
            symbol,
            offset: address.wrapping_sub(start).wrapping_add(1),
        })
    }
}

/// Adds one thread's blocks from one site, which last until `end` if they are never freed.
pub fn add_levels(footprint: &mut Footprint, levels: &[Level], end: Time, duration: Time) {
    let period = |time: Time| {
        (u128::from(time.0) * PERIODS as u128 / u128::from(duration.0.max(1)))
            .min(PERIODS as u128 - 1) as usize
    };
    let mut own = [0; PERIODS];
    for (index, level) in levels.iter().enumerate() {
        let (first, last) = (
            period(level.time),
            period(levels.get(index + 1).map_or(end, |next| next.time)),
        );
        own[first] = level.highest.max(own[first]);
        own.iter_mut()
            .take(last + 1)
            .skip(first)
            .for_each(|bytes| *bytes = level.last.max(*bytes));
    }
    footprint
        .iter_mut()
        .zip(own)
        .for_each(|(total, bytes)| *total = total.saturating_add(bytes));
}
