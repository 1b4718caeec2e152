//! Reads the small text formats of sysfs and `/proc`.
//!
//! Which of their files exist depends on the kernel, the hardware and the moment, so a file that
//! cannot be read or parsed gives `None`, and not an error.

use crate::logging::limited_warn;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

/// More CPUs or nodes than any kernel allows, so that a damaged range cannot exhaust memory.
const MAX_ID: u32 = 1 << 16;
const BITS_IN_A_HEX_DIGIT: u32 = 4;

/// Returns a file's text, without the white space and NULs at either end.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let path = path.as_ref();
    let bytes = std::fs::read(path)
        .inspect_err(|error| log_unless_absent(path, error))
        .ok()?;

    let text = String::from_utf8_lossy(&bytes);
    let trimmed = text.trim_matches(|c: char| c == '\0' || c.is_whitespace());
    Some(trimmed.to_owned())
}

/// Returns the number that a file holds.
pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// Returns the number that follows `label` in text such as `MemFree:  2048 kB`.
pub fn number_after<T: FromStr>(text: &str, label: &str) -> Option<T> {
    let (_, rest) = text.split_once(label)?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Returns the numbers in a list such as `0-3,8`. A part that makes no sense is left out.
pub fn parse_list(text: &str) -> Vec<u32> {
    text.split(',')
        .filter_map(parse_range)
        .flatten()
        .take(MAX_ID as usize)
        .collect()
}

/// Reads `0-3`, or a lone `8`.
fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: u32 = first.trim().parse().ok()?;
    let last: u32 = last.trim().parse().ok()?;
    Some(first..=last.min(MAX_ID))
}

/// Returns the numbers in a file that holds a list such as `0-3,8`.
pub fn list(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    Some(parse_list(&text(path)?))
}

/// Returns the bits that are set in a file such as `00000001,000000ff`, whose last digit holds bits
/// 0 to 3.
pub fn mask(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    let text = text(path)?;
    let digits = text.chars().rev().filter_map(|c| c.to_digit(16));

    let mut set_bits = Vec::new();
    for (position, digit) in digits.enumerate() {
        for bit in 0..BITS_IN_A_HEX_DIGIT {
            if digit & (1 << bit) != 0 {
                set_bits.push(position as u32 * BITS_IN_A_HEX_DIGIT + bit);
            }
        }
    }
    Some(set_bits)
}

/// Returns the names of a folder's entries, sorted. A folder that cannot be read has none.
pub fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let folder = folder.as_ref();
    let entries = match std::fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) => {
            log_unless_absent(folder, &error);
            return Vec::new();
        }
    };

    let mut names = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) => names.push(entry.file_name().to_string_lossy().into_owned()),
            Err(error) => log_unless_absent(folder, &error),
        }
    }
    names.sort();
    names
}

/// Returns the numbers of a folder's entries that are named `prefix` and a number, ascending.
pub fn numbered(folder: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = names(folder)
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.parse().ok())
        .collect();
    numbers.sort_unstable();
    numbers
}

fn log_unless_absent(path: &Path, error: &io::Error) {
    // Running out of descriptors makes a file that is there look absent.
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        limited_warn!("cannot read {}: {error}", path.display());
    } else if error.kind() != ErrorKind::NotFound {
        log::debug!("cannot read {}: {error}", path.display());
    }
}
