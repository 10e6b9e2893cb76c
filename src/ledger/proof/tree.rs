//! The RFC 6962 Merkle tree, held as the hashes of its complete subtrees.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Hash;
use crate::Result;

pub fn leaf_hash(entry: Hash) -> Hash {
    let mut bytes = [0; 33];
    bytes[1..].copy_from_slice(&entry.0);
    Hash::sha256(&bytes)
}

pub fn node_hash(left: Hash, right: Hash) -> Hash {
    let mut bytes = [1; 65];
    bytes[1..33].copy_from_slice(&left.0);
    bytes[33..].copy_from_slice(&right.0);
    Hash::sha256(&bytes)
}

/// The complete subtree over the `2^level` leaves that begin at `index * 2^level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subtree {
    pub level: u32,
    pub index: u64,
}

impl Subtree {
    pub fn leaves(self) -> Range<u64> {
        self.index << self.level..(self.index + 1) << self.level
    }

    /// The fewest complete subtrees that cover `leaves`, from left to right.
    pub fn covering(mut leaves: Range<u64>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let fits = leaves.end.checked_sub(leaves.start)?.checked_ilog2()?;
            let level = fits.min(leaves.start.trailing_zeros());
            let subtree = Self { level, index: leaves.start >> level };
            leaves.start += 1 << level;
            Some(subtree)
        })
    }
}

/// The right edge of a growing tree: all that is needed to append to it and to find its root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    hashes: Vec<Hash>,
}

impl Frontier {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push_entry(&mut self, entry: Hash) {
        self.push(0, leaf_hash(entry), |_, _| {});
    }

    /// Appends a complete subtree, which must be aligned, and tells `completed` of each larger one
    /// that it completes.
    pub fn push(&mut self, level: u32, mut hash: Hash, mut completed: impl FnMut(Subtree, Hash)) {
        let mut subtree = Subtree { level, index: self.size >> level };
        self.size += 1 << level;
        while subtree.index & 1 == 1
            && let Some(left) = self.hashes.pop()
        {
            hash = node_hash(left, hash);
            subtree = Subtree { level: subtree.level + 1, index: subtree.index >> 1 };
            completed(subtree, hash);
        }
        self.hashes.push(hash);
    }

    pub fn root(&self) -> Hash {
        fold(&self.hashes)
    }
}

fn fold(subtrees: &[Hash]) -> Hash {
    let from_the_right = subtrees.iter().rev().copied();
    from_the_right.reduce(|right, left| node_hash(left, right)).unwrap_or_else(|| Hash::sha256(b""))
}

/// A tree that can give the hash of any complete subtree, and so any root or proof.
pub trait Tree {
    fn subtree(&self, subtree: Subtree) -> Result<Hash>;

    fn covering_hashes(&self, leaves: Range<u64>) -> Result<Vec<Hash>> {
        Subtree::covering(leaves).map(|subtree| self.subtree(subtree)).collect()
    }

    fn root(&self, leaves: Range<u64>) -> Result<Hash> {
        Ok(fold(&self.covering_hashes(leaves)?))
    }

    fn prove_inclusion(&self, index: u64, size: u64) -> Result<Vec<Hash>> {
        let (_, siblings) = descend(index, size, |leaves| leaves.end - leaves.start == 1);
        siblings.into_iter().map(|sibling| self.root(sibling)).collect()
    }

    fn prove_consistency(&self, old: u64, size: u64) -> Result<Vec<Hash>> {
        if old == 0 || old >= size {
            return Ok(Vec::new());
        }
        let (shared, siblings) = descend(old - 1, size, |leaves| leaves.end == old);
        let shared = (shared.start != 0).then_some(shared);
        shared.into_iter().chain(siblings).map(|leaves| self.root(leaves)).collect()
    }
}

/// Walks from the root towards leaf `index` until `arrived`. Gives the leaves of the node reached,
/// and of the siblings on the way, lowest first.
fn descend(
    index: u64,
    size: u64,
    arrived: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let mut node = 0..size;
    let mut siblings = Vec::new();
    while !arrived(&node) {
        let split = node.start + (1 << (node.end - node.start - 1).ilog2());
        let left = node.start..split;
        let right = split..node.end;
        let (towards, sibling) = if index < split { (left, right) } else { (right, left) };
        siblings.push(sibling);
        node = towards;
    }
    siblings.reverse();
    (node, siblings)
}

pub fn includes(root: Hash, size: u64, index: u64, leaf: Hash, proof: &[Hash]) -> bool {
    if index >= size {
        return false;
    }
    let (_, siblings) = descend(index, size, |leaves| leaves.end - leaves.start == 1);
    let climb = |hash, (sibling, &other): (&Range<u64>, _)| {
        if sibling.start > index { node_hash(hash, other) } else { node_hash(other, hash) }
    };
    siblings.len() == proof.len() && siblings.iter().zip(proof).fold(leaf, climb) == root
}

/// Whether the tree `new` extends the tree `old`; each is a size and a root.
pub fn extends(old: (u64, Hash), new: (u64, Hash), proof: &[Hash]) -> bool {
    if old.0 >= new.0 {
        return old == new && proof.is_empty();
    }
    if old.0 == 0 {
        return old.1 == fold(&[]) && proof.is_empty();
    }
    let (shared, siblings) = descend(old.0 - 1, new.0, |leaves| leaves.end == old.0);
    let (start, proof) = match proof {
        _ if shared.start == 0 => (old.1, proof),
        [first, rest @ ..] => (*first, rest),
        [] => return false,
    };
    let mut old_root = start;
    let mut new_root = start;
    for (sibling, &hash) in siblings.iter().zip(proof) {
        if sibling.start >= old.0 {
            new_root = node_hash(new_root, hash);
        } else {
            old_root = node_hash(hash, old_root);
            new_root = node_hash(hash, new_root);
        }
    }
    siblings.len() == proof.len() && (old_root, new_root) == (old.1, new.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition in RFC 6962, section 2.1.
    fn reference_root(entries: &[Hash]) -> Hash {
        match entries {
            [] => Hash::sha256(b""),
            [entry] => leaf_hash(*entry),
            _ => {
                let (left, right) = entries.split_at(entries.len().next_power_of_two() / 2);
                node_hash(reference_root(left), reference_root(right))
            }
        }
    }

    impl Tree for Vec<Hash> {
        fn subtree(&self, subtree: Subtree) -> Result<Hash> {
            let leaves = subtree.leaves();
            Ok(reference_root(&self[leaves.start as usize..leaves.end as usize]))
        }
    }

    #[test]
    fn every_root_and_proof_of_small_trees_holds_and_no_altered_one() {
        let entries: Vec<Hash> = (0..34_u8).map(|n| Hash::blake3(&[n])).collect();
        let mut frontier = Frontier::default();
        for size in 1..=entries.len() as u64 {
            frontier.push_entry(entries[size as usize - 1]);
            let root = reference_root(&entries[..size as usize]);
            assert_eq!((frontier.root(), entries.root(0..size).unwrap()), (root, root));
            for index in 0..size {
                let leaf = leaf_hash(entries[index as usize]);
                let proof = entries.prove_inclusion(index, size).unwrap();
                assert!(includes(root, size, index, leaf, &proof));
                assert!(!includes(root, size, index ^ 1, leaf, &proof));

                let old_root = reference_root(&entries[..index as usize]);
                let proof = entries.prove_consistency(index, size).unwrap();
                assert!(extends((index, old_root), (size, root), &proof));
                assert!(!extends((index, Hash::default()), (size, root), &proof));
            }
        }
    }
}
