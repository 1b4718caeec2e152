//! Numbers as people read them.

pub fn bytes(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0) as usize;
    let (value, unit) = (
        bytes as f64 / 1024f64.powi(power as i32),
        ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power],
    );
    if power == 0 || value >= 100.0 {
        format!("{value:.0} {unit}")
    } else {
        format!("{value:.1} {unit}")
    }
}

pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// `1 thread`, `2 threads`.
pub fn counted(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number as u64),
        if number == 1 {
            ""
        } else if noun.ends_with('s') {
            "es"
        } else {
            "s"
        }
    )
}

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        part as f64 / whole as f64
    }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 {
        "<1%".into()
    } else {
        format!("{:.0}%", share * 100.0)
    }
}

pub fn seconds(nanoseconds: u64) -> String {
    if nanoseconds < 1_000_000_000 {
        format!("{} ms", nanoseconds / 1_000_000)
    } else {
        format!("{:.1} s", nanoseconds as f64 / 1e9)
    }
}

/// Ascending numbers as `0-3,8`.
pub fn ranges(numbers: impl Iterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.collect();
    let run = |run: &[u32]| {
        if let [first, .., last] = run {
            format!("{first}-{last}")
        } else {
            run[0].to_string()
        }
    };
    numbers
        .chunk_by(|left, right| left.wrapping_add(1) == *right)
        .map(run)
        .collect::<Vec<_>>()
        .join(",")
}

/// `a, b and c`, or `a, b, c and 4 more`.
pub fn listed(items: &[String], most: usize) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [rest @ .., last] if items.len() <= most => format!("{} and {last}", rest.join(", ")),
        _ => format!(
            "{} and {} more",
            items[..most].join(", "),
            items.len() - most
        ),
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
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
        assert_eq!([0.0, 0.001, 0.5].map(percent), ["0%", "<1%", "50%"]);
        assert_eq!(ranges([0, 1, 2, 8].into_iter()), "0-2,8");
    }
}
