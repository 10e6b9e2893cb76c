//! C2SP signed notes, with timestamped witness cosignatures.

use std::fmt;

use super::key::is_key_name;
use super::{KeyUse, SigningKey, VerifierKey, from_base64, to_base64};
use crate::{Error, Result};

const MAX_SIGNATURES: usize = 100;

/// A text, an empty line, and one line for each signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    text: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Signature {
    name: String,
    /// The key's id, then what the key's type defines.
    bytes: Vec<u8>,
}

impl Signature {
    fn parse(line: &str) -> Option<Self> {
        let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
        let bytes = from_base64(encoded)?;
        (is_key_name(name) && bytes.len() > 4).then(|| Self { name: name.into(), bytes })
    }

    fn payload_of(&self, key: &VerifierKey) -> Option<&[u8]> {
        self.bytes.strip_prefix(&key.id()).filter(|_| self.name == key.name)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "— {} {}", self.name, to_base64(&self.bytes))
    }
}

impl Note {
    pub fn sign(text: String, key: &SigningKey) -> Self {
        let bytes = [&key.public().id()[..], &key.sign(text.as_bytes())].concat();
        Self { text, signatures: vec![Signature { name: key.public().name.clone(), bytes }] }
    }

    pub fn parse(note: &str) -> Result<Self> {
        let malformed = |cause| Error::damaged(format!("not a signed note: {cause}"));
        if note.contains(|c| c < ' ' && c != '\n') {
            return Err(malformed("it holds a control character, such as a carriage return"));
        }
        let (text, lines) = note.rsplit_once("\n\n").ok_or(malformed("it has no signatures"))?;
        let lines = lines.strip_suffix('\n').ok_or(malformed("it does not end in a newline"))?;
        let signatures = lines.split('\n').take(MAX_SIGNATURES + 1).map(Signature::parse);
        match signatures.collect::<Option<Vec<_>>>() {
            None => Err(malformed("a signature line cannot be read")),
            Some(all) if all.len() > MAX_SIGNATURES => Err(malformed("too many signatures")),
            Some(signatures) => Ok(Self { text: format!("{text}\n"), signatures }),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Checks that `key` signed the note. For a witness's key, gives the time that it stated.
    pub fn verify(&self, key: &VerifierKey) -> Result<Option<u64>> {
        let mut verdict = Err(Error::damaged(format!("it has no signature by {key}")));
        for payload in self.signatures.iter().filter_map(|line| line.payload_of(key)) {
            let checked = match key.usage {
                KeyUse::Log => key.verifies(self.text.as_bytes(), payload).then_some(None),
                KeyUse::Witness => payload.split_first_chunk().and_then(|(time, signature)| {
                    let time = u64::from_be_bytes(*time);
                    key.verifies(&self.cosigned_message(time), signature).then_some(Some(time))
                }),
            };
            let wrong = || Error::damaged(format!("the signature by {} is wrong", key.name));
            verdict = Ok(checked.ok_or_else(wrong)?);
        }
        verdict
    }

    fn cosigned_message(&self, time: u64) -> Vec<u8> {
        format!("cosignature/v1\ntime {time}\n{}", self.text).into_bytes()
    }

    /// The line with which a witness cosigns this note at `time`, in Unix seconds.
    pub fn cosignature(&self, key: &SigningKey, time: u64) -> String {
        let signature = key.sign(&self.cosigned_message(time));
        let bytes = [&key.public().id()[..], &time.to_be_bytes(), &signature].concat();
        Signature { name: key.public().name.clone(), bytes }.to_string()
    }

    /// Takes the signature by `key` from among `lines`, in place of any earlier one, if it holds.
    pub fn adopt(&mut self, lines: &str, key: &VerifierKey) -> Result<()> {
        let offered = Self::parse(&format!("{}\n{lines}", self.text))?;
        if offered.text != self.text {
            return Err(Error::damaged("expected signature lines only"));
        }
        offered.verify(key)?;
        let by_key = |line: &Signature| line.payload_of(key).is_some();
        self.signatures.retain(|line| !by_key(line));
        self.signatures.extend(offered.signatures.into_iter().find(by_key));
        Ok(())
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.signatures.iter().try_for_each(|line| line.fmt(f))
    }
}
