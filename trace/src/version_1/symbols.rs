//! Format 1's `symbols` file, frozen.
//!
//! Format 1 stores fields and variants by position alone, so their order and types must not change.
//! Each `stored_` macro defines the old type and its conversion to today's, by matching names.

use super::convert::{each, optional, stored_struct};
use super::samples::ModuleV1;
use crate::symbols::{Extent, FunctionSymbol, ModuleSymbols, SourceFrame};
use std::collections::BTreeMap;

stored_struct!(ModuleSymbolsV1 => ModuleSymbols {
    module: ModuleV1,
    code: Vec<(u64, Vec<SourceFrameV1>)> => frames_by_address,
    statics: Vec<ExtentV1> => each,
    sections: Vec<ExtentV1> => each,
    problem: Option<String>,
} without detail, types, holdings, accesses, variables, frame_variables, own_allocator,
    debug_package);

fn frames_by_address(code: Vec<(u64, Vec<SourceFrameV1>)>) -> BTreeMap<u64, Vec<SourceFrame>> {
    let code = code.into_iter();
    code.map(|(address, frames)| (address, each(frames)))
        .collect()
}

stored_struct!(SourceFrameV1 => SourceFrame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    text: Option<String>,
    code_bytes: Option<u64>,
    symbol: Option<FunctionSymbolV1> => optional,
});

stored_struct!(FunctionSymbolV1 => FunctionSymbol {
    name: String,
    start: u64,
});

stored_struct!(ExtentV1 => Extent {
    start: u64,
    size: u64,
    name: String,
    symbol: Option<String>,
});
