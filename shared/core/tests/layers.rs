//! The crate's modules, and the planner's, are declared in layers. Each may use only those that are declared before it.

use std::fs;
use std::path::{Path, PathBuf};

fn files_of(module: &Path) -> Vec<PathBuf> {
    let own = Some(module.with_extension("rs")).filter(|file| file.is_file());
    let inside = fs::read_dir(module).into_iter().flatten().map(|entry| entry.unwrap().path());
    own.into_iter().chain(inside.flat_map(|it| if it.is_dir() { files_of(&it) } else { vec![it] })).collect()
}

/// `prefixes` are how a module names its siblings.
fn upward_uses(root: &str, prefixes: &[&str]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
    let source = fs::read_to_string(&root).unwrap();
    let declared = source.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let layers: Vec<_> = declared.map(|rest| rest.trim_end_matches([';', '{', ' '])).collect();
    assert!(layers.len() > 10, "{layers:?}");
    let mut found = Vec::new();
    for (position, layer) in layers.iter().enumerate() {
        for file in files_of(&root.with_file_name(layer)) {
            let code = fs::read_to_string(&file).unwrap();
            let is_sibling = file.parent() == root.parent() || file.ends_with("mod.rs");
            let prefixes = prefixes.iter().filter(|prefix| **prefix != "super" || is_sibling);
            for (prefix, later) in itertools::iproduct!(prefixes, &layers[position + 1..]) {
                if code.contains(&format!("{prefix}::{later}::")) || code.contains(&format!("{prefix}::{later};")) {
                    found.push(format!("{} uses {later}", file.display()));
                }
            }
        }
    }
    found
}

#[test]
fn no_module_uses_a_later_layer() {
    assert_eq!(upward_uses("src/lib.rs", &["crate"]), [""; 0]);
    assert_eq!(upward_uses("src/plan/mod.rs", &["crate::plan", "super"]), [""; 0]);
}
