//! The hashes under which uses and idempotency keys stand in the chain. They are keyed, so that
//! they can be compared and nothing can be guessed from them.

use crate::Result;
use crate::ledger::proof::Hash;
use crate::ledger::{Reader, Seq};
use crate::policy::approval::Approval;
use crate::store::{Body, Stored};
use crate::support::codec;

type Secret = [u8; 32];

/// The secret of this ledger, after those of the ledgers that it took over from.
///
/// A value is hashed under the oldest secret, and that hash again under each later one. So a new
/// ledger can carry a hash on without knowing its value, and a stolen older key gives nothing away.
pub struct KeyedHashes {
    earlier: Vec<Secret>,
    own: Secret,
}

impl KeyedHashes {
    /// `derive` gives the secret that the ledger's signing key has for a purpose.
    pub fn of(reader: &Reader, derive: impl Fn(&str) -> Secret) -> Result<Self> {
        let mut hashes = Self::new(&derive);
        if let Some(Body::Handover { secrets, .. }) = handover(reader)? {
            let unwrapped = secrets.iter().enumerate().map(|(n, hash)| wrap(&hash.0, n, &derive));
            hashes.earlier = unwrapped.collect();
        }
        Ok(hashes)
    }

    /// Those of a ledger that has no earlier secrets.
    pub fn new(derive: impl Fn(&str) -> Secret) -> Self {
        Self { earlier: Vec::new(), own: derive("gateledger format 1 live gate") }
    }

    /// These secrets as the ledger that takes over stores them. `derive` is of its key.
    pub fn wrapped(&self, derive: impl Fn(&str) -> Secret) -> Vec<Hash> {
        let all = self.earlier.iter().chain([&self.own]).enumerate();
        all.map(|(number, secret)| Hash(wrap(secret, number, &derive))).collect()
    }

    pub fn hash(&self, parts: &[&[u8]]) -> Hash {
        let mut secrets = self.earlier.iter().chain([&self.own]);
        let first = keyed(secrets.next().unwrap_or(&self.own), parts);
        secrets.fold(first, |hash, secret| keyed(secret, &[&hash.0]))
    }

    /// What a row's uses are counted under.
    pub fn of_row(&self, row: &Approval) -> Hash {
        self.of_identity(&row.identity())
    }

    pub fn of_identity(&self, identity: &str) -> Hash {
        self.hash(&[identity.as_bytes()])
    }

    /// This ledger's hash of the value that had `hash` in the ledger before it.
    pub fn carried(&self, hash: Hash) -> Hash {
        keyed(&self.own, &[&hash.0])
    }
}

/// A ledger that took over from another says so in its second event.
pub fn handover(reader: &Reader) -> Result<Option<Body>> {
    if reader.end() < 2 {
        return Ok(None);
    }
    let body = Stored::decode(reader.entry(Seq(1))?)?.event.body;
    Ok(matches!(body, Body::Handover { .. }).then_some(body))
}

fn keyed(secret: &Secret, parts: &[&[u8]]) -> Hash {
    Hash(*blake3::keyed_hash(secret, &codec::encode(&parts)).as_bytes())
}

/// Wraps a secret, or unwraps it. A signing key is made for one ledger, so each pad is used once.
fn wrap(secret: &Secret, number: usize, derive: impl Fn(&str) -> Secret) -> Secret {
    let pad = derive(&format!("gateledger format 1 earlier secret {number}"));
    std::array::from_fn(|i| secret[i] ^ pad[i])
}
