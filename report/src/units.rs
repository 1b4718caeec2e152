//! Formats numbers and lists as people read them.

pub use memprof_analysis::counting::share;

const BYTE_UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const NANOSECONDS_IN_A_MILLISECOND: u64 = 1_000_000;
const NANOSECONDS_IN_A_SECOND: u64 = 1_000_000_000;
/// A smaller share would be rounded to 0%.
const HALF_A_PERCENT: f64 = 0.005;

/// Returns a size in the largest unit that it fills, such as `1.5 KiB` or `512 MiB`.
pub fn bytes(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = BYTE_UNITS[power as usize];
    let value = bytes as f64 / 1024u64.pow(power) as f64;

    if power == 0 || value >= 100.0 {
        format!("{value:.0} {unit}")
    } else {
        format!("{value:.1} {unit}")
    }
}

/// Returns a number with commas between its thousands, such as `1,002,003`.
pub fn count(number: u64) -> String {
    if number < 1000 {
        return number.to_string();
    }
    format!("{},{:03}", count(number / 1000), number % 1000)
}

/// Returns a number and a noun that agrees with it, such as `1 thread` or `2 processes`.
pub fn counted(number: usize, noun: &str) -> String {
    let ending = if number == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{ending}", count(number as u64))
}

/// Returns a share from 0 to 1 as a whole percentage. Only a share of nothing reads `0%`.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share <= HALF_A_PERCENT {
        "<1%".into()
    } else {
        format!("{:.0}%", share * 100.0)
    }
}

/// Returns a duration such as `1.5 s`, or such as `200 ms` if it is under a second.
pub fn seconds(nanoseconds: u64) -> String {
    if nanoseconds < NANOSECONDS_IN_A_SECOND {
        return format!("{} ms", nanoseconds / NANOSECONDS_IN_A_MILLISECOND);
    }
    let seconds = nanoseconds as f64 / NANOSECONDS_IN_A_SECOND as f64;
    format!("{seconds:.1} s")
}

/// Returns ascending numbers as the kernel lists CPUs, such as `0-3,8`.
pub fn ranges(numbers: impl Iterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.collect();

    let mut ranges = Vec::new();
    for consecutive in numbers.chunk_by(|left, right| left.wrapping_add(1) == *right) {
        if let [first, .., last] = consecutive {
            ranges.push(format!("{first}-{last}"));
        } else {
            ranges.push(consecutive[0].to_string());
        }
    }
    ranges.join(",")
}

/// Returns `a, b and c`, or `a, b, c and 4 more` if there are more than `most` items.
pub fn listed(items: &[String], most: usize) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [rest @ .., last] if items.len() <= most => format!("{} and {last}", rest.join(", ")),
        _ => {
            let (shown, left_out) = items.split_at(most);
            format!("{} and {} more", shown.join(", "), left_out.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [0, 1023, 1536, 512 << 20].map(bytes),
            ["0 B", "1023 B", "1.5 KiB", "512 MiB"]
        );
        assert_eq!(bytes(u64::MAX), "16.0 EiB");
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
        assert_eq!(
            [0.0, 0.001, 0.005, 0.5].map(percent),
            ["0%", "<1%", "<1%", "50%"]
        );
        assert_eq!(ranges([0, 1, 2, 8].into_iter()), "0-2,8");
    }
}
