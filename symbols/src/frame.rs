//! One frame of a call stack, once it has been looked up, and how it is shown.

use memprof_trace::sample::file_name;
use memprof_trace::symbols::SourceFrame;

/// This stands as the module of the frames beyond the deepest that is recorded.
const TRUNCATED: &str = "[deeper frames not recorded]";

/// The system's libraries are known by how their file names start.
const SYSTEM_LIBRARIES: [&str; 9] = [
    "libc.so",
    "libc-",
    "libstdc++",
    "libc++",
    "ld-linux",
    "libgcc_s",
    "libpthread",
    "libnuma",
    "libgomp",
];
/// Library code that is compiled into a program is known by a part of its source file's path.
const LIBRARY_PATH_PARTS: [&str; 6] = [
    "/memprof.h",
    "/usr/include/",
    "/include/c++/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
];
/// Without debug information, it is known by how its functions' names start.
const LIBRARY_PREFIXES: [&str; 10] = [
    "std::",
    "__gnu_cxx::",
    "operator new",
    "alloc::",
    "core::",
    "hashbrown::",
    "__rust",
    "__rdl_",
    "__rg_",
    "__libc_",
];

/// One call, inlined or not, in a call stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Its function and line, as far as they are known.
    pub source: SourceFrame,
    /// The file name of its executable or library.
    pub module: String,
    /// Its address in that file. It is given only where no line tells one call from another.
    pub address: Option<u64>,
}

impl Frame {
    /// Returns the frame that stands for code in no file, such as a JIT compiler's.
    pub fn generated() -> Frame {
        Frame::unnamed("[generated code]")
    }

    /// Returns the frame that stands for those beyond the deepest that is recorded.
    pub fn truncated() -> Frame {
        Frame::unnamed(TRUNCATED)
    }

    fn unnamed(module: &str) -> Frame {
        Frame {
            module: module.to_owned(),
            ..Frame::default()
        }
    }

    /// Returns the name of its source file, without the folder.
    pub fn file_name(&self) -> Option<&str> {
        self.source.file.as_deref().map(file_name)
    }

    /// Returns its function without template arguments, or else where the code is.
    pub fn function(&self) -> String {
        match (&self.source.function, self.address) {
            (Some(function), _) => short_function(function),
            (None, Some(address)) => format!("{}+{address:#x}", self.module),
            (None, None) => self.module.clone(),
        }
    }

    /// Returns `function (file:line)`, or as much of that as is known.
    pub fn label(&self) -> String {
        let function = self.function();
        if let Some(file) = self.file_name()
            && let Some(line) = self.source.line
        {
            return format!("{function} ({file}:{line})");
        }
        if self.source.function.is_some() {
            return format!("{function} ({})", self.module);
        }
        function
    }

    /// Tells whether it is code of the system or of a language's standard library.
    pub fn is_library(&self) -> bool {
        let file = self.source.file.as_deref().unwrap_or("");
        let function = self.source.function.as_deref().unwrap_or("");
        // A method of a Rust trait is written `<alloc::vec::Vec as Clone>::clone`.
        let function = function.trim_start_matches('<');
        is_system_library(&self.module)
            || LIBRARY_PATH_PARTS.iter().any(|part| file.contains(part))
            || LIBRARY_PREFIXES
                .iter()
                .any(|start| function.starts_with(start))
    }

    /// Tells whether it is code that the program's author wrote or chose.
    pub fn is_the_users(&self) -> bool {
        !self.is_library() && self.module != TRUNCATED
    }
}

/// Tells from its file name whether a library is one of the system's.
pub fn is_system_library(file_name: &str) -> bool {
    SYSTEM_LIBRARIES
        .iter()
        .any(|start| file_name.starts_with(start))
}

/// Drops C++ template arguments, which can run to pages. Rust's `<T as Trait>::method` is kept.
pub fn short_function(name: &str) -> String {
    let mut short = String::new();
    let mut depth = 0u32;
    for character in name.chars() {
        match character {
            '<' if depth > 0 || can_take_template_arguments(&short) => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    // If the brackets do not match, some of them were not what they seemed.
    if depth == 0 { short } else { name.to_owned() }
}

fn can_take_template_arguments(text: &str) -> bool {
    let ends_with_name = text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
    ends_with_name && !text.ends_with("operator")
}

#[cfg(test)]
mod tests {
    use super::short_function;

    #[test]
    fn template_arguments_are_dropped() {
        let resize = "std::vector<int, std::allocator<int> >::resize";
        assert_eq!(short_function(resize), "std::vector::resize");
        for unchanged in ["<Mesh as Clone>::clone", "Point::operator<"] {
            assert_eq!(short_function(unchanged), unchanged);
        }
    }
}
