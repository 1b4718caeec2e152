//! These are the exit statuses that the manual promises.

/// The command did its work.
pub const SUCCESS: i32 = 0;
/// The command could not do its work.
pub const FAILURE: i32 = 1;
/// The command line was wrong.
pub const USAGE: i32 = 2;
/// A share was above the limit given to `memreport --fail-above`.
pub const ABOVE_LIMIT: i32 = 3;
/// `memprof record` or `memprof run` failed, and not the program that it was to run.
pub const OWN_FAILURE: i32 = 125;
/// The program that was to be run cannot be executed.
pub const NOT_EXECUTABLE: i32 = 126;
/// The program that was to be run does not exist.
pub const NOT_FOUND: i32 = 127;
