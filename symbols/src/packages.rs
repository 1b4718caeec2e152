//! Finds the package of a distribution that has a module's debug information.

use crate::bytes::MappedElf;
use object::{Object, ObjectSection};
use std::fs::{self, File};

const DPKG_LISTS: &str = "/var/lib/dpkg/info";

/// Returns the name of the package to install for the file that is open, and is at `path`.
pub fn debug_package(file: &File, path: &str) -> Option<String> {
    match debian_owner(path) {
        Some(package) => Some(format!("{package}-dbgsym")),
        None => Some(format!("{}-debuginfo", rpm_named_in(file)?)),
    }
}

fn debian_owner(path: &str) -> Option<String> {
    // `/lib` and `/bin` are links into `/usr`, and a package may list a file under either.
    let real = fs::canonicalize(path).ok()?;
    let real = real.to_str()?;
    let outside_usr = real.strip_prefix("/usr").unwrap_or(real);
    let lines = [format!("\n{real}\n"), format!("\n{outside_usr}\n")];

    for entry in fs::read_dir(DPKG_LISTS).ok()?.flatten() {
        let name = entry.file_name();
        if let Some(package) = name.to_str().and_then(|name| name.strip_suffix(".list"))
            && let Ok(list) = fs::read(entry.path())
            && lines
                .iter()
                .any(|line| memchr::memmem::find(&list, line.as_bytes()).is_some())
        {
            // A library's list has its architecture after a colon.
            return package.split(':').next().map(str::to_owned);
        }
    }
    None
}

/// Fedora and its relatives put a note of JSON in each binary, after a header of 16 bytes.
fn rpm_named_in(file: &File) -> Option<String> {
    let mapped = MappedElf::new(file).ok()?;
    let elf = mapped.parse().ok()?;
    let note = elf.section_by_name(".note.package")?.data().ok()?;
    let text = note.get(16..)?.split(|&byte| byte == 0).next()?;
    let package: serde_json::Value = serde_json::from_slice(text).ok()?;
    let name = package["name"].as_str()?;
    let is_plain = name
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "._+-".contains(letter));
    (package["type"] == "rpm" && is_plain).then(|| name.to_owned())
}
