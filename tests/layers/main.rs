//! The code's layers: imports point down, and no modules import each other in a circle.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use imports::{Import, ModulePath};

/// From the top down. The folders of one line may not import each other.
const LAYERS: [&[&str]; 10] = [
    &["internals"],
    &["cli"],
    &["server"],
    &["api"],
    &["trust"],
    &["record", "analyze", "gate"],
    &["store"],
    &["policy"],
    &["ledger"],
    &["support"],
];
const WAYS_IN: [&str; 2] = ["cli", "server"];
/// With one of these, a way in could open the store by itself.
const OPENERS: [&str; 7] =
    ["Archive", "Bundle", "Keyring", "Layout", "Reader", "Recorder", "Writer"];

fn depth_of(folder: &str) -> usize {
    let depth = LAYERS.iter().position(|layer| layer.contains(&folder));
    depth.unwrap_or_else(|| panic!("src/{folder} is in no layer"))
}

fn against_the_layers(imports: &[Import]) -> Vec<String> {
    let mut faults = Vec::new();
    for import in imports {
        let (Some(from), Some(to)) = (import.from.first(), import.to.first()) else { continue };
        if from != to && depth_of(to) <= depth_of(from) {
            faults.push(format!("{import}, which is not below it"));
        }
        if !WAYS_IN.contains(&from.as_str()) {
            continue;
        }
        let by_way_of = import.as_written[0].as_str();
        let is_public = !LAYERS.concat().contains(&by_way_of);
        if !is_public && !["cli", "server", "api", "support"].contains(&by_way_of) {
            faults.push(format!("{import}, and not through the api"));
        } else if OPENERS.contains(&import.name.as_str()) {
            faults.push(format!("{import}, which opens the store"));
        }
    }
    faults
}

/// In each folder, its own `mod.rs` and each module in it, with all below that, is one node.
fn cycles(imports: &[Import]) -> Vec<String> {
    let mut edges = BTreeMap::<ModulePath, BTreeSet<ModulePath>>::new();
    for Import { from, to, .. } in imports {
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let node = |module: &ModulePath| {
            let name = module.get(shared).map_or("mod.rs", String::as_str);
            [&module[..shared], &[name.to_owned()]].concat()
        };
        edges.entry(node(from)).or_default().insert(node(to));
    }
    let reaches_itself = |start: &&ModulePath| {
        let mut seen = BTreeSet::new();
        let mut due = Vec::from_iter(&edges[*start]);
        while let Some(node) = due.pop() {
            if seen.insert(node) {
                due.extend(edges.get(node).into_iter().flatten());
            }
        }
        seen.contains(*start)
    };
    edges.keys().filter(reaches_itself).map(|node| node.join("/")).collect()
}

#[test]
fn imports_point_down_and_form_no_cycle() {
    let imports = imports::of_crate(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(imports.len() > 1000, "only {} imports were found", imports.len());
    assert_eq!(against_the_layers(&imports), [""; 0]);
    assert_eq!(cycles(&imports), [""; 0]);
}

#[test]
fn each_kind_of_fault_is_found() {
    let dir = tempfile::tempdir().unwrap();
    for (path, code) in [
        ("lib.rs", "mod api; mod cli; mod store;"),
        ("api.rs", "pub use crate::store::Recorder; pub struct Ledger;"),
        ("cli.rs", "use crate::api::Recorder; fn main() { crate::store::Run::new(); }"),
        ("store/mod.rs", "mod deep; pub use deep::*;"),
        ("store/deep/mod.rs", "mod a; mod b; pub use a::Recorder; pub use b::Run;"),
        ("store/deep/a.rs", "use super::Run; pub struct Recorder;"),
        ("store/deep/b.rs", "use crate::api; pub struct Run(super::Recorder, api::Ledger);"),
    ] {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, code).unwrap();
    }
    let imports = imports::of_crate(dir.path());
    assert_eq!(
        against_the_layers(&imports),
        [
            "cli imports store::deep::a::Recorder, which opens the store",
            "cli imports store::deep::b::Run, and not through the api",
            "store::deep::b imports api::Ledger, which is not below it",
        ]
    );
    assert_eq!(cycles(&imports), ["api", "store", "store/deep/a", "store/deep/b"]);
}
