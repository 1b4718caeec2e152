//! One frame of a call stack, once it has been looked up, and how it is shown.

use crate::allocators::{is_allocator_function, is_allocator_source};
use crate::demangle::as_in_fortran;
use crate::libraries::{is_in_python_package, is_system_library};
use memprof_trace::sample::file_name;
use memprof_trace::symbols::SourceFrame;
use std::borrow::Cow;

/// This stands as the module of the frames beyond the deepest that is recorded.
const TRUNCATED: &str = "[deeper frames not recorded]";

/// This stands as the module of code that is in no file, such as a JIT compiler's.
pub(crate) const GENERATED_MODULE: &str = "[generated code]";
/// This stands as the module of a Python program's own frames.
pub(crate) const PYTHON_MODULE: &str = "[python]";

/// Library code that is compiled into a program is known by a part of its source file's path.
const LIBRARY_PATH_PARTS: [&str; 7] = [
    "/memprof.h",
    "/usr/include/",
    "/include/c++/",
    "-linux-gnu/c++/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
];
/// Without debug information, it is known by how its functions' names start.
const LIBRARY_PREFIXES: [&str; 14] = [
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
    "GOMP_",
    "gomp_",
    "__kmp",
    "_gfortran",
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
    /// Its module, or its file of Python, is part of an installed Python package.
    pub is_in_package: bool,
}

impl Frame {
    /// Returns a frame of code that is in no file, such as a JIT compiler's.
    pub fn generated(source: SourceFrame) -> Frame {
        Frame {
            source,
            ..Frame::unnamed(GENERATED_MODULE)
        }
    }

    /// Returns a frame of a Python program.
    pub fn python(source: SourceFrame) -> Frame {
        let file = source.file.as_deref().unwrap_or("");
        // The standard library's first modules are frozen into the interpreter.
        let is_in_package = is_in_python_package(file) || file.starts_with("<frozen ");
        Frame {
            source,
            is_in_package,
            ..Frame::unnamed(PYTHON_MODULE)
        }
    }

    /// Tells whether it is a frame of a Python program.
    pub fn is_python(&self) -> bool {
        self.module == PYTHON_MODULE
    }

    /// Tells whether it is in code that is in no file.
    pub fn is_generated(&self) -> bool {
        self.module == GENERATED_MODULE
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

    /// Returns its function as the source code has it, if that is known.
    pub fn full_function(&self) -> Option<Cow<'_, str>> {
        let name = self.source.function.as_deref()?;
        // Before version 17, clang does not name a parallel region for its function.
        if name.starts_with(".omp_outlined.") {
            return Some("parallel region".into());
        }
        let extension = self.file_name().and_then(|file| file.rsplit_once('.'));
        let is_fortran = extension.is_some_and(|(_, end)| end.starts_with(['f', 'F']));
        // Outside a module a Fortran routine gains an underscore, as any C function may have one.
        Some(match as_in_fortran(name) {
            Cow::Borrowed(_) if is_fortran && name != "MAIN__" => {
                name.strip_suffix('_').unwrap_or(name).into()
            }
            readable => readable,
        })
    }

    /// Returns its function without template arguments, or else where the code is.
    pub fn function(&self) -> String {
        match (self.full_function(), self.address) {
            (Some(function), _) => short_function(&function),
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
            let python_file = self.file_name().filter(|_| self.is_python());
            return format!("{function} ({})", python_file.unwrap_or(&self.module));
        }
        function
    }

    /// Tells whether it is code of the system, an allocator, a language's standard library, or an
    /// installed Python package's Python.
    pub fn is_library(&self) -> bool {
        if self.is_python() {
            return self.is_in_package;
        }
        let file = self.source.file.as_deref().unwrap_or("");
        let function = self.source.function.as_deref().unwrap_or("");
        // A method of a Rust trait is written `<alloc::vec::Vec as Clone>::clone`.
        let function = function.trim_start_matches('<');
        is_system_library(&self.module)
            || self.is_allocator()
            || LIBRARY_PATH_PARTS.iter().any(|part| file.contains(part))
            || LIBRARY_PREFIXES
                .iter()
                .any(|start| function.starts_with(start))
    }

    /// Tells whether it is in an allocator that is compiled into the program.
    pub fn is_allocator(&self) -> bool {
        let file = self.source.file.as_deref().unwrap_or("");
        let function = self.source.function.as_deref().unwrap_or("");
        is_allocator_function(function) || is_allocator_source(file)
    }

    /// Tells whether it is code that the program's author wrote or chose.
    pub fn is_the_users(&self) -> bool {
        !self.is_library() && self.module != TRUNCATED
    }
}

/// Drops C++ template arguments, which can run to pages. Rust's `<T as Trait>::method` is kept.
pub fn short_function(name: &str) -> String {
    let mut short = String::new();
    let mut depth = 0u32;
    for (position, character) in name.char_indices() {
        match character {
            // Rust writes them as in `sort::<u32>`.
            '<' if depth == 0 && is_before_rusts_arguments(&short, &name[position..]) => {
                short.truncate(short.len() - "::".len());
                depth = 1;
            }
            '<' if depth > 0 || can_take_template_arguments(&short) => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    // If the brackets do not match, some of them were not what they seemed.
    if depth == 0 { short } else { name.to_owned() }
}

fn is_before_rusts_arguments(text: &str, rest: &str) -> bool {
    text.ends_with("::") && !rest.starts_with("<impl ")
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
        assert_eq!(
            short_function("sort::<Vec<u8>>::{closure#0}"),
            "sort::{closure#0}"
        );
        for unchanged in ["<Mesh as Clone>::clone", "Point::operator<"] {
            assert_eq!(short_function(unchanged), unchanged);
        }
    }
}
