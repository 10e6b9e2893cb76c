//! OpenSSH's public keys, its signatures (SSHSIG), and its file of allowed signers.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Local, NaiveDateTime, TimeZone, Utc};
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, PublicKey, SshSig};
use wildmatch::WildMatch;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshKey(KeyData);

impl FromStr for SshKey {
    type Err = String;

    /// From the line of a `.pub` file.
    fn from_str(line: &str) -> Result<Self, String> {
        let words = Vec::from_iter(line.split_whitespace().take(2)).join(" ");
        let key = PublicKey::from_openssh(&words)
            .map_err(|_| "expected the line of a .pub file, such as `ssh-ed25519 AAAA...`")?;
        match key.key_data() {
            KeyData::Dsa(_) | KeyData::Ecdsa(ssh_key::public::EcdsaPublicKey::NistP521(_)) => {
                Err(format!("keys of the type {} are not supported", key.algorithm()))
            }
            data => Ok(Self(data.clone())),
        }
    }
}

impl fmt::Display for SshKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&PublicKey::from(self.0.clone()).to_openssh().map_err(|_| fmt::Error)?)
    }
}

impl SshKey {
    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }

    /// The key that signed `message`. Whether that key may do so is the caller's question.
    pub fn that_signed(
        message: &str,
        namespace: &str,
        signature: &str,
    ) -> Result<Self, &'static str> {
        let signature = SshSig::from_pem(signature.trim())
            .map_err(|_| "it is not what `ssh-keygen -Y sign` writes")?;
        let key = PublicKey::from(signature.public_key().clone());
        match key.verify(namespace, message.as_bytes(), &signature) {
            Ok(()) => Ok(Self(key.into())),
            Err(ssh_key::Error::Namespace) => Err("it is for another namespace"),
            Err(_) => Err("it is not a signature of this statement"),
        }
    }
}

/// The file that `ssh-keygen -Y verify -f` takes.
#[derive(Clone, Debug)]
pub struct AllowedSigners(Vec<Signer>);

#[derive(Clone, Debug)]
struct Signer {
    principals: String,
    namespaces: String,
    valid_after: Option<DateTime<Utc>>,
    valid_before: Option<DateTime<Utc>>,
    /// `None` for a certificate authority, whose line allows no plain key.
    key: Option<SshKey>,
}

impl AllowedSigners {
    pub fn parse(text: &str) -> Result<Self> {
        let mut signers = Vec::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                let at_line = |cause| Error::input(cause).within(format_args!("line {number}"));
                signers.push(Signer::parse(line).map_err(at_line)?);
            }
        }
        if signers.is_empty() { Err(Error::input("it names no signer")) } else { Ok(Self(signers)) }
    }

    pub fn allows(&self, name: &str, key: &SshKey, namespace: &str, time: DateTime<Utc>) -> bool {
        self.0.iter().any(|signer| {
            signer.key.as_ref() == Some(key)
                && is_listed(&signer.principals, name)
                && is_listed(&signer.namespaces, namespace)
                && signer.valid_after.is_none_or(|after| time >= after)
                && signer.valid_before.is_none_or(|before| time <= before)
        })
    }
}

impl Signer {
    fn parse(line: &str) -> Result<Self, String> {
        let words = split_outside_quotes(line, char::is_whitespace);
        let key_at = |place: usize| words.get(place..).unwrap_or_default().join(" ").parse();
        let (options, key) = match key_at(1) {
            Ok(key) => ("", key),
            Err(cause) if words.len() < 4 => return Err(format!("after the name, {cause}")),
            Err(cause) => {
                (words[1], key_at(2).map_err(|_: String| format!("after the name, {cause}"))?)
            }
        };
        let mut signer = Self {
            principals: words[0].trim_matches('"').into(),
            namespaces: "*".into(),
            valid_after: None,
            valid_before: None,
            key: Some(key),
        };
        for option in split_outside_quotes(options, |c| c == ',') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = value.trim_matches('"');
            match name.to_ascii_lowercase().as_str() {
                "cert-authority" => signer.key = None,
                "namespaces" => signer.namespaces = value.into(),
                "valid-after" => signer.valid_after = Some(time(value)?),
                "valid-before" => signer.valid_before = Some(time(value)?),
                _ => return Err(format!("unknown option `{name}`")),
            }
        }
        Ok(signer)
    }
}

fn split_outside_quotes(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut is_quoted = false;
    let splits = |c: char| {
        is_quoted ^= c == '"';
        !is_quoted && is_separator(c)
    };
    text.split(splits).filter(|part| !part.is_empty()).collect()
}

/// Whether one of the patterns matches, and none that begins with `!`.
fn is_listed(patterns: &str, name: &str) -> bool {
    let matches = |pattern: &str| WildMatch::new(pattern).matches(name);
    let mut negated = patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!'));
    patterns.split(',').any(matches) && !negated.any(matches)
}

/// `YYYYMMDD[HHMM[SS]]`, in the local zone unless it ends in `Z`.
fn time(text: &str) -> Result<DateTime<Utc>, String> {
    let digits = text.trim_end_matches(['Z', 'z']);
    let naive = NaiveDateTime::parse_from_str(&format!("{digits:0<14}"), "%Y%m%d%H%M%S").ok();
    let time = naive.filter(|_| [8, 12, 14].contains(&digits.len())).and_then(|naive| {
        match digits.len() < text.len() {
            true => Some(naive.and_utc()),
            false => Some(Local.from_local_datetime(&naive).earliest()?.to_utc()),
        }
    });
    time.ok_or_else(|| format!("expected a time such as 20260314Z, found {text:?}"))
}
