//! `--html`: one file that needs no network. The data is JSON, and the page's script draws it.

mod data;

use crate::Report;
use std::io::{self, Write};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// One scope, in this order.
const SCRIPTS: [&str; 9] = [
    include_str!("dom.js"),
    include_str!("charts.js"),
    include_str!("findings.js"),
    include_str!("objects.js"),
    include_str!("detail.js"),
    include_str!("flame.js"),
    include_str!("changes.js"),
    include_str!("kernel.js"),
    include_str!("page.js"),
];

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write_page(&data::page(report), &SCRIPTS, out)
}

/// A page whose `script` has the shared helpers before it.
pub(crate) fn write_with(
    data: &serde_json::Value,
    script: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_page(data, &[SCRIPTS[0], SCRIPTS[1], script], out)
}

fn write_page(data: &serde_json::Value, scripts: &[&str], out: &mut dyn Write) -> io::Result<()> {
    // With no `<` in it, nothing that the program named can end the script element.
    let data = data.to_string().replace('<', "\\u003c");
    let page = PAGE
        .replace("/*style*/", STYLE)
        .replace("/*script*/", &scripts.concat());
    let (before, after) = page.split_once("/*data*/").unwrap_or((&page, ""));
    write!(out, "{before}{data}{after}")
}
