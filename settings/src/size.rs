//! Reads sizes in bytes as people write them.

/// The first letter of each unit. Each unit is 1,024 times the one before it.
const UNIT_LETTERS: &[u8] = b"bkmgt";

/// Reads `4096`, `4k`, `1MiB` or `1.5 gb` as a number of bytes. Every unit is a power of 1,024.
///
/// Returns `None` for any other text, and for a size that does not fit in 64 bits.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let number_end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, unit) = text.split_at(number_end);

    let unit_bytes = parse_unit(unit.trim_start())?;
    let bytes = number.parse::<f64>().ok()? * unit_bytes as f64;

    // A bare `1.5` most likely lacks its unit.
    let splits_a_byte = unit_bytes == 1 && bytes.fract() != 0.0;
    if splits_a_byte || bytes >= u64::MAX as f64 {
        return None;
    }
    Some(bytes as u64)
}

/// Returns the bytes in a unit such as `k`, `kB` or `KiB`. No unit at all means bytes.
fn parse_unit(unit: &str) -> Option<u64> {
    let Some((first, rest)) = unit.as_bytes().split_first() else {
        return Some(1);
    };
    let power = UNIT_LETTERS
        .iter()
        .position(|letter| letter.eq_ignore_ascii_case(first))?;

    let ends_in_bytes = rest.eq_ignore_ascii_case(b"b") || rest.eq_ignore_ascii_case(b"ib");
    if rest.is_empty() || (power > 0 && ends_in_bytes) {
        Some(1 << (10 * power))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_in_every_usual_spelling() {
        for (text, bytes) in [
            ("4096", 4096),
            ("4k", 4096),
            ("1MiB", 1 << 20),
            (" 1.5 gb ", 3 << 29),
            ("7B", 7),
        ] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
    }

    #[test]
    fn other_text_is_not_a_size() {
        for text in [
            "",
            "k",
            "-1",
            "4x",
            "4kk",
            "1.5",
            "1,024",
            "4bb",
            "99999999999t",
        ] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
