//! Rules of the source tree that the compiler does not enforce.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only from rows above its own, but those of the first row may use each other.
const LAYERS: &[&[&str]] = &[
    &["cancel", "error", "limits", "log", "offload", "sort"],
    &["memory"],
    &["tensor"],
    &["format", "program"],
    &["plan", "device", "store"],
    &["pool"],
    &["http"],
    &["cli"],
];

/// Each of these words may appear only under these paths.
const CONFINED: &[(&str, &[&str])] = &[
    ("cudarc::", &["device/cuda"]),
    ("object_store::", &["store"]),
    ("axum::", &["http"]),
    ("hyper::", &["http"]),
    ("unsafe ", &["format/json/window", "device/cpu", "device/cuda"]),
];

/// Every source file's path below `src`, and its text.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut files) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                files.push((path.strip_prefix(&root).unwrap().to_owned(), text));
            }
        }
    }
    assert!(files.len() > 50, "the sources were not found");
    files
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

#[test]
fn imports_run_one_way() {
    let mut violations = Vec::new();
    for (path, text) in sources() {
        let own = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&own) {
            continue;
        }
        let own_layer = layer(own).unwrap_or_else(|| panic!("{own} is in no layer"));
        for import in text.split("crate::").skip(1) {
            let used = import.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            let allowed = used == own || layer(used).is_some_and(|layer| layer < own_layer.max(1));
            if !allowed {
                violations.push(format!("{} imports '{used}'", path.display()));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn libraries_and_unsafe_code_stay_where_they_belong() {
    let mut violations = Vec::new();
    for (path, text) in sources() {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for (word, homes) in CONFINED {
            let at_home = homes.iter().any(|home| path.starts_with(home));
            if !at_home && code.clone().any(|line| line.contains(word)) {
                violations.push(format!("{} has '{word}'", path.display()));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
