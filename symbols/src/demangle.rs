use cpp_demangle::{DemangleOptions, Symbol};

const MAX_NAME_BYTES: usize = 1024;

/// A readable name, without a Rust hash, C++ parameters, a symbol version or a compiler's `.isra.0`.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    // The older Rust scheme is also valid C++, and ends with a hash.
    let rust = rustc_demangle::try_demangle(symbol)
        .ok()
        .filter(|_| symbol.starts_with("_R") || symbol.contains("17h"));
    let suffixes = [
        ".isra",
        ".constprop",
        ".part",
        ".cold",
        ".lto_priv",
        ".llvm",
        "._omp_fn",
    ];
    let base = suffixes
        .iter()
        .filter_map(|suffix| symbol.find(suffix))
        .min()
        .map_or(symbol, |end| &symbol[..end]);
    let cpp = || {
        Symbol::new(base)
            .ok()?
            .demangle(&DemangleOptions::new().no_params().no_return_type())
            .ok()
    };
    let mut name = rust
        .map(|name| format!("{name:#}"))
        .or_else(|| base.starts_with("_Z").then(cpp)?)
        .unwrap_or_else(|| base.to_owned());
    if let Some((end, _)) = name.char_indices().nth(MAX_NAME_BYTES) {
        name.replace_range(end.., "...");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::demangle;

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
        assert_eq!(demangle("i"), "i");
    }
}
