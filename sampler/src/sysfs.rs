//! The small text formats of sysfs.

use std::path::Path;

/// More than any kernel allows, so that a damaged range cannot exhaust memory.
const MAX_ID: u32 = 1 << 16;

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .trim_matches(|c: char| c == '\0' || c.is_whitespace())
            .to_owned(),
    )
}

pub fn number<T: std::str::FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// Reads `0-3,8`.
pub fn parse_list(text: &str) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse::<u32>().ok()?..=last.trim().parse::<u32>().ok()?.min(MAX_ID))
    };
    text.split(',')
        .filter_map(range)
        .flatten()
        .take(MAX_ID as usize)
        .collect()
}

pub fn list(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    text(path).map(|text| parse_list(&text))
}

/// Reads `00000001,000000ff`, whose last digit holds bits 0 to 3.
pub fn mask(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    let bits = |(position, digit): (u32, u32)| {
        (0..4)
            .filter(move |bit| digit >> bit & 1 == 1)
            .map(move |bit| position * 4 + bit)
    };
    Some(
        (0..)
            .zip(text(path)?.chars().rev().filter_map(|c| c.to_digit(16)))
            .flat_map(bits)
            .collect(),
    )
}

pub fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The numbers of the entries named `prefix` and a number, ascending.
pub fn numbered(folder: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = names(folder)
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.parse().ok())
        .collect();
    numbers.sort_unstable();
    numbers
}
