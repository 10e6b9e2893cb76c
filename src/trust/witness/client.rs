use std::time::Duration;

use reqwest::Url;

use super::Submission;
use crate::ledger::Reader;
use crate::ledger::proof::tree::Tree;
use crate::ledger::proof::{SignedCheckpoint, VerifierKey, parse_decimal};
use crate::support::http;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The first try learns the witness's size; another submitter may move it once more.
const TRIES: usize = 3;
/// How often a busy witness is asked again. The ledger may be locked meanwhile, so waits are short.
const RETRIES: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Remote {
    pub url: Url,
    pub key: VerifierKey,
}

/// The reader's checkpoint with the cosignature of each witness that gave one, and the failure of
/// each that did not.
pub fn collect(reader: &Reader, witnesses: &[Remote]) -> Result<(SignedCheckpoint, Vec<Error>)> {
    let runtime = http::runtime()?;
    let mut checkpoint = reader.checkpoint().clone();
    let mut cosign = |witness: &Remote| {
        let lines = runtime.block_on(submit(reader, &witness.url))?;
        checkpoint
            .note
            .adopt(&lines, &witness.key)
            .map_err(|error| Error::remote(error).within("its answer"))
    };
    let failures = witnesses
        .iter()
        .filter_map(|w| Some(cosign(w).err()?.within(format_args!("witness {}", w.key.name))))
        .collect();
    Ok((checkpoint, failures))
}

async fn submit(reader: &Reader, url: &Url) -> Result<String> {
    let client = http::client(url, TIMEOUT)?;
    let checkpoint = reader.checkpoint();
    let mut old_size = 0;
    let size = checkpoint.head.size;
    let forked =
        || Error::damaged("it has cosigned another history under this key: the ledger has forked");
    for _ in 0..TRIES {
        let submission = Submission {
            old_size,
            proof: reader.prove_consistency(old_size, size)?,
            checkpoint: checkpoint.clone(),
        };
        let response = post(&client, url, &submission).await?;
        match (response.status.as_u16(), parse_decimal(response.body.trim())) {
            (200, _) => return Ok(response.body),
            (409, Some(theirs)) if theirs > size => {
                return Err(Error::damaged(format!(
                    "it has cosigned {theirs} events, and this ledger has {size}: it was rolled back or has forked"
                )));
            }
            (409, Some(theirs)) if theirs != old_size => old_size = theirs,
            (409 | 422, _) => return Err(forked()),
            (403 | 404, _) => {
                return Err(Error::remote("it does not know this ledger's key")
                    .with_hint("start it with --log and the verifier key"));
            }
            _ => {
                return Err(Error::remote(format!(
                    "it answered {}: {:.200}",
                    response.status,
                    response.body.trim()
                )));
            }
        }
    }
    Err(Error::remote("its size keeps changing"))
}

/// Sends a submission, and again after a wait for as long as the witness says that it is busy.
async fn post(
    client: &reqwest::Client,
    url: &Url,
    submission: &Submission,
) -> Result<http::Response> {
    let mut failures = 0;
    loop {
        let request = client.post(http::join(url, "add-checkpoint")).body(submission.to_text());
        let response = http::send(request).await.map_err(|broken| {
            Error::remote(format!("cannot reach {}: {}", http::printable(url), broken.cause))
        })?;
        if !matches!(response.status.as_u16(), 429 | 503) {
            return Ok(response);
        }
        failures += 1;
        let wait = response.requested_wait().unwrap_or(http::backoff(failures));
        if failures > RETRIES || wait > LONGEST_WAIT {
            return Ok(response);
        }
        tokio::time::sleep(wait).await;
    }
}
