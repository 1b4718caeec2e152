//! How a plan names a site, which is the chain of calls that leads to an allocation.
//!
//! A site reads `make_table+0x12 < main+0x3c`, with the innermost call first. A symbol and an
//! offset survive address randomisation, and any rebuild that leaves the function's code alone. A
//! call in Python reads `model.py:12`.
//!
//! Nothing here allocates, because `libmemprof.so` calls it from inside the allocator's hooks.

/// The start of the symbol that stands for a whole module whose code has no symbols. The first
/// bytes of the module's build id follow it, in hexadecimal.
pub const BUILD_PREFIX: &str = "build-";
/// The number of bytes of the build id that follow [`BUILD_PREFIX`].
pub const BUILD_ID_BYTES: usize = 8;
/// The text that is written between a call and its caller.
pub const SEPARATOR: &str = " < ";

/// These are part of a site's own syntax, or betray a C++ or Rust name that has been demangled.
const NEVER_IN_A_SYMBOL: &str = "<>+:()";

/// One of the calls that make up a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// The symbol of the function that makes the call, or in Python the name of its file.
    pub symbol: &'a str,
    /// The offset of the return address in that function, or in Python the line. `None` means any
    /// call that it makes.
    pub offset: Option<u64>,
    /// It is a call in Python.
    pub is_interpreted: bool,
}

/// Returns the calls of a site, innermost first. A part that is not a call comes as an error that
/// holds its text.
#[inline]
pub fn calls(site: &str) -> impl Iterator<Item = Result<Call<'_>, &str>> {
    site.split('<')
        .map(str::trim)
        .map(|text| parse_call(text).ok_or(text))
}

/// Returns whether `text` could be a symbol as `nm` prints it, still mangled.
#[inline]
pub fn is_symbol(text: &str) -> bool {
    let is_forbidden =
        |c: char| c.is_whitespace() || c.is_control() || NEVER_IN_A_SYMBOL.contains(c);
    !text.is_empty() && !text.contains(is_forbidden)
}

/// Returns whether a site can name a Python file that is called so. It gives no folder.
#[inline]
pub fn is_file_name(text: &str) -> bool {
    let is_forbidden = |c: char| c.is_control() || "<>/".contains(c);
    !text.is_empty() && text == text.trim() && !text.contains(is_forbidden)
}

/// Reads `symbol`, `symbol+0x12` or `file.py:12`.
#[inline]
fn parse_call(text: &str) -> Option<Call<'_>> {
    if let Some((file, line)) = text.rsplit_once(':') {
        return is_file_name(file).then_some(Call {
            symbol: file,
            offset: Some(line.parse().ok()?),
            is_interpreted: true,
        });
    }
    let call = match text.split_once('+') {
        Some((symbol, offset)) => Call {
            symbol: symbol.trim_end(),
            offset: Some(parse_offset(offset.trim())?),
            is_interpreted: false,
        },
        None => Call {
            symbol: text,
            offset: None,
            is_interpreted: false,
        },
    };
    is_symbol(call.symbol).then_some(call)
}

#[inline]
fn parse_offset(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"))?;
    u64::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_symbols_with_optional_offsets() {
        let read: Vec<_> = calls("fill.part.0 + 0x1C<main < Mesh::Mesh < f+12 <").collect();
        let call = |symbol, offset| {
            Ok(Call {
                symbol,
                offset,
                is_interpreted: false,
            })
        };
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

    #[test]
    fn a_call_in_python_is_a_file_and_a_line() {
        let read: Vec<_> = calls("my model.py:12 < src/a.py:3 < a.py:").collect();
        let call = Call {
            symbol: "my model.py",
            offset: Some(12),
            is_interpreted: true,
        };
        assert_eq!(read, [Ok(call), Err("src/a.py:3"), Err("a.py:")]);
    }
}
