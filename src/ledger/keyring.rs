//! Where private keys live: outside every ledger, so that a copy of a ledger cannot sign.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::proof::{SigningKey, VerifierKey};
use crate::support::durable;
use crate::support::error::{AtPath, Error, Result};

/// A folder of signing keys, each found by its verifier key.
#[derive(Clone, Debug)]
pub struct Keyring {
    dir: Option<PathBuf>,
}

impl Keyring {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()) }
    }

    /// For a user who has no folder to keep keys in, and so can only read.
    pub fn absent() -> Self {
        Self { dir: None }
    }

    fn dir(&self) -> Result<&PathBuf> {
        self.dir.as_ref().ok_or_else(|| {
            Error::input("this user has no configuration folder to keep keys in")
                .with_hint("name a folder with GATELEDGER_KEYS")
        })
    }

    pub fn path_of(&self, key: &VerifierKey) -> Result<PathBuf> {
        Ok(self.dir()?.join(format!("{}.key", hex::encode(key.id()))))
    }

    pub fn save(&self, key: &SigningKey) -> Result<()> {
        durable::create_dir(self.dir()?)?;
        let path = self.path_of(key.public())?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(&path).at(&path)?;
        file.write_all(key.to_secret_text().as_bytes()).and_then(|()| file.sync_all()).at(&path)?;
        durable::sync_parent(&path)
    }

    /// The private half of `public`, if this keyring has it.
    pub fn find(&self, public: &VerifierKey) -> Result<Option<SigningKey>> {
        let Ok(path) = self.path_of(public) else { return Ok(None) };
        let Some(bytes) = durable::read_if_present(&path)? else { return Ok(None) };
        let key = str::from_utf8(&bytes).ok().and_then(SigningKey::from_secret_text);
        match key.filter(|key| key.public() == public) {
            Some(key) => Ok(Some(key)),
            None => Err(Error::input(format!("not the key of {public}")).within(path.display())),
        }
    }

    pub fn require(&self, public: &VerifierKey) -> Result<SigningKey> {
        let path = self.path_of(public)?;
        self.find(public)?.ok_or_else(|| {
            Error::input(format!("the signing key of {} is not at {}", public.name, path.display()))
                .with_hint("restore it there, or name its folder with GATELEDGER_KEYS")
        })
    }
}
