//! Turns the names that linkers use into those that programmers wrote.

use cpp_demangle::{DemangleOptions, Symbol};
use std::borrow::Cow;

const MAX_NAME_CHARACTERS: usize = 1024;
/// A compiler adds one of these to the name of a part or a variant of a function.
const COMPILER_SUFFIXES: [&str; 7] = [
    ".isra",
    ".constprop",
    ".part",
    ".cold",
    ".lto_priv",
    ".llvm",
    "._omp_fn",
];

/// Returns a readable name, without a Rust hash, C++ parameters, a version or a compiler's suffix.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_version(symbol);
    let base = without_compiler_suffix(symbol);
    let mut name = as_rust(symbol)
        .or_else(|| as_cpp(base))
        .unwrap_or_else(|| base.to_owned());
    if let Some((end, _)) = name.char_indices().nth(MAX_NAME_CHARACTERS) {
        name.replace_range(end.., "...");
    }
    name
}

/// Returns a Fortran name as its source has it, and any other name as it is.
///
/// Objects' ids are made from the names that [`demangle`] gives, so this is a step of its own.
pub fn as_in_fortran(name: &str) -> Cow<'_, str> {
    if name == "__BLNK__" || name == "_BLNK__" {
        return "the blank COMMON block".into();
    }
    let by_gfortran = || name.strip_prefix("__")?.split_once("_MOD_");
    let by_intel = || name.strip_suffix('_')?.split_once("_mp_");
    let by_flang = || {
        let rest = name.strip_prefix("_QM")?;
        rest.split_once('P').or(rest.split_once('E'))
    };
    // Fortran's names are not case-sensitive, and compilers spell them in small letters.
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_lowercase())
            && !part.contains(|letter: char| letter.is_ascii_uppercase())
    };
    match by_gfortran().or_else(by_intel).or_else(by_flang) {
        Some((module, own)) if is_name(module) && is_name(own) => format!("{module}::{own}").into(),
        _ => name.into(),
    }
}

/// Turns `stdout@GLIBC_2.2.5` into `stdout`.
pub fn without_version(symbol: &str) -> &str {
    symbol.split_once('@').map_or(symbol, |(name, _)| name)
}

fn without_compiler_suffix(symbol: &str) -> &str {
    let mut end = symbol.len();
    for suffix in COMPILER_SUFFIXES {
        for (start, _) in symbol.match_indices(suffix) {
            // Go's names have dots too, and `main.partition` does not end at `.part`.
            let rest = &symbol[start + suffix.len()..];
            if rest.is_empty() || rest.starts_with('.') {
                end = end.min(start);
            }
        }
    }
    &symbol[..end]
}

fn as_rust(symbol: &str) -> Option<String> {
    // The older Rust scheme is also valid C++, but ends with a hash of 17 characters.
    if !symbol.starts_with("_R") && !symbol.contains("17h") {
        return None;
    }
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    Some(format!("{name:#}"))
}

fn as_cpp(symbol: &str) -> Option<String> {
    // Otherwise a C variable called `i` would be read as the type `int`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(symbol).ok()?.demangle(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::{as_in_fortran, demangle};

    #[test]
    fn a_fortran_modules_names_are_readable() {
        for symbol in ["__ocean_MOD_step", "ocean_mp_step_", "_QMoceanPstep"] {
            assert_eq!(as_in_fortran(symbol), "ocean::step");
        }
        for unchanged in ["count_", "__libc_MOD", "BN_mp_add_", "main"] {
            assert_eq!(as_in_fortran(unchanged), unchanged);
        }
    }

    #[test]
    fn names_are_readable() {
        assert_eq!(
            demangle("_ZNSt6vectorIdSaIdEE6resizeEm"),
            "std::vector<double, std::allocator<double> >::resize"
        );
        assert_eq!(demangle("_ZN3app4load17h0123456789abcdefE"), "app::load");
        assert_eq!(demangle("_Z4stepR4Mesh._omp_fn.0"), "step");
        assert_eq!(demangle("fill.constprop.0"), "fill");
        assert_eq!(demangle("stdout@GLIBC_2.2.5"), "stdout");
        assert_eq!(demangle("fill.part.0.cold"), "fill");
        assert_eq!(demangle("main.partition"), "main.partition");
        assert_eq!(demangle("i"), "i");
    }
}
