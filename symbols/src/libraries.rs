//! Recognises the libraries and runtimes that are not the user's own code, by their paths.

/// The system's libraries are known by how their file names start.
const SYSTEM_LIBRARIES: [&str; 17] = [
    "libc.so",
    "libc-",
    "libc_malloc_debug",
    "libstdc++",
    "libc++",
    "ld-linux",
    "libgcc_s",
    "libpthread",
    "libnuma",
    "libgfortran",
    "libifcore",
    "libflang",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "libtbb",
    "libmemkind",
];
/// So are the OpenMP runtimes of GCC, LLVM and AMD, Intel, NVIDIA, and Cray.
const OPENMP_RUNTIMES: [&str; 5] = ["libgomp", "libomp", "libiomp", "libnvomp", "libcraymp"];
/// These are TBB, and the parts of MPI libraries that poll for messages.
const OTHER_PARALLEL_RUNTIMES: [&str; 5] = ["libtbb", "libmpi", "libopen-pal", "mca_", "libuc"];
/// The files of Python's installed packages have one of these in their paths.
const PACKAGE_PATH_PARTS: [&str; 4] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3.",
    "/lib64/python3.",
];

/// Tells from its file name whether a library is one of the system's.
pub fn is_system_library(file_name: &str) -> bool {
    let mut starts = SYSTEM_LIBRARIES.iter();
    starts.any(|start| file_name.starts_with(start)) || is_openmp_runtime(file_name)
}

/// Tells from its file name whether a library is an OpenMP runtime.
pub fn is_openmp_runtime(file_name: &str) -> bool {
    let mut starts = OPENMP_RUNTIMES.iter();
    starts.any(|start| file_name.starts_with(start))
}

/// Tells from its file name whether a library runs threads or ranks for the program.
pub fn is_parallel_runtime(file_name: &str) -> bool {
    let mut starts = OTHER_PARALLEL_RUNTIMES.iter();
    starts.any(|start| file_name.starts_with(start)) || is_openmp_runtime(file_name)
}

/// Tells from its file name whether a module is Python's interpreter.
pub fn is_interpreter(file_name: &str) -> bool {
    file_name.trim_start_matches("lib").starts_with("python")
}

/// Tells from its path whether a file belongs to an installed Python package.
pub fn is_in_python_package(path: &str) -> bool {
    PACKAGE_PATH_PARTS.iter().any(|part| path.contains(part))
}
