//! This module runs commands without root's powers, whoever runs the tests.

use crate::paths::built;
use crate::scratch::Scratch;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

/// These words run the command that follows them as the user `nobody`.
pub const AS_NOBODY: [&str; 4] = [
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
];

impl Scratch {
    /// Makes a folder that any user can write. It has copies of the product and of `programs`,
    /// because another user may not be able to read the build.
    pub fn for_any_user(programs: &[&str]) -> Scratch {
        let scratch = Scratch::default();
        let product = ["memprof", "memreport", "libmemprof.so"].map(built);
        for path in product
            .iter()
            .map(String::as_str)
            .chain(programs.iter().copied())
        {
            let name = Path::new(path).file_name().unwrap();
            fs::copy(path, scratch.path("").join(name)).unwrap();
        }
        fs::set_permissions(scratch.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        scratch
    }

    /// Returns a command that runs as `nobody` if the tests run as root, and else as their user.
    pub fn as_ordinary_user(&self, arguments: &[&str]) -> Command {
        let is_root = fs::metadata(self.path("")).unwrap().uid() == 0;
        let mut command = self.command(if is_root { &AS_NOBODY } else { &[] });
        command.args(arguments);
        command
    }
}
