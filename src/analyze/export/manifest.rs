//! An export's manifest: an in-toto statement in a DSSE envelope.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Dataset;
use crate::ledger::FORMAT_VERSION;
use crate::ledger::proof::{Hash, SignedCheckpoint, SigningKey, VerifierKey, to_base64};
use crate::support::input;
use crate::{Error, Result};

pub(super) const FOLDER: &str = "manifests";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const PREDICATE_TYPE: &str = "urn:gateledger:export";

pub struct Manifest {
    pub key: VerifierKey,
    pub checkpoint: SignedCheckpoint,
    pub files: BTreeMap<String, Listed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    #[serde(skip)]
    pub sha256: Hash,
    pub rows: u64,
    /// The ledger's size when the file was written.
    pub events: u64,
    /// A selection left some of the run's rows out.
    pub filtered: bool,
}

/// Tells a ledger's files from others' in one dataset, even if two ledgers share an origin.
pub(super) fn ledger_id(key: &VerifierKey) -> String {
    hex::encode(&Hash::sha256(key.to_string().as_bytes()).0[..8])
}

pub(super) fn name_of(ledger: &str) -> String {
    format!("{FOLDER}/{ledger}.json")
}

/// DSSE's pre-authentication encoding, which is what is signed.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload]
        .concat()
}

/// DSSE allows the standard alphabet and the URL-safe one, which often goes without padding.
fn from_either_base64(text: &str) -> Option<Vec<u8>> {
    let text = text.strip_suffix("==").or(text.strip_suffix('=')).unwrap_or(text);
    STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text)).ok()
}

impl Manifest {
    /// The names of a dataset's manifests.
    pub fn names_in(dataset: &Dataset) -> Result<Vec<String>> {
        let is_manifest = |name: &String| name.ends_with(".json") && name.matches('/').count() == 1;
        Ok(dataset.names_in(FOLDER)?.into_iter().filter(is_manifest).collect())
    }

    pub(super) fn to_json(&self, key: Option<&SigningKey>) -> String {
        let subject = |(name, file): (_, &Listed)| json!({"name": name, "digest": {"sha256": file.sha256}, "annotations": file});
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": self.files.iter().map(subject).collect::<Vec<_>>(),
            "predicateType": PREDICATE_TYPE,
            "predicate": {
                "format": FORMAT_VERSION,
                "software": crate::store::SOFTWARE,
                "signed": key.is_some(),
                "key": self.key.to_string(),
                "checkpoint": self.checkpoint.to_string(),
            },
        });
        let payload = statement.to_string().into_bytes();
        let signature = key.map(|key| json!({"keyid": self.key.to_string(), "sig": to_base64(&key.sign(&signed_bytes(&payload)))}));
        let envelope = json!({"payloadType": PAYLOAD_TYPE, "payload": to_base64(&payload), "signatures": signature.as_slice()});
        format!("{envelope}\n")
    }

    /// The manifest, and whether the key that it names signed it. A wrong signature is an error.
    pub fn read(dataset: &Dataset, name: &str) -> Result<Option<(Self, bool)>> {
        let parsed = dataset.read(name)?.map(|bytes| Self::parse(&bytes)).transpose();
        parsed.map_err(|error| error.within(dataset.place(name)))
    }

    fn parse(bytes: &[u8]) -> Result<(Self, bool)> {
        let unreadable = || Error::damaged("it is no manifest that can be read");
        let parse = |bytes: &[u8]| {
            str::from_utf8(bytes)
                .ok()
                .and_then(|text| input::json::parse(text).ok())
                .ok_or_else(unreadable)
        };
        let decoded = |text: &Value| from_either_base64(text.as_str()?);
        let envelope = parse(bytes)?;
        let payload = decoded(&envelope["payload"])
            .filter(|_| envelope["payloadType"] == PAYLOAD_TYPE)
            .ok_or_else(unreadable)?;
        let statement = parse(&payload)?;
        if let Some(newer) =
            statement["predicate"]["format"].as_u64().filter(|format| *format > FORMAT_VERSION)
        {
            return Err(crate::ledger::newer_format(newer));
        }
        let manifest = Self::of_statement(&statement).ok_or_else(unreadable)?;
        let signatures = envelope["signatures"].as_array().ok_or_else(unreadable)?;
        let holds = |signature: &Value| {
            decoded(&signature["sig"])
                .is_some_and(|sig| manifest.key.verifies(&signed_bytes(&payload), &sig))
        };
        let signed = signatures.iter().any(holds);
        if !signed && (statement["predicate"]["signed"] != false || !signatures.is_empty()) {
            return Err(Error::damaged("its signature is wrong or has been removed"));
        }
        Ok((manifest, signed))
    }

    fn of_statement(statement: &Value) -> Option<Self> {
        let predicate = Some(&statement["predicate"])
            .filter(|_| statement["predicateType"] == PREDICATE_TYPE)?;
        let file = |subject: &Value| {
            let name = subject["name"].as_str().filter(|name| is_table_file(name))?;
            let sha256 = Hash::from_hex(subject["digest"]["sha256"].as_str()?)?;
            Some((
                name.to_owned(),
                Listed { sha256, ..serde_json::from_value(subject["annotations"].clone()).ok()? },
            ))
        };
        Some(Self {
            key: predicate["key"].as_str()?.parse().ok()?,
            checkpoint: SignedCheckpoint::parse(predicate["checkpoint"].as_str()?.as_bytes())
                .ok()?,
            files: statement["subject"].as_array()?.iter().map(file).collect::<Option<_>>()?,
        })
    }
}

/// A manifest may not name a file outside its tables.
fn is_table_file(name: &str) -> bool {
    let plain = |file: &str| {
        file.ends_with(".parquet")
            && file.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
    };
    name.split_once('/').is_some_and(|(table, file)| TABLES.contains(&table) && plain(file))
}

/// By their names below the export's folder.
pub type Files = BTreeMap<String, Listed>;

pub const TABLES: [&str; 5] = ["trials", "steps", "events", "metrics", "messages"];
