//! The files that seeds are made from.

use std::path::Path;

pub fn fixture(name: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name);
    std::fs::read(path).expect("the fixtures are in the source tree")
}
