//! Turns what the user asked to watch, a symbol or an address, into bytes of a running process that
//! a debug register can cover: 1, 2, 4 or 8 of them, aligned to their number.

use crate::output::tell;
use anyhow::{Result, bail, ensure};
use memprof_sampler::{code, procfs};
use memprof_trace::{Address, Pid};

const MOST_BYTES: u64 = 8;

/// The bytes that one debug register is to watch.
pub struct NamedWatchpoint {
    /// What the user called them.
    pub name: String,
    /// The address of the first.
    pub address: Address,
    /// The number of them.
    pub bytes: u64,
}

/// A variable, or a part of one, in the process's memory.
#[derive(Clone, Copy)]
struct WatchedExtent {
    address: u64,
    size: u64,
}

impl NamedWatchpoint {
    /// Finds `target` in process `pid`. With no `length`, as many bytes are watched as can be.
    pub fn resolve(pid: Pid, target: &str, length: Option<u64>) -> Result<NamedWatchpoint> {
        let WatchedExtent { address, size } = match parse_number(target) {
            Some(address) => WatchedExtent {
                address,
                size: MOST_BYTES,
            },
            None => find_symbol(pid, target)?,
        };
        ensure!(
            procfs::mappings(pid)
                .iter()
                .any(|mapping| mapping.range.contains(&address)),
            "process {pid} has nothing mapped at {address:#x}; check the address"
        );

        let bytes = length.unwrap_or(widest_watch(address, size));
        ensure!(
            address.is_multiple_of(bytes),
            "{address:#x} is not a multiple of {bytes}, as the hardware requires; lower --length"
        );
        if size > bytes && length.is_none() {
            tell(format!(
                "a watchpoint covers up to 8 aligned bytes, so only the first {bytes} of {target} \
                 are watched; add +OFFSET for others"
            ));
        }

        Ok(NamedWatchpoint {
            name: target.to_owned(),
            address: Address(address),
            bytes,
        })
    }
}

/// Returns the largest power of two that the hardware, the size and the alignment all allow.
fn widest_watch(address: u64, size: u64) -> u64 {
    let power_for_size = size.clamp(1, MOST_BYTES).ilog2();
    let power_for_alignment = address.trailing_zeros();
    1 << power_for_size.min(power_for_alignment)
}

/// Reads a decimal number, or a hexadecimal one that starts with `0x`.
fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Finds `SYMBOL` or `SYMBOL+OFFSET`.
fn find_symbol(pid: Pid, target: &str) -> Result<WatchedExtent> {
    let (name, offset) = split_offset(target).unwrap_or((target, 0));
    let variable = find_variable(pid, name)?;
    ensure!(
        offset < variable.size,
        "{name} has only {} bytes; give a smaller offset",
        variable.size
    );

    if offset == 0 {
        return Ok(variable);
    }
    // Someone who gives an offset means one field, and not all the rest of the variable.
    Ok(WatchedExtent {
        address: variable.address + offset,
        size: MOST_BYTES.min(variable.size - offset),
    })
}

fn split_offset(target: &str) -> Option<(&str, u64)> {
    let (name, offset) = target.rsplit_once('+')?;
    Some((name.trim(), parse_number(offset)?))
}

/// Finds a variable in the first of the process's modules that has any of that name.
fn find_variable(pid: Pid, name: &str) -> Result<WatchedExtent> {
    for loaded in code::modules(pid) {
        let mut found = Vec::new();
        for variable in memprof_symbols::find_variables(&loaded.module, pid, name) {
            found.push(WatchedExtent {
                address: loaded.bias.wrapping_add(variable.start),
                size: variable.size,
            });
        }

        match found[..] {
            [] => {}
            [only] => return Ok(only),
            _ => bail!(
                "several variables are called {name}; give one of {}",
                addresses(&found)
            ),
        }
    }
    bail!("process {pid} has no variable called {name}; if its binary is stripped, give an address")
}

fn addresses(variables: &[WatchedExtent]) -> String {
    let addresses: Vec<String> = variables
        .iter()
        .map(|variable| format!("{:#x}", variable.address))
        .collect();
    addresses.join(", ")
}
