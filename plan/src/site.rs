//! How a plan names an allocation site: `make_table+0x12 < main+0x3c`, innermost call first. Nothing here allocates.
//!
//! A symbol and an offset survive address randomisation, and any rebuild that leaves the function's code alone.

/// With the start of a build id, it stands as the symbol for a whole module whose code has none.
pub const BUILD_PREFIX: &str = "build-";
pub const BUILD_ID_BYTES: usize = 8;
pub const SEPARATOR: &str = " < ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub symbol: &'a str,
    /// Of the return address. `None` is any call that the function makes.
    pub offset: Option<u64>,
}

/// Each call, or the text that is not one.
pub fn calls(site: &str) -> impl Iterator<Item = Result<Call<'_>, &str>> {
    site.split('<')
        .map(str::trim)
        .map(|text| call(text).ok_or(text))
}

fn call(text: &str) -> Option<Call<'_>> {
    let hex = |offset: &str| {
        let offset = offset.trim();
        u64::from_str_radix(offset.strip_prefix("0x").or(offset.strip_prefix("0X"))?, 16).ok()
    };
    let (symbol, offset) = match text.split_once('+') {
        Some((symbol, offset)) => (symbol.trim_end(), Some(hex(offset)?)),
        None => (text, None),
    };
    is_symbol(symbol).then_some(Call { symbol, offset })
}

pub fn is_symbol(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "<>+:()".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_symbols_with_optional_offsets() {
        let read: Vec<_> = calls("fill.part.0 + 0x1C<main < Mesh::Mesh < f+12 <").collect();
        let call = |symbol, offset| Ok(Call { symbol, offset });
        assert_eq!(
            read,
            [
                call("fill.part.0", Some(28)),
                call("main", None),
                Err("Mesh::Mesh"),
                Err("f+12"),
                Err("")
            ]
        );
    }
}
