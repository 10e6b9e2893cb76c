//! Other projects' published test vectors.

use std::fs;

use serde_json::Value;

use super::*;
use crate::testing::shared;

fn read(name: &str) -> String {
    fs::read_to_string(shared("data/transparency").join(name)).unwrap()
}

fn check_each(name: &str, holds: impl Fn(&Value, &[Hash]) -> Option<bool>) {
    let vectors: Vec<Value> = read(name).lines().map(|line| line.parse().unwrap()).collect();
    assert!(vectors.len() > 50);
    for vector in vectors {
        // Its roots are not 32 bytes long, which our type for hashes cannot hold.
        if vector["file"].as_str().unwrap().contains("sizes-are-equal-one-and-proof-is-empty") {
            continue;
        }
        let proof: Option<Vec<_>> =
            vector["proof"].as_array().into_iter().flatten().map(hash).collect();
        let accepted = proof.and_then(|proof| holds(&vector, &proof)).unwrap_or(false);
        assert_eq!(accepted, vector["wantErr"] == false, "{vector}");
    }
}

fn hash(value: &Value) -> Option<Hash> {
    Hash::from_base64(value.as_str()?)
}

#[test]
#[ignore = "needs GATELEDGER_SHARED"]
fn merkle_inclusion() {
    check_each("merkle-inclusion.jsonl", |v, proof| {
        let size = v["treeSize"].as_u64()?;
        let index = v["leafIdx"].as_u64()?;
        Some(tree::includes(hash(&v["root"])?, size, index, hash(&v["leafHash"])?, proof))
    });
}

#[test]
#[ignore = "needs GATELEDGER_SHARED"]
fn merkle_consistency() {
    check_each("merkle-consistency.jsonl", |v, proof| {
        let old = (v["size1"].as_u64()?, hash(&v["root1"])?);
        Some(tree::extends(old, (v["size2"].as_u64()?, hash(&v["root2"])?), proof))
    });
}

#[test]
#[ignore = "needs GATELEDGER_SHARED"]
fn notes_and_checkpoints() {
    let key: VerifierKey = read("example.vkey").parse().unwrap();
    let note = read("example.note");
    assert_eq!(Note::parse(&note).unwrap().to_string(), note);
    Note::parse(&note).unwrap().verify(&key).unwrap();
    assert!(Note::parse(&note.replace("message", "massage")).unwrap().verify(&key).is_err());

    let log: VerifierKey = read("checkpoints/log.vkey").parse().unwrap();
    for size in 0..=15 {
        let text = read(&format!("checkpoints/checkpoint.{size}"));
        let checkpoint = SignedCheckpoint::parse(text.as_bytes()).unwrap();
        assert_eq!(checkpoint.head.size, size);
        checkpoint.verify(&log).unwrap();
        assert!(checkpoint.verify(&key).is_err());
    }
}
