//! Reads the sources of `preload/`, and checks that its imports run only one way.
//!
//! Each folder of `preload/src` is a *layer*, and each file or folder inside a layer is a *module*.
//! A module may name its own layer and those below it, and no chain of imports may lead back to it.

use memprof_tests::root;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The layers, from the lowest up. `preload/src/lib.rs` explains them.
const LAYERS: [&str; 7] = [
    "runtime",
    "log",
    "stack",
    "process",
    "placement",
    "startup",
    "hooks",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LayerModule {
    layer: &'static str,
    name: String,
}

/// Each module, with the other modules that it imports.
type ImportGraph = BTreeMap<LayerModule, BTreeSet<LayerModule>>;

#[test]
fn every_part_of_the_library_is_in_a_layer() {
    for path in folder_entries(&root().join("preload/src")) {
        let name = stem(&path);
        assert!(
            name == "lib" || LAYERS.contains(&name.as_str()),
            "{} is in no layer",
            path.display()
        );
    }
}

#[test]
fn no_layer_imports_from_a_higher_one() {
    let height = |module: &LayerModule| LAYERS.iter().position(|&layer| layer == module.layer);
    for (module, imports) in import_graph() {
        for imported in imports {
            assert!(
                height(&imported) <= height(&module),
                "{module:?} imports {imported:?}, which is in a higher layer"
            );
        }
    }
}

#[test]
fn the_library_has_no_import_cycle() {
    let mut graph = import_graph();
    assert!(graph.values().any(|imports| !imports.is_empty()));

    // Remove modules that import nothing that is left. Only a cycle can stop that.
    while !graph.is_empty() {
        let left: BTreeSet<LayerModule> = graph.keys().cloned().collect();
        graph.retain(|_, imports| !imports.is_disjoint(&left));
        assert!(
            graph.len() < left.len(),
            "these modules are in a cycle, or import one: {left:#?}"
        );
    }
}

fn import_graph() -> ImportGraph {
    let mut paths = BTreeMap::new();
    for layer in LAYERS {
        for path in folder_entries(&root().join("preload/src").join(layer)) {
            let name = stem(&path);
            paths.insert(LayerModule { layer, name }, path);
        }
    }

    let mut graph = ImportGraph::new();
    for (module, path) in &paths {
        let mut code = code_in(path);
        // In a module that is a folder, `super` is that module itself.
        if path.is_file() {
            code = code.replace("super::", &format!("crate::{}::", module.layer));
        }
        let mut imports = names_in_paths(&code);
        imports.retain(|named| named != module && paths.contains_key(named));
        graph.insert(module.clone(), imports);
    }
    graph
}

/// Returns every word from each `crate::layer::` to the end of its statement, as if it were a
/// module of that layer. The real imports are among them.
fn names_in_paths(code: &str) -> BTreeSet<LayerModule> {
    let mut names = BTreeSet::new();
    for after_crate in code.split("crate::").skip(1) {
        let path = after_crate.split(';').next().unwrap();
        let mut words = path.split(|letter: char| !letter.is_alphanumeric() && letter != '_');

        let first = words.next().unwrap();
        let Some(layer) = LAYERS.into_iter().find(|&layer| layer == first) else {
            panic!("`crate::{path}` must start with one layer, so that this test can follow it");
        };
        for word in words {
            let name = word.to_owned();
            names.insert(LayerModule { layer, name });
        }
    }
    names
}

/// Returns the code of a file, or of every file in a folder, without its comment lines.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return folder_entries(path)
            .iter()
            .map(|inner| code_in(inner))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    assert!(
        !text.contains("super::super"),
        "{} must use `crate::`, so that this test can follow it",
        path.display()
    );
    text.split_inclusive('\n')
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect()
}

fn folder_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}
