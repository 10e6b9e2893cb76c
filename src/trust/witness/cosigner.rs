//! A witness: its key, and the latest checkpoint that it has cosigned for each log.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::ledger::Keyring;
use crate::ledger::proof::tree::{self, Frontier};
use crate::ledger::proof::{Hash, KeyUse, SignedCheckpoint, SigningKey, VerifierKey};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};
use reqwest::StatusCode;

use super::Submission;

/// Cosigns a log's checkpoint only if it extends the last one cosigned.
pub struct Witness {
    dir: PathBuf,
    key: SigningKey,
    logs: Vec<VerifierKey>,
    /// Checking and storing are one step, within this process and between processes.
    turn: Mutex<File>,
}

pub enum WitnessAnswer {
    /// The line with the cosignature.
    Cosigned(String),
    /// The request's old size is not the one that was last cosigned, which is this.
    OtherSize(u64),
    /// The status is the one that the protocol gives for the cause.
    Refused { status: StatusCode, why: &'static str },
}

impl Witness {
    /// Opens the witness whose key and memory are in `dir`, and makes it if there is none.
    pub fn open(dir: &Path, name: &str, logs: Vec<VerifierKey>) -> Result<Self> {
        durable::create_dir(dir)?;
        let lock_path = dir.join("lock");
        let identity = dir.join("witness.vkey");
        let keyring = Keyring::at(dir);
        let lock = File::options().append(true).create(true).open(&lock_path).at(&lock_path)?;
        lock.try_lock().map_err(|_| {
            Error::new(
                crate::ErrorKind::Locked,
                format!("another witness is using {}", dir.display()),
            )
        })?;
        let key = match durable::read_if_present(&identity)? {
            Some(bytes) => keyring.require(
                &String::from_utf8_lossy(&bytes)
                    .parse()
                    .map_err(|e: Error| e.within(identity.display()))?,
            )?,
            None => {
                let key = SigningKey::generate(name, KeyUse::Witness)?;
                keyring.save(&key)?;
                durable::replace(&identity, format!("{}\n", key.public()).as_bytes())?;
                key
            }
        };
        if key.public().name != name {
            return Err(Error::input(format!(
                "the witness in {} is named {}",
                dir.display(),
                key.public().name
            )));
        }
        Ok(Self { dir: dir.into(), key, logs, turn: Mutex::new(lock) })
    }

    pub fn key(&self) -> &VerifierKey {
        self.key.public()
    }

    /// Answers the body of an `add-checkpoint` request.
    pub fn add_checkpoint(&self, body: &[u8]) -> Result<WitnessAnswer> {
        let refuse = |status, why| Ok(WitnessAnswer::Refused { status, why });
        let Some(Submission { old_size, proof, checkpoint }) = Submission::parse(body) else {
            return refuse(StatusCode::BAD_REQUEST, "malformed request");
        };
        let head = &checkpoint.head;
        let mut keys = self.logs.iter().filter(|key| key.name == head.origin).peekable();
        if keys.peek().is_none() {
            return refuse(StatusCode::NOT_FOUND, "unknown origin");
        } else if !keys.any(|key| checkpoint.verify(key).is_ok()) {
            return refuse(StatusCode::FORBIDDEN, "no signature by a trusted key");
        } else if old_size > head.size {
            return refuse(StatusCode::BAD_REQUEST, "the old size is larger than the checkpoint's");
        }

        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.dir.join(format!("{}.checkpoint", Hash::sha256(head.origin.as_bytes())));
        let latest = match durable::read_if_present(&path)? {
            Some(bytes) => SignedCheckpoint::parse(&bytes)
                .map(|c| (c.head.size, c.head.root))
                .map_err(|e| e.within(path.display()))?,
            None => (0, Frontier::default().root()),
        };
        if old_size != latest.0 {
            return Ok(WitnessAnswer::OtherSize(latest.0));
        } else if !tree::extends(latest, (head.size, head.root), &proof) {
            return refuse(
                StatusCode::UNPROCESSABLE_ENTITY,
                "the checkpoint does not extend the last one cosigned",
            );
        }
        durable::replace(&path, checkpoint.to_string().as_bytes())?;
        let now = chrono::Utc::now().timestamp().unsigned_abs();
        Ok(WitnessAnswer::Cosigned(checkpoint.note.cosignature(&self.key, now)))
    }
}
