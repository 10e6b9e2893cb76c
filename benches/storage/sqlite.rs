//! The peer: the same salted, chained events and the same keys, in SQLite.

use std::path::Path;

use gateledger::internals::storage::Event;
use rusqlite::{Connection, Statement};

pub fn create(dir: &Path) -> Connection {
    let database = Connection::open(dir.join("events.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;
        CREATE TABLE events (seq INTEGER PRIMARY KEY, hash BLOB, entry BLOB, texts BLOB);
        CREATE TABLE keys (key INTEGER, seq INTEGER, PRIMARY KEY (key, seq)) WITHOUT ROWID;";
    database.execute_batch(setup).unwrap();
    database
}

pub struct Chain<'a> {
    begin: Statement<'a>,
    commit: Statement<'a>,
    insert_event: Statement<'a>,
    insert_key: Statement<'a>,
    seq: i64,
    head: [u8; 32],
    salts: Vec<[u8; 16]>,
}

impl<'a> Chain<'a> {
    pub fn new(database: &'a Connection) -> Self {
        let prepare = |sql| database.prepare(sql).unwrap();
        Self {
            begin: prepare("BEGIN"),
            commit: prepare("COMMIT"),
            insert_event: prepare("INSERT INTO events VALUES (?, ?, ?, ?)"),
            insert_key: prepare("INSERT INTO keys VALUES (?, ?)"),
            seq: 0,
            head: [0; 32],
            salts: Vec::new(),
        }
    }

    pub fn transaction(&mut self, trials: &[Vec<Event>]) {
        self.begin.execute(()).unwrap();
        for events in trials {
            // One row for each key of a trial, and not of an event, which spares SQLite half of them.
            let mut keys: Vec<u64> = events.iter().flat_map(|event| &event.keys).copied().collect();
            keys.sort_unstable();
            keys.dedup();
            for key in keys {
                self.insert_key.execute((key.cast_signed(), self.seq)).unwrap();
            }
            events.iter().for_each(|event| self.append(event));
        }
        self.commit.execute(()).unwrap();
    }

    fn append(&mut self, event: &Event) {
        let mut linked = Vec::with_capacity(512);
        let mut texts = Vec::new();
        linked.extend_from_slice(&self.head);
        linked.extend_from_slice(&self.seq.to_le_bytes());
        linked.push(event.texts.len() as u8);
        for text in &event.texts {
            let salt = self.salt();
            let commitment = blake3::Hasher::new().update(&salt).update(text.as_bytes()).finalize();
            linked.extend_from_slice(commitment.as_bytes());
            for part in [&salt[..], &(text.len() as u32).to_le_bytes(), text.as_bytes()] {
                texts.extend_from_slice(part);
            }
        }
        linked.extend_from_slice(&event.body);
        self.head = blake3::hash(&linked).into();
        self.insert_event.execute((self.seq, &self.head[..], &linked[40..], texts)).unwrap();
        self.seq += 1;
    }

    fn salt(&mut self) -> [u8; 16] {
        if self.salts.is_empty() {
            self.salts.resize(256, [0; 16]);
            getrandom::fill(self.salts.as_flattened_mut()).unwrap();
        }
        self.salts.pop().unwrap()
    }
}
