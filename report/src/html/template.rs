//! Puts a style sheet, a script and its data into the frame that every page shares.

use serde_json::Value;
use std::io::{self, Write};

const FRAME: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Every page's own script can use these helpers, which come before it in the same scope.
const SHARED_SCRIPT: &str = concat!(include_str!("dom.js"), include_str!("charts.js"));

/// Writes a page in which `script` draws `data`.
pub fn write_with(data: &Value, script: &str, out: &mut dyn Write) -> io::Result<()> {
    let page = FRAME
        .replace("/*style*/", STYLE)
        .replace("/*script*/", &format!("{SHARED_SCRIPT}{script}"));
    let (before_data, after_data) = page.split_once("/*data*/").unwrap_or((&page, ""));

    // With no `<` in the data, nothing that the program named can end the script element.
    let data = data.to_string().replace('<', "\\u003c");
    write!(out, "{before_data}{data}{after_data}")
}
