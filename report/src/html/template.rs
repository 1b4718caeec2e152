//! Puts the style sheets, the modules and some data into the frame that every page shares.
//!
//! An import map gives each module's text as a `data:` address. So the browser runs the modules as
//! they were written, from one file, and no bundler is needed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Map, json};
use std::io::{self, Write};

/// Pairs the name of each file in `report/page` with its text.
macro_rules! page_files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../page/", $name)))),*]
    };
}

const FRAME: &str = include_str!("../../page/frame.html");
const LIBRARY: &str = include_str!("../../page/vendor/d3-array.min.js");
const LIBRARY_LICENCE: &str = include_str!("../../page/vendor/LICENSE");

const STYLES: &[(&str, &str)] = page_files![
    "styles/base.css",
    "styles/tables.css",
    "styles/charts.css",
    "styles/overview.css",
    "styles/code.css",
];

const MODULES: &[(&str, &str)] = page_files![
    "charts/axes.js",
    "charts/bars.js",
    "charts/flame.js",
    "charts/marks.js",
    "charts/plot.js",
    "comparison.js",
    "model/address.js",
    "model/code.js",
    "model/data.js",
    "model/lines.js",
    "model/places.js",
    "model/selection.js",
    "parts/breakdowns.js",
    "parts/finding.js",
    "parts/flames.js",
    "parts/hardware.js",
    "parts/layout.js",
    "parts/links.js",
    "parts/machine.js",
    "parts/object-maps.js",
    "parts/object-table.js",
    "parts/places.js",
    "parts/source.js",
    "parts/thread-rows.js",
    "parts/timeline.js",
    "parts/traffic.js",
    "report.js",
    "ui/colours.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/shell.js",
    "ui/table.js",
    "ui/tooltip.js",
    "ui/widgets.js",
    "views/cache-lines.js",
    "views/diff.js",
    "views/finding.js",
    "views/flames.js",
    "views/heap.js",
    "views/kernel.js",
    "views/method.js",
    "views/missing.js",
    "views/nodes.js",
    "views/object.js",
    "views/objects.js",
    "views/overview.js",
    "views/ranks.js",
    "views/source.js",
    "views/threads.js",
    "views/tiering.js",
];

/// Writes a page on which the module `entry` draws `data`.
pub fn write_page(entry: &str, data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let styles: String = STYLES.iter().map(|&(_, text)| text).collect();
    let page = FRAME
        .replace("/*styles*/", &styles)
        .replace("/*imports*/", &import_map())
        .replace("/*entry*/", &format!("import \"page/{entry}\";"))
        .replace(
            "/*library*/",
            &format!("/*\n{LIBRARY_LICENCE}*/\n{LIBRARY}"),
        );
    let (before_data, after_data) = page.split_once("/*data*/").unwrap_or((&page, ""));

    // With no `<` in the data, nothing that the program named can end the script element.
    let data = serde_json::to_string(data)?.replace('<', "\\u003c");
    write!(out, "{before_data}{data}{after_data}")
}

fn import_map() -> String {
    let mut imports = Map::new();
    for (name, text) in MODULES {
        // The comment gives the module its name in the browser's messages.
        let encoded = BASE64_STANDARD.encode(format!("{text}//# sourceURL=page/{name}"));
        let address = format!("data:text/javascript;charset=utf-8;base64,{encoded}");
        imports.insert(format!("page/{name}"), address.into());
    }
    json!({ "imports": imports }).to_string()
}
