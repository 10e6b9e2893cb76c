//! That no trial names an older version of the pipeline than its ledger had come to.
//!
//! An old version has faults that a later one mends, and each trial is recomputed under the version
//! that it names. Without this check, the key's holder could go on using those faults for ever.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::Result;
use crate::ledger::{Findings, Reader, Seq};
use crate::store::{Archive, Body, FirstUses, Original, Stored};
use crate::trust::bundle::{Bundle, Claim};

/// What is known of one ledger's use of versions. All numbers of events are that ledger's own.
#[derive(Default)]
struct History {
    first: FirstUses,
    /// For each version its last event, and the number that this has in the archive at hand.
    last: BTreeMap<u32, (Seq, Seq)>,
}

impl History {
    fn note_first(&mut self, version: u32, seq: Seq) {
        let first = self.first.entry(version).or_insert(seq);
        *first = seq.min(*first);
    }

    /// A bundle may leave out the runs that used a newer version, so its claim tells of them.
    fn note_claim(&mut self, bundle: &Reader) {
        let last = bundle.entry(Seq(bundle.end().saturating_sub(1))).and_then(Stored::decode);
        if let Ok(Body::Publication { claim, .. }) = last.map(|stored| stored.event.body)
            && let Ok(claim) = serde_json::from_str::<Claim>(&claim)
        {
            claim
                .pipeline_since
                .into_iter()
                .for_each(|(version, seq)| self.note_first(version, seq));
        }
    }
}

/// The history of this ledger, and of each that it has copies from, by their keys.
#[derive(Default)]
struct Histories {
    of_key: BTreeMap<String, History>,
    /// By the key of the ledger that imported each, and the number of that import.
    skeletons: HashMap<(String, Seq), Rc<Bundle>>,
}

/// Reports each ledger that went back to an older version, and gives this ledger's first uses.
pub fn check(archive: &Archive<'_>, findings: &mut Findings) -> Result<FirstUses> {
    let own_key = archive.reader.key().to_string();
    let mut histories = Histories::default();
    histories.of_key.entry(own_key.clone()).or_default().note_claim(archive.reader);
    archive.each_versioned(|here, event, version| {
        let (key, there) = match event.copy_of {
            None => (own_key.clone(), here),
            Some(original) => histories.origin(archive.reader, original)?,
        };
        let history = histories.of_key.entry(key).or_default();
        history.note_first(version, there);
        let last = history.last.entry(version).or_insert((there, here));
        *last = (there, here).max(*last);
        Ok(())
    })?;
    for (key, history) in &histories.of_key {
        for (old, (there, here)) in &history.last {
            let newer = history.first.iter().find(|(new, since)| *new > old && *since < there);
            if let Some((new, since)) = newer {
                let ledger = if *key == own_key { "this ledger" } else { key };
                findings.problem(format!(
                    "event {here}: it names version {old} of the pipeline, but {ledger} had used version {new} since its event {since}"
                ));
            }
        }
    }
    Ok(histories.of_key.remove(&own_key).unwrap_or_default().first)
}

impl Histories {
    /// The key of the ledger that first recorded a copied event, and the event's number there.
    fn origin(&mut self, reader: &Reader, original: Original) -> Result<(String, Seq)> {
        let mut bundle = self.skeleton(reader, original.import)?;
        let mut seq = original.seq;
        while let Some(earlier) = Stored::decode(bundle.reader.entry(seq)?)?.event.copy_of {
            bundle = self.skeleton(&bundle.reader, earlier.import)?;
            seq = earlier.seq;
        }
        Ok((bundle.reader.key().to_string(), seq))
    }

    fn skeleton(&mut self, reader: &Reader, import: Seq) -> Result<Rc<Bundle>> {
        let place = (reader.key().to_string(), import);
        if let Some(bundle) = self.skeletons.get(&place) {
            return Ok(Rc::clone(bundle));
        }
        let stored = Stored::decode(reader.entry(import)?)?;
        let Body::BundleImport { skeleton, .. } = &stored.event.body else {
            return Err(stored.malformed("it is named as the import of a bundle but is none"));
        };
        let bundle = Rc::new(Bundle::from_bytes(skeleton)?);
        self.of_key.entry(bundle.reader.key().to_string()).or_default().note_claim(&bundle.reader);
        self.skeletons.insert(place, Rc::clone(&bundle));
        Ok(bundle)
    }
}
