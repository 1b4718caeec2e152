//! Reads the values of flags and environment variables. Each error says what to give instead.

use memprof_trace::Time;
use std::ops::RangeInclusive;
use std::time::Duration;

const FREQUENCIES: RangeInclusive<u32> = 1..=100_000;
const SHORTEST_DURATION: Duration = Duration::from_millis(1);
/// This is over a century, and can still be added to a reading of the clock.
const LONGEST_DURATION: Duration = Duration::from_nanos(1 << 62);

/// Reads a number of samples a second.
pub fn frequency(text: &str) -> Result<u32, String> {
    match text.trim().parse() {
        Ok(hertz) if FREQUENCIES.contains(&hertz) => Ok(hertz),
        _ => Err("give a whole number from 1 to 100000".into()),
    }
}

/// Reads a latency in CPU cycles.
pub fn cycles(text: &str) -> Result<u16, String> {
    text.trim()
        .parse()
        .map_err(|_| "give a whole number of cycles up to 65535".into())
}

/// Reads any usual way of saying yes or no.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("give 0 or 1".into()),
    }
}

/// Reads a size, such as `4k`, as a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    memprof_settings::parse_size(text).ok_or("give a size such as 4096, 4k or 1MiB".into())
}

/// Reads a time such as `200ms`. A number with no unit is in seconds.
pub fn time(text: &str) -> Result<Time, String> {
    parse_time(text.trim()).ok_or("give a time such as 1.5s, 200ms or 2min".into())
}

/// Reads a time that is long enough to wait for.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = Duration::from_nanos(time(text)?.0);
    if duration < SHORTEST_DURATION {
        return Err("give at least 1ms".into());
    }
    Ok(duration.min(LONGEST_DURATION))
}

fn parse_time(text: &str) -> Option<Time> {
    let number_end = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (number, unit) = text.split_at(number_end);

    let unit_ns = match unit {
        "us" => 1e3,
        "ms" => 1e6,
        "" | "s" => 1e9,
        "m" | "min" => 60e9,
        "h" => 3600e9,
        _ => return None,
    };
    let number: f64 = number.trim().parse().ok()?;
    if number < 0.0 {
        return None;
    }
    Some(Time((number * unit_ns) as u64))
}
