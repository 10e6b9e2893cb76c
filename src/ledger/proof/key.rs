//! Named Ed25519 keys, in the text forms of C2SP's signed notes.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::Signer;

use super::{Hash, from_base64, random, to_base64};
use crate::{Error, Result};

/// What a key signs. The number is its signature type in a note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    Log = 1,
    Witness = 4,
}

/// A public key, written `NAME+ID+BASE64`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifierKey {
    pub name: String,
    pub usage: KeyUse,
    key: ed25519_dalek::VerifyingKey,
}

impl VerifierKey {
    pub fn id(&self) -> [u8; 4] {
        let named = [self.name.as_bytes(), b"\n", &self.typed_bytes()].concat();
        let [a, b, c, d, ..] = Hash::sha256(&named).0;
        [a, b, c, d]
    }

    /// The same key for checking cosignatures. Some witnesses, such as ArmoredWitness, publish theirs
    /// with a log's type, and cosign under the id that it has with a witness's.
    pub fn into_witness(self) -> Self {
        Self { usage: KeyUse::Witness, ..self }
    }

    fn typed_bytes(&self) -> Vec<u8> {
        [&[self.usage as u8][..], self.key.as_bytes()].concat()
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        ed25519_dalek::Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}+{}", self.name, hex::encode(self.id()), to_base64(&self.typed_bytes()))
    }
}

impl FromStr for VerifierKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = split_key(text).and_then(|(name, id, usage, bytes)| {
            let key = ed25519_dalek::VerifyingKey::from_bytes(&bytes).ok()?;
            Some(Self { name: name.into(), usage, key }).filter(|key| hex::encode(key.id()) == id)
        });
        parsed.ok_or_else(|| match unsupported_type(text) {
            Some((number, name)) => Error::input(format!(
                "keys of type {number:#04x} ({name}) are not supported; use an Ed25519 key, of type 0x01 or 0x04"
            )),
            None => Error::input("not a verifier key of the form NAME+ID+BASE64"),
        })
    }
}

/// The number and name of a key's type, if signed notes have that type and this program does not.
fn unsupported_type(text: &str) -> Option<(u8, &'static str)> {
    let encoded = text.trim().splitn(3, '+').nth(2)?;
    let number = *from_base64(encoded)?.first()?;
    let name = match number {
        0x02 => "ECDSA",
        0x05 => "RFC 6962 tree heads",
        0x06 => "ML-DSA",
        _ => return None,
    };
    Some((number, name))
}

fn split_key(text: &str) -> Option<(&str, &str, KeyUse, [u8; 32])> {
    let (name, rest) = text.trim().split_once('+').filter(|(name, _)| is_key_name(name))?;
    let (id, encoded) = rest.split_once('+')?;
    let bytes = from_base64(encoded)?;
    let (&usage, key) = bytes.split_first()?;
    let usage = [KeyUse::Log, KeyUse::Witness].into_iter().find(|known| *known as u8 == usage)?;
    Some((name, id, usage, key.try_into().ok()?))
}

pub(super) fn is_key_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

/// A private key. It has no `Debug` and no `Display`, so that it cannot reach a message.
#[derive(Clone)]
pub struct SigningKey {
    secret: ed25519_dalek::SigningKey,
    public: VerifierKey,
}

const SECRET_PREFIX: &str = "PRIVATE+KEY+";

impl SigningKey {
    pub fn generate(name: &str, usage: KeyUse) -> Result<Self> {
        if !is_key_name(name) {
            return Err(Error::input(format!("{name:?} cannot name a key"))
                .with_hint("use a name with no space and no `+`, such as example.com/netops"));
        }
        Ok(Self::from_seed(name, usage, &random()?))
    }

    fn from_seed(name: &str, usage: KeyUse, seed: &[u8; 32]) -> Self {
        let secret = ed25519_dalek::SigningKey::from_bytes(seed);
        let public = VerifierKey { name: name.into(), usage, key: secret.verifying_key() };
        Self { secret, public }
    }

    pub fn from_secret_text(text: &str) -> Option<Self> {
        let (name, id, usage, seed) = split_key(text.trim().strip_prefix(SECRET_PREFIX)?)?;
        Some(Self::from_seed(name, usage, &seed)).filter(|key| hex::encode(key.public.id()) == id)
    }

    pub fn to_secret_text(&self) -> String {
        let VerifierKey { name, usage, .. } = &self.public;
        let seed = to_base64(&[&[*usage as u8][..], self.secret.as_bytes()].concat());
        format!("{SECRET_PREFIX}{name}+{}+{seed}\n", hex::encode(self.public.id()))
    }

    pub fn public(&self) -> &VerifierKey {
        &self.public
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }

    /// A symmetric key for one purpose, which tells nothing of the signing key.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.secret.as_bytes())
    }
}
