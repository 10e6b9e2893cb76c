//! Small numbers for values that repeat, so that a row for each of millions of trials stays small.

use std::hash::{BuildHasher, Hash, RandomState};
use std::ops::Index;

use hashbrown::HashTable;
use indexmap::IndexSet;

/// Numbers each distinct value, in order of first appearance.
#[derive(Debug)]
pub struct Numbered<T>(IndexSet<T>);

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self(IndexSet::new())
    }
}

impl<T: Eq + Hash> Numbered<T> {
    pub fn number(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> + Clone {
        self.0.iter()
    }
}

impl<T> Index<u32> for Numbered<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.0[number as usize]
    }
}

/// The same for names, of which every trial may have its own. They share one allocation.
#[derive(Debug, Default)]
pub struct Names {
    text: String,
    ends: Vec<usize>,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

fn name_in<'a>(text: &'a str, ends: &[usize], number: u32) -> &'a str {
    &text[number.checked_sub(1).map_or(0, |before| ends[before as usize])..ends[number as usize]]
}

impl Names {
    pub fn number(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| {
            let Self { text, ends, numbers, hasher } = self;
            text.push_str(name);
            ends.push(text.len());
            let number = ends.len() as u32 - 1;
            let hash = hasher.hash_one(name);
            numbers
                .insert_unique(hash, number, |other| hasher.hash_one(name_in(text, ends, *other)));
            number
        })
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.numbers.find(self.hasher.hash_one(name), |number| self[*number] == *name).copied()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.ends.len() as u32).map(|number| &self[number])
    }
}

impl Index<u32> for Names {
    type Output = str;

    fn index(&self, number: u32) -> &str {
        name_in(&self.text, &self.ends, number)
    }
}
