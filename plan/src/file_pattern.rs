//! How a rule names files: by a path or by a file name, in which one `*` stands for any text.

/// Tells whether a file's path matches a pattern. One with no `/` is matched against the path's
/// last part. It neither allocates nor panics, so the library's hooks may call it.
#[inline]
pub fn matches(pattern: &str, path: &[u8]) -> bool {
    let pattern = pattern.as_bytes();
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    let text = if pattern.contains(&b'/') {
        path
    } else {
        path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
    };

    let mut parts = pattern.splitn(2, |&byte| byte == b'*');
    let rest = text.strip_prefix(parts.next().unwrap_or_default());
    match parts.next() {
        Some(ending) => rest.is_some_and(|rest| rest.ends_with(ending)),
        None => rest.is_some_and(<[u8]>::is_empty),
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_is_a_path_or_a_file_name_with_one_star() {
        assert!(matches("/data/model.gguf", b"/data/model.gguf"));
        assert!(matches("model.gguf", b"/data/model.gguf (deleted)"));
        assert!(matches("*.gguf", b"/data/model.gguf"));
        assert!(matches("/dev/shm/*", b"/dev/shm/psm_1a2b"));
        assert!(!matches("model", b"/data/model.gguf"));
        assert!(!matches("/model.gguf", b"/data/model.gguf"));
        assert!(!matches("ab*ba", b"/aba"));
    }
}
