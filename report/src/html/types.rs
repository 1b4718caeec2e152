//! Checks that the types by which `tsc` checks the page are those of the data that it is given.

use super::data::ReportData;
use crate::comparison::ComparisonData;
use std::collections::BTreeMap;
use ts_rs::{Config, TS, TypeVisitor};

const SAVED: &str = include_str!("../../page/types.d.ts");
const HEADER: &str =
    "// Made from the structs in report/src/html. A test there says when to renew it.\n";

/// The declarations of some types and of all that they are made of, by name.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // A type that the language has already, such as a list, has no file of its own.
        if T::output_path().is_none() {
            return;
        }
        let declaration = T::decl(&self.config);
        if self
            .by_name
            .insert(T::name(&self.config), declaration)
            .is_none()
        {
            T::visit_dependencies(self);
        }
    }
}

#[test]
fn the_pages_types_are_those_of_its_data() {
    let mut declarations = Declarations {
        config: Config::new().with_large_int("number"),
        by_name: BTreeMap::new(),
    };
    declarations.visit::<ReportData>();
    declarations.visit::<ComparisonData>();

    let mut text = HEADER.to_owned();
    for declaration in declarations.by_name.values() {
        text += &format!("\nexport{}\n", laid_out(declaration));
    }
    let fresh = std::env::temp_dir().join("memprof-types.d.ts");
    if text != SAVED {
        std::fs::write(&fresh, &text).unwrap();
    }
    assert!(
        text == SAVED,
        "copy {} to report/page/types.d.ts",
        fresh.display()
    );
}

/// Puts each field on a line of its own. The comments stay with the structs, so that a change to
/// one does not outdate the file.
fn laid_out(declaration: &str) -> String {
    let is_comment = |line: &&str| line.starts_with("/**") || line.starts_with(" *");
    let lines = declaration.lines().filter(|line| !is_comment(line));
    let mut text = String::new();
    for word in lines.flat_map(str::split_whitespace) {
        text += match word {
            "};" => "\n",
            _ if word.ends_with(':') => "\n  ",
            _ => " ",
        };
        text += word;
    }
    text
}
